"""Running revised gates over the recorded artifacts, to see which verdicts would change."""

import logging
from collections import Counter
from functools import cache
from typing import TYPE_CHECKING

from oag_forensics._util.text import counted
from oag_forensics.errors import InputError
from oag_forensics.investigate.payloads import read_payload
from oag_forensics.investigate.stages import Stages, StageSource
from oag_forensics.investigate.summary import ResultSummary, ShownResult, as_frame, pick
from oag_forensics.runtime.failures import Failure, error_type_in
from oag_forensics.store.database import Row
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_COLUMNS = (
    "change",
    "gate",
    "run_id",
    "sequence",
    "artifact_type",
    "was",
    "delivered",
    "reason",
    "artifact_digest",
)
_WORST_FIRST = ("crashed", "would_stop", "would_pass", "would_fail", "no_payload", "unchanged")
# The artifacts of the type that the user names. Without one: those that the gate has judged, the
# others of their types, and those of the types for which a policy requires the gate.
_ARTIFACTS = """
with seen as (
    select run_id, artifact_digest, any_value(artifact_type) as artifact_type,
           max(sequence) as sequence,
           arg_max(split_part(type, '.', 2), sequence) filter (gate = $gate) as was,
           arg_max_null(reason, sequence) filter (gate = $gate) as recorded_reason,
           bool_or(type = 'artifact.delivered') as delivered
    from events semi join (from trusted_runs where replay_of is null) using (run_id)
    where type in ('validation.passed', 'validation.failed', 'artifact.delivered') group by all
)
from seen
where if($type::text is not null, artifact_type = $type, was is not null or artifact_type in (
    select artifact_type from seen where was is not null
    union select artifact_type from policy_artifacts where list_contains(gates, $gate)
))
order by run_id, sequence
"""


class Backtest(ShownResult):
    """What revised gates say about the recorded artifacts. Made by `Case.backtest`."""

    def __init__(
        self, ledger: VerifiedLedger, gates: StageSource, artifact_type: str | None
    ) -> None:
        stages, mask = Stages.load(gates), ledger.tables.mask

        @cache
        def run_gate(gate: str, digest: str | None) -> tuple[str | None, Failure | None]:
            """The reason why the payload cannot be read, and the gate's failure, if any."""
            payload = read_payload(ledger.payloads, digest)
            if payload.data is None:
                return payload.problem, None
            return None, stages.gates[gate].failure(payload.data)

        self._rows: list[Row] = []
        for gate in stages.gates:
            parameters = {"gate": gate, "type": artifact_type}
            for artifact in ledger.tables.trusted.rows(_ARTIFACTS, parameters):
                problem, failure = run_gate(gate, artifact["artifact_digest"])
                change = "no_payload" if problem else _change(artifact, failure)
                row = artifact | {"gate": gate, "reason": str(failure) if failure else problem}
                self._rows.append({"change": change} | mask.row(pick(row, *_COLUMNS[1:])))
        if not self._rows:
            raise InputError(
                "these gates have judged no recorded artifact; for a new gate, name the artifact"
                " type with `artifact_type`"
            )
        self._rows.sort(key=lambda row: _WORST_FIRST.index(row["change"]))
        logger.debug("Back-tested %d gates in %d checks", len(stages.gates), len(self._rows))

    @property
    def artifacts(self) -> "pd.DataFrame":
        """One row for each gate and artifact. `change` says how the verdict would change."""
        return as_frame(self._rows, _COLUMNS)

    @property
    def would_stop(self) -> "pd.DataFrame":
        """The artifacts that were delivered, and that a gate now refuses."""
        return self.artifacts.query("change == 'would_stop'")

    @property
    def would_pass(self) -> "pd.DataFrame":
        """The artifacts that a gate refused, and now passes."""
        return self.artifacts.query("change == 'would_pass'")

    def _summary(self) -> ResultSummary:
        counts = Counter(row["change"] for row in self._rows)
        sentence = (
            f"In {counted(len(self._rows), 'check')}, the gates would have stopped"
            f" {counted(counts['would_stop'], 'delivery', 'deliveries')}, and would now pass"
            f" {counted(counts['would_pass'], 'refused artifact')}."
        )
        if counts["no_payload"]:
            sentence += f" {counted(counts['no_payload'], 'check')} had no payload to test."
        if counts["crashed"]:
            sentence += f" A gate crashed in {counted(counts['crashed'], 'check')}."
        changes = [
            pick(row, "change", "gate", "run_id", "sequence", "reason")
            for row in self._rows
            if row["change"] != "unchanged"
        ]
        return ResultSummary("back-test", sentence, {"Changes": changes})


def _change(artifact: Row, failure: Failure | None) -> str:
    if failure is None:
        return "would_pass" if artifact["was"] == "failed" else "unchanged"
    if failure.crash not in (None, error_type_in(artifact["recorded_reason"])):
        return "crashed"
    if artifact["delivered"]:
        return "would_stop"
    return "unchanged" if artifact["was"] == "failed" else "would_fail"
