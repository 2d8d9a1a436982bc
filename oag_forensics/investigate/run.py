"""What `case.run(id)` returns."""

from functools import cached_property
from typing import TYPE_CHECKING

from oag_forensics._util.files import StrPath, new_file
from oag_forensics.errors import InputError
from oag_forensics.investigate import timeline
from oag_forensics.investigate.approvals import COLUMNS, approved_against_ran
from oag_forensics.investigate.context import Context, context_at
from oag_forensics.investigate.differences import RunDiff, diff_runs
from oag_forensics.investigate.notes import Note, add_note, read_notes
from oag_forensics.investigate.record import RunRecord
from oag_forensics.investigate.regression import regression_test
from oag_forensics.investigate.relations import RELATED, last_good_run, related_worst_first
from oag_forensics.investigate.replay import replay
from oag_forensics.investigate.stages import Stages, StageSource
from oag_forensics.investigate.workflows import replay_workflow
from oag_forensics.rendering.html import render
from oag_forensics.runtime.runtime import Workflow
from oag_forensics.store.database import Row
from oag_forensics.store.filters import Names, as_names

if TYPE_CHECKING:
    import pandas as pd

    from oag_forensics.case import Case
    from oag_forensics.investigate.results import Diff, Replay, ReplayedWorkflow

_MOST_RELATED = 50


class RunContext(Context):
    """A `Context` that shows itself."""

    def __init__(self, run: RunRecord, place: int) -> None:
        super().__init__(**vars(context_at(run, place)))
        self._run = run

    def _repr_html_(self) -> str:
        return timeline.context_html(self._run, self)

    def __repr__(self) -> str:
        return timeline.context_text(self)


class RecordedRun:
    """One run, open or closed, trusted or not."""

    def __init__(self, case: "Case", run_id: str) -> None:
        self._case, self._run = case, RunRecord.read(case._ledger.tables, case.payloads, run_id)
        self.id, self.verdict, self.trusted = (
            self._run.summary[n] for n in ("run_id", "verdict", "trusted")
        )

    @property
    def events(self) -> "pd.DataFrame":
        query = "from events where run_id = ? order by sequence"
        return self._case._ledger.tables.events.frame(query, [self.id])

    @property
    def findings(self) -> "pd.DataFrame":
        """Its integrity findings, and the controls' exceptions."""
        return _frame(self._findings, "code", "sequence", "message")

    @property
    def related(self) -> "pd.DataFrame":
        """Runs that share an idempotency key, operation id, input digest or incident signature."""
        return self._case._ledger.tables.failures.frame(RELATED, [self.id])

    @property
    def approved_against_ran(self) -> "pd.DataFrame":
        """The actions that had or needed an approval, against the audit and that approval.

        `result` is `same`, `diverged` or `unproven`. An action that is not the same has a row for
        each field that differs, and for each thing that the audit found or could not test.
        """
        return _frame(self._approved_against_ran(), *COLUMNS)

    @property
    def notes(self) -> "pd.DataFrame":
        return _frame([note.model_dump() for note in self._notes()], *Note.model_fields)

    def context(self, at: int | None = None) -> RunContext:
        """What the run knew and had done at this sequence number, or else at its last event."""
        return RunContext(
            self._run, len(self._run.entries) - 1 if at is None else self._run.place_of(at)
        )

    def diff(self, other: "RecordedRun | str | None" = None) -> "Diff":
        """Against another run, or else the nearest good one of its workflow and tenant."""
        from oag_forensics.investigate.results import Diff

        if (diff := self._diff(other)) is None:
            raise InputError("its workflow and tenant have no other good run; name one")
        return Diff(diff)

    def replay(self, stages: StageSource) -> "Replay":
        """Run its gates and safe tools again. `stages` are Python files, or gates and tools."""
        from oag_forensics.investigate.results import Replay

        self._run.check_not_broken()
        return Replay(replay(self._run, Stages.load(stages)), self._case.inputs)

    def replay_workflow(self, workflow: Workflow, stages: StageSource = ()) -> "ReplayedWorkflow":
        """Execute a workflow of our runtime against this recording. Only its gates really run."""
        from oag_forensics.investigate.results import ReplayedWorkflow

        return ReplayedWorkflow(replay_workflow(self._run, workflow, Stages.load(stages)))

    def export_test(
        self, to: StrPath, stages: StageSource, *, must_fail: Names = None, must_pass: Names = None
    ) -> None:
        """Write a pytest file that expects what was recorded, but for the gates that you name."""
        path, loaded = self._case.inputs.output_path(to), Stages.load(stages)
        source = regression_test(
            replay(self._run, loaded), loaded, path, as_names(must_fail), as_names(must_pass)
        )
        with new_file(path) as file:
            file.write(source.encode())

    def note(
        self, at: int, text: str = "", *, tags: Names = None, author: str | None = None
    ) -> None:
        """Keep a note on an event, in `case.inputs.notes_file`."""
        self._run.place_of(at)
        path = self._case.inputs.output_path(self._case.inputs.notes_file)
        add_note(path, self.id, at, text, as_names(tags), author)

    def report(
        self,
        to: StrPath,
        *,
        include_payloads: bool = False,
        compared_with: str | None = None,
    ) -> None:
        """Write the incident report, an `.html` file. It compares the run as `diff` does."""
        from oag_forensics.investigate.report import Inquiry, write_incident

        if not isinstance(compared_with, str | None):  # another case's secrets would not be masked
            raise InputError("`compared_with` takes the id of a run in this ledger")
        found = Inquiry(self._findings, self._notes(), self._related(), self._diff(compared_with))
        case = self._case
        write_incident(self._run, case.integrity, case.inputs, found, to, include_payloads)

    def __repr__(self) -> str:
        return timeline.timeline_text(self._run, self._findings)

    def _repr_html_(self) -> str:
        return self._heading_html() + timeline.timeline_html(self._run, self._findings)

    def _heading_html(self) -> str:
        return render(
            "run.html",
            run=self._run,
            headline=timeline.headline_of(self._run),
            findings=self._findings,
        )

    @cached_property
    def _findings(self) -> list[Row]:
        query = f"from {self._case._exceptions} where run_id = ? order by sequence"
        return self._run.faults + self._case._ledger.database.rows(query, [self.id])

    @cached_property
    def _good_run(self) -> str | None:
        return last_good_run(self._run, self._case._exceptions)

    def _diff(self, other: "RecordedRun | str | None") -> RunDiff | None:
        if (other := self._good_run if other is None else other) is None:
            return None
        return diff_runs(
            self._run, (self._case.run(other) if isinstance(other, str) else other)._run
        )

    def _approved_against_ran(self) -> list[Row]:
        return approved_against_ran(self._run, self._case._whole_audit.schema)

    def _related(self) -> list[Row]:
        query = related_worst_first(self._case._exceptions, _MOST_RELATED)
        return self._case._ledger.tables.failures.rows(query, [self.id])

    def _notes(self) -> list[Note]:
        return [note for note in read_notes(self._case.inputs.notes_file) if note.run_id == self.id]


def _frame(rows: list[Row], *columns: str) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=list(columns))
