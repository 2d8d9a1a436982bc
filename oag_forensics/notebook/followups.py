"""The tabs under an open run. A tab does no work until the user selects it."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from oag_forensics.case import Case
from oag_forensics.errors import InputError
from oag_forensics.investigate import RecordedRun
from oag_forensics.notebook.desk import Desk
from oag_forensics.notebook.parts import (
    GRID_ROWS,
    ExportButtons,
    Grid,
    Html,
    button,
    labelled,
    on_change,
    row,
    unused_path,
)


class RunTab(widgets.VBox):  # type: ignore[misc]
    """A tab about one run. A subclass sets `children`. `_reset` is called for each new run."""

    title: str
    _run: RecordedRun

    def __init__(self) -> None:
        super().__init__()
        self._result = Html()
        self._run_id: str | None = None

    def show(self, run: RecordedRun) -> None:
        if run.id != self._run_id:
            self._run, self._run_id, self._result.html = run, run.id, ""
            with self._result.showing_errors():
                self._reset()

    def _reset(self) -> None:
        raise NotImplementedError

    def _show_result(self, work: Callable[[], Any]) -> None:
        self._result.say("Working…")
        with self._result.showing_errors():
            self._result.html = work().as_html()


class RelatedRunsTab(RunTab):
    title = "Related runs"

    def __init__(self, open_run: Callable[[str], object]) -> None:
        super().__init__()
        self._grid = Grid(lambda other: open_run(other["run_id"]))
        self.children = [self._result, row(button("Find related runs", self._find)), self._grid]

    def _reset(self) -> None:
        self._grid.children = []

    def _find(self) -> None:
        with self._result.showing_errors():
            page = self._run.list_related(limit=GRID_ROWS)
            empty = "No other run shares an idempotency key, an operation, an input or a failure."
            self._grid.show(page.frame().drop(columns="workflow"), empty, page.total)


class CompareTab(RunTab):
    title = "Compare"

    def __init__(self) -> None:
        super().__init__()
        self._approvals = Html()
        self._other = labelled(
            widgets.Text(description="Compare with the run", continuous_update=False), "30em"
        )
        on_change(self._other, self._show_diff)
        self.children = [self._approvals, row(self._other), self._result]

    def _reset(self) -> None:
        self._approvals.html = self._run.compare_approvals().as_html()
        self._other.value = ""  # so that setting the same id again still redraws the diff
        self._other.value = self._run.last_good_run or ""

    def _show_diff(self) -> None:
        if other := self._other.value.strip():
            self._show_result(lambda: self._run.diff(other))


class ReplayTab(RunTab):
    title = "Replay and test"

    def __init__(self, case: Case, desk: Desk) -> None:
        super().__init__()
        self._case, self._desk = case, desk
        hint = "Python files of your gates and tools; separate several with ;"
        self._stages = labelled(widgets.Text(description="Stages", placeholder=hint), "95%")
        self._must_fail = labelled(widgets.Dropdown(description="In the test, this gate must fail"))
        controls = row(
            button("Replay this run", self._replay),
            button("Back-test the gates", self._backtest),
            self._must_fail,
            button("Export a regression test", self._export),
        )
        self.children = [self._stages, controls, self._result]

    def _reset(self) -> None:
        gates = ((gate, (gate,)) for gate in self._run.gates)
        self._must_fail.options = [("none: as recorded", ()), *gates]
        self._must_fail.index = 0

    def _files(self) -> list[str]:
        files = list(filter(None, map(self._desk.path, self._stages.value.split(";"))))
        if not files:
            raise InputError("name your stages file first; it will be run as Python code")
        return files

    def _replay(self) -> None:
        self._show_result(lambda: self._run.replay(self._files()))

    def _backtest(self) -> None:
        self._show_result(lambda: self._case.backtest(self._files()))

    def _export(self) -> None:
        with self._result.showing_errors():
            path = unused_path("test_regression", ".py")
            self._run.export_test(path, self._files(), must_fail=self._must_fail.value)
            warning = " It fails until that gate is fixed." if self._must_fail.value else ""
            self._result.say(f"Wrote {path}. Run it with pytest.{warning}")


class NotesTab(RunTab):
    title = "Notes and report"

    def __init__(self, current_sequence: Callable[[], int]) -> None:
        super().__init__()
        self._current_sequence = current_sequence
        self._text = labelled(widgets.Text(description="Note on this event"), "40em")
        self._tags = labelled(widgets.Text(description="Tags", placeholder="cause, fix"), "16em")
        self._grid = Grid()
        payloads = widgets.Checkbox(description="with payloads", indent=False)
        report = ExportButtons(
            "incident report",
            [".html"],
            lambda path: self._run.report(path, include_payloads=payloads.value),
        )
        new_note = row(self._text, self._tags, button("Add", self._add))
        self.children = [new_note, self._result, self._grid, row(report, payloads)]

    def _reset(self) -> None:
        self._grid.show(self._run.notes.drop(columns="run_id"), "This run has no notes.")

    def _add(self) -> None:
        with self._result.showing_errors():
            tags = [tag.strip() for tag in self._tags.value.split(",") if tag.strip()]
            self._run.note(self._current_sequence(), self._text.value, tags=tags)
            self._text.value, self._result.html = "", ""
            self._reset()
