"""What an engineer does next with the open run. Each tab works only once it is looked at."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from oag_forensics.errors import InputError
from oag_forensics.investigate.comparisons import approvals_sheet
from oag_forensics.investigate.relations import last_good_run, related_worst_first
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

if TYPE_CHECKING:
    from oag_forensics.notebook.investigation import InvestigationPanel


class Followup(widgets.VBox):  # type: ignore[misc]
    title: str

    def __init__(self, panel: "InvestigationPanel") -> None:
        super().__init__()
        self._panel, self._answer = panel, Html()
        self._shown_for: str | None = None
        self.children = self._parts()

    def refresh(self) -> None:
        if self._shown_for != self._panel.run.id:
            self._shown_for, self._answer.html = self._panel.run.id, ""
            with self._answer.showing_errors():
                self._show()

    def _parts(self) -> list[Any]:
        raise NotImplementedError

    def _show(self) -> None:
        """Most tabs have something to say about a run before they are asked."""

    def _answer_with(self, ask: Callable[[], Any]) -> None:
        self._answer.say("Working…")
        with self._answer.showing_errors():
            self._answer.html = ask()._repr_html_()


class Relating(Followup):
    title = "Related runs"

    def _parts(self) -> list[Any]:
        self._grid = Grid(lambda other: self._panel.open_run(other["run_id"]))
        return [self._answer, row(button("Find related runs", self._find)), self._grid]

    def _show(self) -> None:
        self._grid.children = []

    def _find(self) -> None:
        case = self._panel._case
        query = related_worst_first(case._exceptions, GRID_ROWS)
        with self._answer.showing_errors():
            frame = case._ledger.tables.failures.frame(query, [self._panel.run.id])
            total = int(frame["_total"].max()) if len(frame) else 0
            self._grid.show(
                frame, "No run shares a key, an operation, an input or a failure.", total
            )


class Comparing(Followup):
    title = "Compare"

    def _parts(self) -> list[Any]:
        self._approvals = Html()
        self._other = labelled(
            widgets.Text(description="Compare with the run", continuous_update=False), "30em"
        )
        on_change(self._other, self._show_diff)
        return [self._approvals, row(self._other), self._answer]

    def _show(self) -> None:
        case, run = self._panel._case, self._panel.run._run
        self._approvals.html = approvals_sheet(self._panel.run._approved_against_ran()).html()
        self._other.value = ""
        self._other.value = last_good_run(run, case._exceptions) or ""

    def _show_diff(self) -> None:
        if other := self._other.value.strip():
            self._answer_with(lambda: self._panel.run.diff(other))


class Replaying(Followup):
    title = "Replay and test"

    def _parts(self) -> list[Any]:
        hint = "Python files of your gates and tools; separate several with ;"
        self._stages = labelled(widgets.Text(description="Stages", placeholder=hint), "95%")
        self._must_fail = labelled(widgets.Dropdown(description="In the test, this gate must fail"))
        asks = [
            button(
                "Replay this run",
                lambda: self._answer_with(lambda: self._panel.run.replay(self._files())),
            ),
            button(
                "Back-test the gates",
                lambda: self._answer_with(lambda: self._panel._case.backtest(self._files())),
            ),
        ]
        return [
            self._stages,
            row(*asks, self._must_fail, button("Export a regression test", self._export)),
            self._answer,
        ]

    def _show(self) -> None:
        gates = dict.fromkeys(
            filter(None, (entry.get("gate") for entry in self._panel.run._run.entries))
        )
        self._must_fail.options = [("none: as recorded", ()), *((gate, (gate,)) for gate in gates)]
        self._must_fail.index = 0

    def _files(self) -> list[str]:
        if not (
            files := list(filter(None, map(self._panel.desk.path, self._stages.value.split(";"))))
        ):
            raise InputError("name your stages file first; it is Python code, and is run")
        return files

    def _export(self) -> None:
        with self._answer.showing_errors():
            path = unused_path("test_regression", ".py")
            self._panel.run.export_test(path, self._files(), must_fail=self._must_fail.value)
            fails = " It fails until that gate is fixed." * bool(self._must_fail.value)
            self._answer.say(f"Wrote {path}. Run it with pytest.{fails}")


class Noting(Followup):
    title = "Notes and report"

    def _parts(self) -> list[Any]:
        self._text = labelled(widgets.Text(description="Note on this event"), "40em")
        self._tags = labelled(widgets.Text(description="Tags", placeholder="cause, fix"), "16em")
        self._grid = Grid()
        payloads = widgets.Checkbox(description="with payloads", indent=False)
        report = ExportButtons(
            "incident report",
            [".html"],
            lambda path: self._panel.run.report(path, include_payloads=payloads.value),
        )
        return [
            row(self._text, self._tags, button("Add", self._add)),
            self._answer,
            self._grid,
            row(report, payloads),
        ]

    def _show(self) -> None:
        self._grid.show(self._panel.run.notes.drop(columns="run_id"), "This run has no notes.")

    def _add(self) -> None:
        with self._answer.showing_errors():
            tags = [tag.strip() for tag in self._tags.value.split(",") if tag.strip()]
            self._panel.run.note(self._panel.sequence, self._text.value, tags=tags)
            self._text.value, self._answer.html = "", ""
            self._show()
