"""What an investigation's questions return. Each shows itself in a terminal and in a notebook."""

import getpass
from typing import TYPE_CHECKING

import pandas as pd

from oag_forensics._util.files import StrPath
from oag_forensics.investigate import comparisons
from oag_forensics.investigate.backtest import COLUMNS
from oag_forensics.investigate.comparisons import Sheet
from oag_forensics.investigate.differences import RunDiff
from oag_forensics.investigate.recording import record_replay
from oag_forensics.investigate.replay import ReplayResults
from oag_forensics.investigate.workflows import WorkflowReplay
from oag_forensics.ledger.inputs import Inputs
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.writer import Writer, file_for
from oag_forensics.store.database import Row

if TYPE_CHECKING:  # it imports jsonschema, which is slow to load
    from oag_forensics.investigate.contracts.review import ReviewResults


class _Shown:
    _sheet: Sheet

    def __repr__(self) -> str:
        return self._sheet.text()

    def _repr_html_(self) -> str:
        return self._sheet.html()


class Diff(_Shown):
    def __init__(self, diff: RunDiff) -> None:
        self._sheet = comparisons.diff_sheet(diff)
        self.first_divergence = diff.first_divergence
        self.versions = pd.DataFrame(diff.versions, columns=["field", "this", "other"])
        self.payloads = pd.DataFrame(diff.payloads)


class Replay(_Shown):
    """`conclusion` is `same`, `diverged`, or `unproven` if too little could be run."""

    def __init__(self, results: ReplayResults, inputs: Inputs) -> None:
        self._results, self._inputs = results, inputs
        self._sheet = comparisons.replay_sheet(results)
        self.conclusion = results.conclusion
        self.stages = pd.DataFrame(comparisons.stage_rows(results))

    def record(
        self,
        ledger: StrPath,
        key: SigningKey | StrPath,
        *,
        keys: StrPath | None = None,
        actor: str | None = None,
    ) -> str:
        """Write it as a new signed run, in another ledger than the one read. Returns its id."""
        with Writer(self._inputs.output_path(file_for(ledger)), key, keys=keys) as writer:
            return record_replay(self._results, writer, actor or getpass.getuser())


class ReplayedWorkflow(_Shown):
    def __init__(self, result: WorkflowReplay) -> None:
        self._sheet = comparisons.workflow_sheet(result)
        self.conclusion, self.detail = result.conclusion, result.detail
        self.sequence, self.differences = result.sequence, result.differences


class Backtest(_Shown):
    """`artifacts` has every check; `would_stop` and `would_pass` are the two that matter."""

    def __init__(self, rows: list[Row]) -> None:
        self._sheet = comparisons.backtest_sheet(rows)
        self.artifacts = pd.DataFrame(rows, columns=list(COLUMNS))
        self.would_stop = self.artifacts[self.artifacts["change"] == "would_stop"]
        self.would_pass = self.artifacts[self.artifacts["change"] == "would_pass"]


class Review(_Shown):
    def __init__(self, review: "ReviewResults") -> None:
        from oag_forensics.investigate.contracts.rules import Defect

        self._sheet = comparisons.review_sheet(review)
        self.defects = pd.DataFrame(review.defects, columns=list(Defect._fields))
        self.refused = pd.DataFrame(
            review.refused, columns=["run_id", "sequence", "provider", "reason"]
        )
