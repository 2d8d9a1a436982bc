"""Filters that drive the charts, and the runs behind any bar or point."""

from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets as widgets
import traitlets

from oag_forensics.case import Case
from oag_forensics.metrics.cards import Card, measures_of
from oag_forensics.metrics.charts import vega_bundle
from oag_forensics.metrics.dashboard import Dashboard
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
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
from oag_forensics.rendering.html import render

_WIDGET = """
export default { render({ model, el }) {
    let release = () => {};
    const draw = () => {
        release();
        const { html, charts } = model.get("content");
        el.innerHTML = html ?? "";
        release = drawCharts(el, charts, (picked) => model.send(picked));
    };
    sendPicks(model, el);
    // A chart takes its width from the page, so it is drawn once it has one.
    let width = 0;
    new ResizeObserver(() => {
        if (el.clientWidth && el.clientWidth !== width) { width = el.clientWidth; draw(); }
    }).observe(el);
    model.on("change:content", draw);
    return () => release();
} };
"""


class Board(anywidget.AnyWidget):
    """Cards whose charts share one copy of Vega. Altair's own widget would load it from the web."""

    content = traitlets.Dict().tag(sync=True)

    def __init__(self, on_pick: Callable[[Card, int], object]) -> None:
        self._esm = "\n".join([vega_bundle(), render("draw.js"), SEND_PICKS, _WIDGET])
        super().__init__()
        self.layout.flex = "none"
        self._cards: list[Card] = []
        self.on_msg(
            lambda _, picked, __: on_pick(
                self._cards[int(picked.split()[0])], int(picked.split()[1])
            )
        )

    def show(self, cards: list[Card], html: str = "") -> None:
        self._cards, self.content = cards, {"html": html, "charts": [card.chart for card in cards]}


class DashboardPanel(Panel):
    def build(self, case: Case) -> list[Any]:
        self._case = case
        self._since = labelled(widgets.DatePicker(description="From"))
        self._until = labelled(widgets.DatePicker(description="To"))
        self._workflow = name_filter("Workflow", case.names("workflow"))
        self._tenant = name_filter("Tenant", case.names("tenant"))
        self._model = name_filter("Model", case.names("model"))
        self._prices = labelled(
            widgets.Text(
                description="Own prices", placeholder="prices.toml", continuous_update=False
            )
        )
        over_time = [
            (
                f"{measure}, by {next(iter(TABLES[table].keys))} ({table})".replace("_", " "),
                (table, measure),
            )
            for table in TABLES
            if table not in (*COMPARISONS, "pending")
            for measure in measures_of(self._case.metrics()._measures, table)
        ]
        self._measure = labelled(
            widgets.Dropdown(description="Any figure over time", options=over_time)
        )
        self._problem, self._behind, self._runs = Html(), Html(), Grid()
        self._board, self._trend = Board(self._list_runs), Board(self._list_runs)
        close = button("Close", lambda: self._show_drawer(False))
        self._drawer = widgets.VBox([row(self._behind, close), self._runs]).add_class("oag-drawer")

        filters = [
            self._since,
            self._until,
            self._workflow,
            self._tenant,
            self._model,
            self._prices,
        ]
        for control in filters:
            on_change(control, self._refresh)
        on_change(self._measure, self._draw_trend)
        self._refresh()
        export = ExportButtons("dashboard", [".html"], lambda path: self._metrics().export(path))
        return [
            row(*filters),
            export,
            self._problem,
            self._board,
            row(self._measure),
            self._trend,
            self._drawer,
        ]

    def _metrics(self) -> Any:
        return self._case.metrics(
            since=self._since.value,
            until=self._until.value,
            workflow=self._workflow.value,
            tenant=self._tenant.value,
            model=self._model.value,
            prices=self.desk.path(self._prices.value),
        )

    def _refresh(self) -> None:
        self._problem.html, self._dashboard = "", None
        self._show_drawer(False)
        with self._problem.showing_errors():
            self._dashboard = Dashboard(self._metrics()._measures, self._case._ledger.tables.mask)
        if self._dashboard is None:  # old figures must not stand under new filters
            self._board.show([])
        else:
            self._board.show(self._dashboard.cards, render("board.html", dashboard=self._dashboard))
        self._draw_trend()

    def _draw_trend(self) -> None:
        if (dashboard := self._dashboard) is None:
            self._trend.show([])
        else:
            table, measure = self._measure.value
            card = dashboard.make.of(table, measure, dashboard.measures.bucket)
            self._trend.show([card], render("board.html", dashboard=None, card=card))

    def _list_runs(self, card: Card, place: int) -> None:
        assert self._dashboard is not None
        measures = self._dashboard.measures
        query, values = measures.runs_behind(card.table, card.keys, card.rows[place])
        total = measures.database.value(f"select count(*) from ({query})", values)
        frame = measures.database.frame(f"{query} limit {GRID_ROWS}", values)
        self._behind.say(f"The runs behind “{card.title}”, {card.cells[place][0]}")
        self._runs.show(self._case._ledger.tables.mask.frame(frame), "No run.", total)
        self._show_drawer(True)

    def _show_drawer(self, is_shown: bool) -> None:
        self._drawer.layout.display = None if is_shown else "none"
