"""The generic widgets that the panels are built from."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import pandas as pd
import traitlets
from itables.widget import ITable

from oag_forensics._util.text import printable, shortened
from oag_forensics.errors import ForensicsError
from oag_forensics.rendering.html import render

GRID_ROWS = 2000
# Digests are shortened in tables, where a whole one would push other text out of view.
_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]{52}")
SEND_PICKS = """
function sendPicks(model, el) {
    el.addEventListener("click", (event) => {
        const picked = event.target.closest("[data-pick]");
        if (picked) model.send(picked.dataset.pick);
    });
}
"""
_HTML_WIDGET = """
export default { render({ model, el }) {
    const draw = () => { el.innerHTML = model.get("html"); };
    model.on("change:html", draw);
    sendPicks(model, el);
    draw();
} };
"""


class Html(anywidget.AnyWidget):
    """HTML from our templates. A click on an element with `data-pick` calls `on_pick`."""

    _esm = SEND_PICKS + _HTML_WIDGET
    html = traitlets.Unicode("").tag(sync=True)

    def __init__(self, on_pick: Callable[[str], object] | None = None) -> None:
        super().__init__()
        self.layout.flex = "none"
        if on_pick:
            self.on_msg(lambda _widget, picked, _buffers: on_pick(picked))

    def say(self, text: str, tone: str | None = None) -> None:
        self.html = render("note.html", text=text, tone=tone, notes=())

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Show any error in this widget. In a callback, it would reach only Jupyter's log."""
        try:
            yield
        except (ForensicsError, OSError) as error:
            notes = getattr(error, "__notes__", ())
            self.html = render("note.html", text=str(error), tone="unproven", notes=notes)
        except Exception as error:
            self.say(f"Something went wrong: {error!r}", "unproven")
            raise


class Grid(widgets.VBox):  # type: ignore[misc]
    """A table that the user can sort and search. It says when it shows only the first rows."""

    def __init__(self, on_pick: Callable[[pd.Series], object] | None = None) -> None:
        super().__init__()
        self._on_pick = on_pick
        self._note = Html()
        self._frame = pd.DataFrame()
        self._table: ITable | None = None

    def show(self, frame: pd.DataFrame, empty: str, total: int | None = None) -> None:
        """Show `frame`, or the text `empty` if it has no rows. `total` counts the whole list.

        Columns whose names start with `_` are hidden, but `on_pick` receives them.
        """
        total = len(frame) if total is None else total
        self._frame = frame.head(GRID_ROWS)
        self._note.html = ""
        if frame.empty:
            self._note.say(empty)
            self.children = [self._note]
            return
        if total > len(self._frame):
            self._note.say(f"Showing the first {len(self._frame):,} of {total:,} rows.")
        shown = self._frame.loc[:, ~frame.columns.str.startswith("_")].astype(object).map(_cell)
        shown = shown.rename(columns=lambda name: name.replace("_", " "))
        if self._table is not None:
            self._table.close()
        self._table = ITable(
            shown,
            select="single" if self._on_pick else False,
            maxBytes=0,  # otherwise itables silently drops rows
            showIndex=False,
            show_dtypes=False,
            classes="display compact tex2jax_ignore mathjax_ignore",
            style="width:100%",
            order=[],
            pageLength=10,
            columnDefs=[{"className": "dt-left", "targets": "_all"}],
        )
        self._table.observe(self._picked, "selected_rows")
        self.children = [self._note, self._table]

    def _picked(self, change: Any) -> None:
        if change.new and self._on_pick:
            self._on_pick(self._frame.iloc[change.new[0]])


def _cell(value: Any) -> object:
    if isinstance(value, str):
        return printable(shortened(_DIGEST.sub(r"\1…", value), 400))
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, list):
        return _cell(", ".join(map(str, value)))
    return "" if pd.isna(value) is True else value


def labelled(widget: Any, width: str = "auto") -> Any:
    """Make the widget show its whole label."""
    widget.style.description_width = "initial"
    widget.layout.width = width
    return widget


def row(*children: Any) -> Any:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "grid_gap": "4px 12px"})


def on_change(widget: Any, action: Callable[[], object]) -> None:
    widget.observe(lambda _change: action(), "value")


def button(label: str, action: Callable[[], object], primary: bool = False) -> Any:
    made = widgets.Button(description=label, button_style="primary" if primary else "")
    made.layout.width = "auto"
    made.on_click(lambda _button: action())
    return made


def name_filter(label: str, names: list[str]) -> Any:
    """A dropdown of names. Its value is `(name,)`, or `()` for "all"."""
    options = [(_cell(name), (name,)) for name in names]
    return labelled(widgets.Dropdown(description=label, options=[("all", ()), *options]))


class ExportButtons(widgets.VBox):  # type: ignore[misc]
    """Buttons that save a report beside the notebook, each time under a new name."""

    def __init__(self, stem: str, suffixes: Sequence[str], write: Callable[[Path], object]) -> None:
        self._stem, self._write, self._note = stem, write, Html()
        buttons = (
            button(f"Export the {stem} as {s[1:].upper()}", partial(self._save, s))
            for s in suffixes
        )
        super().__init__([row(*buttons), self._note])

    def _save(self, suffix: str) -> None:
        path = unused_path(self._stem.replace(" ", "_"), suffix)
        self._note.say("Writing…")
        with self._note.showing_errors():
            self._write(path)
            self._note.say(f"Wrote {path}")


def unused_path(stem: str, suffix: str) -> Path:
    paths = (Path(f"{stem}{f'_{n}' if n > 1 else ''}{suffix}").resolve() for n in count(1))
    return next(path for path in paths if not path.exists())
