"""The dashboard panel: filters, charts, and a list of the runs behind any bar or point."""

from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets as widgets
import traitlets

from oag_forensics.case import Case
from oag_forensics.metrics import Card, Dashboard, Metrics, chart_script
from oag_forensics.notebook.desk import Panel
from oag_forensics.notebook.parts import (
    GRID_ROWS,
    SEND_PICKS,
    ExportButtons,
    Grid,
    Html,
    button,
    labelled,
    name_filter,
    on_change,
    row,
)

_WIDGET_SCRIPT = """
export default { render({ model, el }) {
    let freeCharts = () => {};
    const draw = () => {
        freeCharts();
        const { html, charts } = model.get("content");
        el.innerHTML = html ?? "";
        freeCharts = drawCharts(el, charts, (picked) => model.send(picked));
    };
    sendPicks(model, el);
    // A chart takes its width from the page, so draw only once the element has a width.
    let width = 0;
    new ResizeObserver(() => {
        if (el.clientWidth && el.clientWidth !== width) { width = el.clientWidth; draw(); }
    }).observe(el);
    model.on("change:content", draw);
    return () => freeCharts();
} };
"""


class CardsWidget(anywidget.AnyWidget):
    """Draws cards with a bundled copy of Vega. Altair's own widget would load Vega from the web."""

    content = traitlets.Dict().tag(sync=True)

    def __init__(self, on_pick: Callable[[Card, int], object]) -> None:
        self._esm = "\n".join([chart_script(), SEND_PICKS, _WIDGET_SCRIPT])
        super().__init__()
        self.layout.flex = "none"
        self._cards: list[Card] = []

        def on_message(_widget: object, picked: str, _buffers: object) -> None:
            card_index, row_index = map(int, picked.split())
            on_pick(self._cards[card_index], row_index)

        self.on_msg(on_message)

    def show(self, cards: list[Card], html: str = "") -> None:
        self._cards, self.content = cards, {"html": html, "charts": [card.chart for card in cards]}


class DashboardPanel(Panel):
    """The dashboard of the case that is open on the desk."""

    def build(self, case: Case) -> list[Any]:
        self._case = case
        self._since = labelled(widgets.DatePicker(description="From"))
        self._until = labelled(widgets.DatePicker(description="To"))
        self._workflow = name_filter("Workflow", case.names("workflow"))
        self._tenant = name_filter("Tenant", case.names("tenant"))
        self._model = name_filter("Model", case.names("model"))
        prices = widgets.Text(
            description="Price table", placeholder="prices.toml", continuous_update=False
        )
        self._prices = labelled(prices)
        columns = [
            (f"{table}: {column}".replace("_", " "), (table, column))
            for table, columns in case.metrics().chart_columns().items()
            if table != "pending"  # it lists single requests, which have no trend
            for column in columns
        ]
        self._column = labelled(widgets.Dropdown(description="Show over time", options=columns))
        self._error, self._runs_title, self._runs = Html(), Html(), Grid()
        self._cards, self._trend = CardsWidget(self._list_runs), CardsWidget(self._list_runs)
        close = button("Close", lambda: self._show_drawer(False))
        self._drawer = widgets.VBox([row(self._runs_title, close), self._runs])
        self._drawer.add_class("oag-drawer")

        filters = row(self._since, self._until, self._workflow, self._tenant, self._model, prices)
        for widget in filters.children:
            on_change(widget, self._refresh)
        on_change(self._column, self._draw_trend)
        self._refresh()
        export = ExportButtons("dashboard", [".html"], lambda path: self._metrics().export(path))
        trend = [row(self._column), self._trend]
        return [filters, export, self._error, self._cards, *trend, self._drawer]

    def _metrics(self) -> Metrics:
        return self._case.metrics(
            since=self._since.value,
            until=self._until.value,
            workflow=self._workflow.value,
            tenant=self._tenant.value,
            model=self._model.value,
            prices=self.desk.path(self._prices.value),
        )

    def _refresh(self) -> None:
        self._error.html = ""
        self._dashboard: Dashboard | None = None
        self._show_drawer(False)
        with self._error.showing_errors():
            self._dashboard = self._metrics().dashboard()
        if self._dashboard is None:  # never leave the old figures showing under the new filters
            self._cards.show([])
        else:
            self._cards.show(self._dashboard.cards, self._dashboard.as_html())
        self._draw_trend()

    def _draw_trend(self) -> None:
        if self._dashboard is None:
            self._trend.show([])
        else:
            card = self._dashboard.trend(*self._column.value)
            self._trend.show([card], card.as_html())

    def _list_runs(self, card: Card, row_index: int) -> None:
        runs = card.list_runs(row_index, limit=GRID_ROWS)
        self._runs_title.say(f"The runs behind “{card.title}”, {card.cells[row_index][0]}")
        self._runs.show(runs.frame(), "There are no runs.", runs.total)
        self._show_drawer(True)

    def _show_drawer(self, is_shown: bool) -> None:
        self._drawer.layout.display = None if is_shown else "none"
