"""`RecordedRun`: everything that a user can ask about one run."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from oag_forensics._util.files import StrPath, new_file
from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.investigate import related
from oag_forensics.investigate.approvals import ApprovalComparison
from oag_forensics.investigate.context import EventContext
from oag_forensics.investigate.loaded_run import LoadedRun
from oag_forensics.investigate.notes import Note, add_note, read_notes
from oag_forensics.investigate.regression import regression_test
from oag_forensics.investigate.related import RelatedRun
from oag_forensics.investigate.replay import Replay
from oag_forensics.investigate.report import report_html
from oag_forensics.investigate.run_audits import RunAudits, codes_by_run
from oag_forensics.investigate.run_diff import RunDiff
from oag_forensics.investigate.stages import Stages, StageSource
from oag_forensics.investigate.summary import as_frame, pick
from oag_forensics.investigate.timeline import TimelineRow, timeline_lines, timeline_rows
from oag_forensics.investigate.workflow_replay import WorkflowReplay, replay_workflow
from oag_forensics.rendering.html import render
from oag_forensics.rendering.output import checked_output, writing
from oag_forensics.rendering.terminal import as_text, table_section
from oag_forensics.runtime.runtime import Workflow
from oag_forensics.store.database import Row
from oag_forensics.store.filters import Names, as_names
from oag_forensics.store.pages import PAGE_SIZE, Page, check_bounds
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import pandas as pd

_EVENTS_IN_HTML = 40
_RELATED_AUDITED, _RELATED_SHOWN = 500, 50
_RELATED_COLUMNS = ("run_id", "tenant", "related_by", "outcome", "verdict", "exceptions")


class BrokenRunError(ForensicsError):
    """The run's record is broken, so it cannot be replayed."""


