"""The auditor's panel: click a control to see its exceptions, and one of those for its events."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from oag_forensics import Page
from oag_forensics.audit import (
    DEFAULT_ID_COLUMN,
    QUICK_APPROVAL_SECONDS,
    WORKPAPER_SUFFIXES,
    parse_waivers,
)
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

_TABS = ("Exceptions", "Untested", "Quick approvals", "Blocked attempts", "Sample")
_HIDDEN_COLUMNS = ["position", "evidence", "file"]


class ControlsPanel(Panel):
    """The controls' results, the lists that go with them, and the workpaper."""

    def build(self, case: Case) -> list[Any]:
        self._case = case
        self._since = labelled(widgets.DatePicker(description="From"))
        self._until = labelled(widgets.DatePicker(description="To"))
        self._workflow = name_filter("Workflow", case.names("workflow"))
        self._exports = labelled(
            widgets.Text(description="Reconcile with", placeholder="july.csv; august.csv")
        )
        self._column = labelled(widgets.Text(DEFAULT_ID_COLUMN, description="Id column"), "16em")
        self._own_control = labelled(
            widgets.Text(description="Own control", placeholder="control.sql")
        )
        hint = "code=reason, one on each line"
        self._waivers = labelled(
            widgets.Textarea(description="Waive", placeholder=hint, rows=1), "48em"
        )
        self._confidence = labelled(
            widgets.FloatText(95, description="Sample: confidence %"), "15em"
        )
        self._rate = labelled(widgets.FloatText(5, description="Tolerable rate %"), "13em")
        self._seed = labelled(widgets.Text("1", description="Seed"), "10em")
        self._matrix, self._evidence = Html(self._choose_control), Html()
        self._grids = {tab: Grid(self._show_evidence) for tab in _TABS}
        self._tabs = widgets.Tab(list(self._grids.values())).add_class("oag-tabs")
        export_buttons = ExportButtons(
            "workpaper", WORKPAPER_SUFFIXES, lambda path: self._audit.export(path)
        )
        self._results = widgets.VBox([self._tabs, self._evidence, export_buttons])

        choices = [
            (self._since, self._until, self._workflow),
            (self._exports, self._column, self._own_control),
            (self._waivers,),
            (self._confidence, self._rate, self._seed),
        ]
        for widget in (widget for line in choices for widget in line):
            on_change(widget, self._mark_stale)
        self._run_audit()
        test = button("Test the controls", self._run_audit, primary=True)
        return [
            *(row(*line) for line in choices[:-1]),
            row(*choices[-1], test),
            self._matrix,
            self._results,
        ]

    def _mark_stale(self, text: str = "The choices changed. Press “Test the controls”.") -> None:
        self._results.layout.display, self._evidence.html = "none", ""
        self._matrix.say(text)

    def _run_audit(self) -> None:
        self._mark_stale("Testing…")
        with self._matrix.showing_errors():
            exports = list(filter(None, map(self.desk.path, self._exports.value.split(";"))))
            self._audit = self._case.audit(
                since=self._since.value,
                until=self._until.value,
                workflow=self._workflow.value,
                controls=self.desk.path(self._own_control.value),
                reconcile=exports,
                column=self._column.value if exports else DEFAULT_ID_COLUMN,
                waive=parse_waivers(filter(str.strip, self._waivers.value.splitlines())),
                confidence=self._confidence.value / 100,
                tolerable_rate=self._rate.value / 100,
                seed=self._seed.value,
            )
            self._control: str | None = None
            self._choose_control(None)
            self._show_other_lists()
            self._results.layout.display = None

    def _choose_control(self, code: str | None) -> None:
        """Show only this control's items. A second click on it shows those of all controls."""
        audit = self._audit
        self._control = code = None if code == self._control else code
        self._matrix.html = audit.as_html(code)
        self._tabs.selected_index, self._evidence.html = 0, ""
        no_exceptions = f"{code} has no exceptions." if code else "There are no exceptions."
        self._show_list("Exceptions", audit.list_exceptions(code, limit=GRID_ROWS), no_exceptions)
        untested = audit.list_untested(code, limit=GRID_ROWS)
        self._show_list("Untested", untested, self._why_nothing_is_untested())

    def _show_other_lists(self) -> None:
        self._show_list(
            "Quick approvals",
            self._audit.list_quick_approvals(limit=GRID_ROWS),
            f"No approval came within {QUICK_APPROVAL_SECONDS} seconds of its request.",
        )
        self._show_list(
            "Blocked attempts",
            self._audit.list_blocked(limit=GRID_ROWS),
            "No attempt was rejected, refused or stopped by a gate.",
        )
        self._show_list(
            "Sample",
            self._audit.list_sample(limit=GRID_ROWS),
            "No action in scope mutates or needs approval, so there is nothing to sample.",
        )

    def _why_nothing_is_untested(self) -> str:
        """A control that did not run, or that selected nothing, has no items to list."""
        controls = self._audit.controls.dropna(subset="note")
        if self._control:
            controls = controls[controls.code == self._control]
        reasons = [
            f"Not tested: {', '.join(group.code)}. {note}"
            for note, group in controls.groupby("note", sort=False)
        ]
        return " ".join(reasons) or "Every item of the trusted runs in scope could be tested."

    def _show_list(self, tab: str, page: Page[Any], if_empty: str) -> None:
        frame = page.frame().drop(columns=_HIDDEN_COLUMNS, errors="ignore")
        if "code" in frame:
            frame.insert(0, "control", frame.pop("code"))
            # Only a row of an export needs its line number. Other items have a run and an event.
            lines = frame.pop("line").where(frame["run_id"].isna())
            if lines.notna().any():
                frame["line"] = lines
        self._grids[tab].show(frame.assign(_item=page.rows), if_empty, page.total)
        if self._control is None:
            self._tabs.set_title(_TABS.index(tab), f"{tab} ({page.total:,})")

    def _show_evidence(self, picked: pd.Series) -> None:
        with self._evidence.showing_errors():
            self._evidence.html = self._audit.evidence(picked["_item"]).as_html()
