// Draws each `.chart` under `root` from `specs`. Returns a function that lets them go again.
function drawCharts(root, specs, onPick) {
  // `ast` has Vega interpret its expressions, so the page needs no eval.
  const options = { actions: false, renderer: "svg", ast: true, logLevel: 1 };
  const drawn = [...root.querySelectorAll(".chart")].map(async (place) => {
    const result = await vegaEmbed(place, specs[place.dataset.card], options);
    place.nextElementSibling.open = false;
    result.view.addEventListener("click", (_, item) => {
      if (onPick && item?.datum && "place" in item.datum) onPick(`${place.dataset.card} ${item.datum.place}`);
    });
    return result;
  });
  return () => drawn.forEach(async (result) => (await result).finalize());
}
