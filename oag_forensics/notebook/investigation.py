"""The investigation panel: search for a run, then step through it event by event."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from oag_forensics.case import Case
from oag_forensics.investigate import RecordedRun
from oag_forensics.notebook.desk import Panel
from oag_forensics.notebook.followups import CompareTab, NotesTab, RelatedRunsTab, ReplayTab
from oag_forensics.notebook.parts import GRID_ROWS, Grid, Html, labelled, on_change, row


class InvestigationPanel(Panel):
    """Lists and searches the runs of the desk's case, and shows the one that the user opens."""

    def build(self, case: Case) -> list[Any]:
        self._case = case
        self._run: RecordedRun | None = None
        hint = "an invoice number, an id, a digest or an error; then Enter"
        self._text = labelled(
            widgets.Text(description="Search", placeholder=hint, continuous_update=False), "40em"
        )
        self._audit_all = widgets.Checkbox(description="Test the controls on all runs")
        self._runs, self._note = Grid(self._open_listed_run), Html()
        self._heading = Html(self._go_to_finding)
        self._slider = labelled(widgets.IntSlider(description="Step", readout=False), "98%")
        self._timeline = Html(lambda position: setattr(self._slider, "value", int(position)))
        self._context = Html()
        tabs = [
            RelatedRunsTab(self.open_run),
            CompareTab(),
            ReplayTab(case, self.desk),
            NotesTab(lambda: self.run.sequences[self._slider.value]),
        ]
        self._tabs = widgets.Tab(tabs, titles=[tab.title for tab in tabs])
        sides = widgets.GridBox(
            [self._timeline, self._context],
            layout={"grid_template_columns": "minmax(0, 5fr) minmax(0, 4fr)", "grid_gap": "0 20px"},
        )
        self._opened = widgets.VBox([self._slider, sides, self._tabs], layout={"display": "none"})
        on_change(self._text, self._list_runs)
        on_change(self._audit_all, self._list_runs)
        on_change(self._slider, self._draw_event)
        self._tabs.observe(lambda _: self._refresh_tab(), "selected_index")
        self._list_runs()
        search = row(self._text, labelled(self._audit_all))
        return [search, self._note, self._runs, self._heading, self._opened]

    @property
    def run(self) -> RecordedRun:
        """The run that is open."""
        assert self._run is not None
        return self._run

    def open_run(self, run_id: str, sequence: int | None = None) -> None:
        """Open a run at its first finding or exception. If it has none, open it at `sequence`."""
        with self._heading.showing_errors():
            run = self._case.run(run_id)
            start = next(iter(run.findings["sequence"].dropna()), sequence)
            self._run = None  # so that moving the slider draws nothing yet
            self._slider.max = len(run.sequences) - 1
            self._slider.value = run.sequences.index(start) if start in run.sequences else 0
            self._run, self._heading.html = run, run.heading_html()
            self._opened.layout.display = None
            self._draw_event()
            self._refresh_tab()

    def _open_listed_run(self, listed: pd.Series) -> None:
        self.open_run(listed["run_id"], listed.get("_first_match"))

    def _go_to_finding(self, sequence: str) -> None:
        if sequence and int(sequence) in self.run.sequences:
            self._slider.value = self.run.sequences.index(int(sequence))

    def _list_runs(self) -> None:
        text = self._text.value.strip() or None
        with self._note.showing_errors():
            page = self._case.list_runs(text, audit=self._audit_all.value, limit=GRID_ROWS)
            if text is None:
                frame = page.frame().drop(columns=["matches", "first_match"])
                self._note.say("All runs. Click one to open it.")
            else:
                frame = page.frame().rename(columns={"first_match": "_first_match"})
                unsearched = "" if self._case.payloads else " No payload folder was given."
                self._note.say(f"The runs that match. Click one to open it.{unsearched}")
            self._runs.show(frame, "No run matches.", page.total)

    def _draw_event(self) -> None:
        if self._run is not None:
            with self._context.showing_errors():
                self._timeline.html = self._run.timeline_html(self._slider.value)
                self._context.html = self._run.context(position=self._slider.value).as_html()

    def _refresh_tab(self) -> None:
        if self._run is not None:
            self._tabs.children[self._tabs.selected_index].show(self._run)
