"""From the matrix of controls, to an exception, to the events that show it."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from oag_forensics.audit.display import audit_html, evidence_html
from oag_forensics.audit.plan import DEFAULT_COLUMN
from oag_forensics.audit.results import QUICK_SECONDS
from oag_forensics.audit.waivers import parse_waivers
from oag_forensics.case import Case
from oag_forensics.notebook.desk import Panel
from oag_forensics.notebook.parts import (
    GRID_ROWS,
    ExportButtons,
    Grid,
    Html,
    button,
    labelled,
    name_filter,
    on_change,
    row,
)

_APPROVALS_AND_ACTION = """
select list(sequence order by sequence) from action_events
where run_id = $1 and (sequence = $2 or type = 'approval.granted')
  and action in (select action from action_events where run_id = $1 and sequence = $2)
"""
_LISTS = {
    "findings": ("Exceptions", "There are no exceptions."),
    "untested": ("Untested", "Every item could be tested."),
    "quick_approvals": ("Quick approvals", f"No approval came within {QUICK_SECONDS} seconds."),
    "blocked": ("Blocked attempts", "No guard had to stop anything."),
    "sample": ("Sample", "No action is in the population."),
}


class ControlsPanel(Panel):
    """The controls' results, the lists that go with them, and the workpaper."""

    def build(self, case: Case) -> list[Any]:
        self._case = case
        self._since = labelled(widgets.DatePicker(description="From"))
        self._until = labelled(widgets.DatePicker(description="To"))
        self._workflow = name_filter("Workflow", case.names("workflow"))
        self._export = labelled(
            widgets.Text(description="Reconcile with", placeholder="july.csv; august.csv")
        )
        self._column = labelled(widgets.Text(DEFAULT_COLUMN, description="its column"), "16em")
        self._own = labelled(widgets.Text(description="Own control", placeholder="control.sql"))
        hint = "code=reason, one on each line"
        self._waivers = labelled(
            widgets.Textarea(description="Waive", placeholder=hint, rows=1), "48em"
        )
        self._confidence = labelled(
            widgets.FloatText(95, description="Sample: confidence %"), "15em"
        )
        self._rate = labelled(widgets.FloatText(5, description="tolerable rate %"), "13em")
        self._seed = labelled(widgets.Text("1", description="seed"), "10em")
        self._matrix, self._evidence = Html(self._choose_control), Html()
        self._grids = {table: Grid(self._show_evidence) for table in _LISTS}
        self._tabs = widgets.Tab(list(self._grids.values())).add_class("oag-tabs")
        saving = ExportButtons(
            "workpaper", (".xlsx", ".html"), lambda path: self._audit.export(path)
        )
        self._results = widgets.VBox([self._tabs, self._evidence, saving])

        choices = [
            (self._since, self._until, self._workflow),
            (self._export, self._column, self._own),
            (self._waivers,),
            (self._confidence, self._rate, self._seed),
        ]
        for control in (control for line in choices for control in line):
            on_change(control, self._mark_stale)
        self._test()
        test = button("Test the controls", self._test, primary=True)
        return [
            *(row(*line) for line in choices[:-1]),
            row(*choices[-1], test),
            self._matrix,
            self._results,
        ]

    def _mark_stale(self, text: str = "The choices changed. Press “Test the controls”.") -> None:
        self._results.layout.display, self._evidence.html = "none", ""
        self._matrix.say(text)

    def _test(self) -> None:
        self._mark_stale("Testing…")
        with self._matrix.showing_errors():
            exports = list(filter(None, map(self.desk.path, self._export.value.split(";"))))
            self._audit = self._case.audit(
                since=self._since.value,
                until=self._until.value,
                workflow=self._workflow.value,
                controls=self.desk.path(self._own.value),
                reconcile=exports,
                column=self._column.value if exports else DEFAULT_COLUMN,
                waive=parse_waivers(filter(str.strip, self._waivers.value.splitlines())),
                confidence=self._confidence.value / 100,
                tolerable_rate=self._rate.value / 100,
                seed=self._seed.value,
            )
            results = self._audit._results
            self._tabs.titles = [
                f"{title} ({results.size_of(t):,})" for t, (title, _) in _LISTS.items()
            ]
            for table in list(_LISTS)[2:]:
                self._list(table, results.query(table))
            self._control: str | None = None
            self._choose_control(None)
            self._results.layout.display = None

    def _choose_control(self, code: str | None) -> None:
        results = self._audit._results
        self._control = None if code == self._control else code
        self._matrix.html = audit_html(results, self._control)
        self._tabs.selected_index, self._evidence.html = 0, ""
        exceptions = f"""
            select code, run_id, sequence, message, evidence as _evidence
            from {results.schema}.findings where $1 is null or code = $1
        """
        self._list("findings", exceptions, [self._control])
        untested = f"""
            select code, run_id, sequence, expected, lacks, if(run_id is null, line, null) as line
            from {results.schema}.untested where $1 is null or code = $1
        """
        self._list("untested", untested, [self._control])

    def _list(self, table: str, query: str, parameters: list[object] | None = None) -> None:
        results = self._audit._results
        total = results.database.value(f"select count(*) from ({query})", parameters)
        frame = results.database.frame(
            f"select *, run_id as _run from ({query}) limit {GRID_ROWS}", parameters
        )
        shown = results.mask.frame(frame).assign(_run=frame["_run"])
        shown = shown.drop(columns="input_digest", errors="ignore")
        self._grids[table].show(shown.rename(columns={"code": "control"}), _LISTS[table][1], total)

    def _show_evidence(self, item: pd.Series) -> None:
        results = self._audit._results
        title = item.get("message", f"{item['run_id']}, event {item['sequence']}")
        if pd.isna(item["_run"]) or pd.isna(item["sequence"]):
            self._evidence.say(title)
            return
        sequence = int(item["sequence"])
        sequences = item.get("_evidence")
        if sequences is None:
            sequences = results.database.value(_APPROVALS_AND_ACTION, [item["_run"], sequence])
        events = [sequence] if sequences is None else [int(each) for each in sequences]
        self._evidence.html = evidence_html(results, item["_run"], events, title)