class RecordedRun:
    """One run, made by `Case.run`. The run may still be open, and need not be trusted.

    Credentials are masked in everything but `id`, `events` and a context's `payloads`.

    Attributes:
        verdict: The integrity verdict on this run.
        trusted: Whether the run is unbroken and its keys are known. Only then is it audited.
        sequences: Each event's sequence number, in order. An event's index here is its position.
    """

    def __init__(self, ledger: VerifiedLedger, audits: RunAudits, run_id: str) -> None:
        self._ledger, self._audits = ledger, audits
        self._run = run = LoadedRun(ledger, run_id)
        self.id, self.verdict, self.trusted = run.id, run.verdict, run.trusted
        self.sequences = [event.sequence for event in run.events]

    @property
    def events(self) -> "pd.DataFrame":
        """The run's rows of the table `events`, with their exact values."""
        query = "from events where run_id = ? order by sequence"
        return self._ledger.tables.events.frame(query, [self.id])

    @property
    def findings(self) -> "pd.DataFrame":
        """The run's integrity findings, followed by its exceptions."""
        return as_frame(self._findings, ("code", "sequence", "message"))

    @property
    def gates(self) -> list[str]:
        """The names of the gates that gave a verdict in this run."""
        names = filter(None, (event.get("gate") for event in self._run.events))
        return list(map(self._run.mask, dict.fromkeys(names)))

    @property
    def related(self) -> "pd.DataFrame":
        """Runs that share an idempotency key, operation id, input digest or incident signature."""
        query = f"select * exclude (trusted, total) from ({related.RELATED_RUNS})"
        return self._run.mask.frame(self._ledger.tables.failures.frame(query, [self.id]))

    @property
    def last_good_run(self) -> str | None:
        """The nearest completed run of this workflow and tenant with no finding or exception."""
        return self._good_run_id and self._run.mask(self._good_run_id)

    @property
    def approved_against_ran(self) -> "pd.DataFrame":
        """The rows of `compare_approvals()`. `result` is `same`, `diverged` or `unproven`."""
        return self.compare_approvals().actions

    @property
    def notes(self) -> "pd.DataFrame":
        """The notes on this run, oldest first."""
        return as_frame(self._read_notes(), Note.model_fields)

    def list_timeline(self, *, limit: int | None = PAGE_SIZE, offset: int = 0) -> Page[TimelineRow]:
        """One page of the events, with their findings and exceptions. See `Case.list_findings`."""
        check_bounds(limit, offset)
        positions = range(len(self.sequences))[offset:][:limit]
        rows = list(timeline_rows(self._run, self._findings, positions))
        return Page(TimelineRow, rows, len(self.sequences), offset)

    def list_related(self, *, limit: int | None = PAGE_SIZE, offset: int = 0) -> Page[RelatedRun]:
        """One page of `related`, with each run's exceptions. See `Case.list_findings`."""
        check_bounds(limit, offset)
        return related.related_runs(self._run, self._audits, limit, offset)

    def context(self, at: int | None = None, *, position: int = -1) -> EventContext:
        """What the run knew and had done at one event. The default is its last event.

        Args:
            at: The event's sequence number.
            position: In place of `at`, an index into `sequences`. At a fork, it tells apart the
                events that share a sequence number.

        Raises:
            InputError: The run has no such event.
        """
        count = len(self.sequences)
        if at is not None:
            position = self._run.position_of(at)
        elif not -count <= position < count:
            raise InputError(f"the run has {count:,} events, so it has no position {position}")
        return EventContext(self._run, position % count)

    def compare_approvals(self) -> ApprovalComparison:
        """Compare each action that had or needed an approval with what was approved."""
        return ApprovalComparison(self._run, self._audits.covering([self.id]))

    def diff(self, other: "RecordedRun | str | None" = None) -> RunDiff:
        """Compare this run's versions, steps and payloads with another run's.

        Args:
            other: A run of any case, or an id in this one. The default is `last_good_run`.

        Raises:
            InputError: There is no such run, or there is no good run to compare with.
        """
        if isinstance(other, RecordedRun):
            return RunDiff(self._run, other._run)  # noqa: SLF001 (the same class)
        if (run_id := self._good_run_id if other is None else other) is None:
            raise InputError("this workflow and tenant have no good run to compare with; name one")
        return RunDiff(self._run, LoadedRun(self._ledger, run_id))

    def replay(self, stages: StageSource) -> Replay:
        """Run the gates, and the tools that do not mutate, again on the recorded payloads.

        Args:
            stages: Your gates and tools, or Python files that define them. The files are run.

        Raises:
            BrokenRunError: The run is broken. None of your code was loaded.
            InputError: A stages file cannot be loaded.
        """
        return Replay(self._run, self._load_stages(stages))

    def replay_workflow(self, workflow: Workflow | str, stages: StageSource = ()) -> WorkflowReplay:
        """Run a workflow of our runtime again. Model and tool results come from the record.

        Args:
            workflow: The workflow function, or its name in a stages file.
            stages: As for `replay`. Only the gates are called.

        Raises:
            BrokenRunError: The run is broken.
            InputError: There is no policy, or our runtime did not write this run.
        """
        loaded = self._load_stages(stages)
        function = loaded.function(workflow) if isinstance(workflow, str) else workflow
        return replay_workflow(self._run, function, loaded)

    def export_test(
        self, to: StrPath, stages: StageSource, *, must_fail: Names = None, must_pass: Names = None
    ) -> None:
        """Write a pytest file that expects the stages to do what was recorded.

        Args:
            to: The file to create.
            stages: The Python files that define your gates and tools.
            must_fail: Gates that the test expects to fail, whatever was recorded.
            must_pass: Gates that the test expects to pass, whatever was recorded.

        Raises:
            BrokenRunError: The run is broken.
            InputError: The file exists, nothing can be tested, or a payload holds a credential.
        """
        path, loaded = self._ledger.inputs.output_path(to), self._load_stages(stages)
        source = regression_test(self._run, loaded, path, as_names(must_fail), as_names(must_pass))
        with new_file(path) as file:
            file.write(source.encode())

    def note(
        self, at: int, text: str = "", *, tags: Names = None, author: str | None = None
    ) -> None:
        """Add a note on an event to the file `case.inputs.notes_file`.

        Args:
            at: The event's sequence number.
            text: The note.
            tags: Any words of your own, such as `"cause"`.
            author: The default is your login name.

        Raises:
            InputError: The run has no such event, or the note has neither text nor a tag.
        """
        self._run.position_of(at)
        path = self._ledger.inputs.output_path(self._ledger.inputs.notes_file)
        add_note(path, self.id, at, text, as_names(tags), author)

    def report(
        self, to: StrPath, *, include_payloads: bool = False, compared_with: str | None = None
    ) -> None:
        """Write the incident report, a page that works offline.

        Args:
            to: An `.html` file. An existing file is replaced only if it is one of our reports.
            include_payloads: Whether to show the payloads too.
            compared_with: The id of the run to compare with. The default is `last_good_run`.

        Raises:
            InputError: `to` cannot be written, or the ledger has no run `compared_with`.
        """
        if not isinstance(compared_with, str | None):
            raise InputError("`compared_with` takes the id of a run in this ledger")
        path = checked_output(self._ledger.inputs, to, ".html")
        others = self._first_related
        can_compare = compared_with is not None or self._good_run_id is not None
        diff = self.diff(compared_with) if can_compare else None
        notes = self._read_notes()
        page = report_html(
            self._run, self._headline, self._findings, notes, others, diff, include_payloads
        )
        with writing(path) as file:
            file.write(page.encode())

    def as_data(self) -> dict[str, Any]:
        """The run as `show --json` prints it. `timeline` is an iterator, since it can be long."""
        others = [pick(vars(each), *_RELATED_COLUMNS) for each in self._first_related]
        timeline = timeline_rows(self._run, self._findings, range(len(self.sequences)))
        return self._run.mask.row(self._run.summary) | {
            "findings": self._findings,
            "timeline": map(vars, timeline),
            "related": others,
            "good_run": self.last_good_run,
        }

    def as_text(self) -> str:
        """The timeline and the first related runs, as `show` prints them."""
        others = [pick(vars(each), *_RELATED_COLUMNS) for each in self._first_related]
        table = table_section("Related runs", others, self._first_related.total)
        return as_text([*timeline_lines(self._run, self._headline, self._findings), *table])

    def heading_html(self) -> str:
        """The run's verdict and its first findings and exceptions."""
        return render("run.html", run=self._run, headline=self._headline, findings=self._findings)

    def timeline_html(self, position: int | None = None) -> str:
        """The part of the timeline that holds this position, with that event highlighted."""
        offset = (position or 0) // _EVENTS_IN_HTML * _EVENTS_IN_HTML
        page = self.list_timeline(limit=_EVENTS_IN_HTML, offset=offset)
        return render("timeline.html", page=page, chosen=position)

    def __repr__(self) -> str:
        return as_text(timeline_lines(self._run, self._headline, self._findings))

    def _repr_html_(self) -> str:
        return self.heading_html() + self.timeline_html()

    @cached_property
    def _findings(self) -> list[Row]:
        found = self._run.findings
        if self.trusted:
            audit = self._audits.covering([self.id])
            query = f"from {audit.schema}.findings where run_id = ? order by sequence, rowid"
            found = found + self._ledger.database.rows(query, [self.id])
        return list(map(self._run.mask.row, found))

    @cached_property
    def _headline(self) -> str:
        """A run with no exception must not look clean if some controls could not be tested."""
        if not self.trusted:
            return self._run.headline
        untested = codes_by_run(f"{self._audits.covering([self.id]).schema}.untested")
        rows = self._ledger.database.rows(f"from ({untested}) where run_id = ?", [self.id])
        gaps = (f" These controls lack the evidence to test it: {row['codes']}." for row in rows)
        return self._run.headline + "".join(gaps)

    @cached_property
    def _good_run_id(self) -> str | None:
        return related.find_good_run(self._run, self._audits)

    @cached_property
    def _first_related(self) -> Page[RelatedRun]:
        """Use this before `_findings` and `_good_run_id`, so that one audit serves all three."""
        also = [self.id, *related.good_run_candidates(self._run, related.FIRST_CANDIDATES)]
        page = related.related_runs(self._run, self._audits, _RELATED_AUDITED, 0, also)
        return replace(page, rows=page.rows[:_RELATED_SHOWN])

    def _load_stages(self, stages: StageSource) -> Stages:
        """Every kind of replay starts here, so a broken run never loads the user's code."""
        run = self._run
        if run.verdict == "broken":
            code = next(each["code"] for each in run.findings if each["verdict"] == "broken")
            raise BrokenRunError(f"{run.masked_id} is broken ({code}), so it is not replayed")
        return Stages(stages)

    def _read_notes(self) -> list[Row]:
        notes = read_notes(self._ledger.inputs.notes_file)
        return [self._run.mask.row(note.model_dump()) for note in notes if note.run_id == self.id]
