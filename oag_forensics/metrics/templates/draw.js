// Draws each `.chart` element under `root` from `specs`, and returns a function that frees them.
// A click on a bar or a point calls `onPick` with the indexes of its card and row, as in "3 0".
function drawCharts(root, specs, onPick) {
  // `ast` makes Vega interpret its expressions, because the page's security policy forbids eval.
  const options = { mode: "vega-lite", actions: false, renderer: "svg", ast: true, logLevel: 1 };
  const drawn = [...root.querySelectorAll(".chart")].map(async (element) => {
    const result = await vegaEmbed(element, specs[element.dataset.card], options);
    element.nextElementSibling.open = false;
    result.view.addEventListener("click", (_, item) => {
      if (onPick && item?.datum && "row" in item.datum) onPick(`${element.dataset.card} ${item.datum.row}`);
    });
    return result;
  });
  return () => drawn.forEach(async (result) => (await result).finalize());
}
