"""From some text to a run, and through that run event by event."""

from typing import Any

import ipywidgets as widgets

from oag_forensics.case import Case
from oag_forensics.investigate.context import context_at
from oag_forensics.investigate.run import RecordedRun
from oag_forensics.investigate.search import matches
from oag_forensics.investigate.timeline import context_html, timeline_html
from oag_forensics.notebook.desk import Panel
from oag_forensics.notebook.followups import Comparing, Noting, Relating, Replaying
from oag_forensics.notebook.parts import GRID_ROWS, Grid, Html, labelled, on_change, row

_RUNS = """
with faults as (
    select run_id, string_agg(distinct code, ', ' order by code) as findings
    from (select run_id, code from findings union all select run_id, code from {exceptions})
    group by all
)
select run_id, started_at, workflow, outcome, verdict, faults.findings, {more}
       count(*) over () as _total
from runs left join faults using (run_id) {matching}
order by faults.findings is null, started_at desc, run_id limit {most}
"""
_MATCHING = """
join (select run_id, count(*) as matches, min(sequence) as _first from ({matches}) group by all)
using (run_id)
"""


class InvestigationPanel(Panel):
    def build(self, case: Case) -> list[Any]:
        self._case = case
        self._run: RecordedRun | None = None
        hint = "an invoice number, an id, a digest or an error; then Enter"
        self._text = labelled(
            widgets.Text(description="Search", placeholder=hint, continuous_update=False), "40em"
        )
        self._found, self._note = (
            Grid(lambda hit: self.open_run(hit["run_id"], hit.get("_first"))),
            Html(),
        )
        self._heading = Html(lambda sequence: self._go_to(int(sequence)) if sequence else None)
        self._slider = labelled(widgets.IntSlider(description="Step", readout=False), "98%")
        self._timeline, self._context = (
            Html(lambda place: setattr(self._slider, "value", int(place))),
            Html(),
        )
        self._followups = [Relating(self), Comparing(self), Replaying(self), Noting(self)]
        self._tabs = widgets.Tab(self._followups, titles=[each.title for each in self._followups])
        sides = widgets.GridBox(
            [self._timeline, self._context],
            layout={"grid_template_columns": "minmax(0, 5fr) minmax(0, 4fr)", "grid_gap": "0 20px"},
        )
        self._opened = widgets.VBox([self._slider, sides, self._tabs], layout={"display": "none"})
        on_change(self._text, self._search)
        on_change(self._slider, self._draw)
        self._tabs.observe(lambda _: self._refresh_tab(), "selected_index")
        self._search()
        return [row(self._text), self._note, self._found, self._heading, self._opened]

    @property
    def run(self) -> RecordedRun:
        assert self._run is not None
        return self._run

    @property
    def sequence(self) -> int:
        return self.run._run.entries[int(self._slider.value)].sequence

    def open_run(self, run_id: str, sequence: int | None = None) -> None:
        """At its first finding, or else at `sequence`."""
        with self._heading.showing_errors():
            run = self._case.run(run_id)
            self._run = None  # so that the slider's reset draws nothing
            self._slider.max, self._slider.value = len(run._run.entries) - 1, 0
            marked = (finding["sequence"] for finding in run._findings)
            self._go_to(next((each for each in marked if each is not None), sequence), run)
            self._run, self._heading.html = run, run._heading_html()
            self._opened.layout.display = None
            self._draw()
            self._refresh_tab()

    def _go_to(self, sequence: int | None, run: RecordedRun | None = None) -> None:
        places = (
            n
            for n, entry in enumerate((run or self.run)._run.entries)
            if entry.sequence == sequence
        )
        self._slider.value = next(places, self._slider.value)

    def _search(self) -> None:
        case, text = self._case, self._text.value.strip()
        query, parameters = (
            matches(case._ledger.tables, case.payloads, text) if text else ("", None)
        )
        runs = _RUNS.format(
            exceptions=case._exceptions,
            more="matches, _first," if text else "",
            matching=_MATCHING.format(matches=query) if text else "",
            most=GRID_ROWS,
        )
        frame = case._ledger.tables.events.frame(runs, parameters)
        searched = (
            "events and payloads" if case.payloads else "events (no payload folder was given)"
        )
        self._note.say(
            f"Runs whose {searched} match. Click one." if text else "All runs. Click one."
        )
        self._found.show(frame, "No run matches.", int(frame["_total"].max()) if len(frame) else 0)

    def _draw(self) -> None:
        if self._run is not None:
            run, place = self._run._run, self._slider.value
            with self._context.showing_errors():
                self._timeline.html = timeline_html(run, self._run._findings, place)
                self._context.html = context_html(run, context_at(run, place))

    def _refresh_tab(self) -> None:
        if self._run is not None:
            self._followups[self._tabs.selected_index].refresh()
