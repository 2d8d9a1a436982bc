"""Running revised gates over the recorded artifacts, to see which verdicts would change."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import cache

from oag_forensics._util.text import counted
from oag_forensics.errors import InputError
from oag_forensics.investigate.payloads import read_payload
from oag_forensics.investigate.stages import Stages, StageSource
from oag_forensics.investigate.summary import ResultSummary, ShownResult, as_frame, pick
from oag_forensics.runtime.failures import Failure, error_type_in
from oag_forensics.runtime.stages import Gate
from oag_forensics.store.database import Row
from oag_forensics.verify.verified import VerifiedLedger

logger = logging.getLogger(__name__)

_COLUMNS = ("gate", "run_id", "sequence", "artifact_type", "was", "delivered", "reason")
_WORST_FIRST = ("crashed", "would_stop", "would_pass", "would_fail", "no_payload", "unchanged")
# The artifacts of the type that the user names. If none is named: the artifacts of each type that
# the gate has judged, or for which a policy requires the gate.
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
    """What revised gates say about the recorded artifacts. Made by `Case.backtest`.

    Attributes:
        artifacts: One row for each gate and artifact. `change` says how the verdict would change.
        would_stop: The rows of the artifacts that were delivered, and that a gate now refuses.
        would_pass: The rows of the artifacts that a gate refused, and now passes.
    """

    def __init__(
        self, ledger: VerifiedLedger, gates: StageSource, artifact_type: str | None
    ) -> None:
        rows = [
            row
            for gate in Stages(gates).gates.values()
            for row in _test_gate(ledger, gate, artifact_type)
        ]
        if not rows:
            raise InputError(
                "no recorded artifact has a verdict from these gates; for a new gate, name the"
                " artifacts to test with `artifact_type`"
            )
        self._rows = sorted(rows, key=lambda row: _WORST_FIRST.index(row["change"]))
        self.artifacts = as_frame(self._rows, rows[0].keys())
        self.would_stop = self.artifacts[self.artifacts["change"] == "would_stop"]
        self.would_pass = self.artifacts[self.artifacts["change"] == "would_pass"]
        logger.debug("The back-test made %d checks", len(rows))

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


def _test_gate(ledger: VerifiedLedger, gate: Gate, artifact_type: str | None) -> Iterator[Row]:
    @cache
    def run_gate(digest: str | None) -> tuple[str | None, Failure | None]:
        """Why the payload cannot be read, or else how the gate fails on it, if it does."""
        payload = read_payload(ledger.payloads, digest)
        return payload.problem, None if payload.data is None else gate.failure(payload.data)

    for found in ledger.tables.trusted.rows(_ARTIFACTS, {"gate": gate.name, "type": artifact_type}):
        problem, failure = run_gate(found["artifact_digest"])
        row = found | {"gate": gate.name, "reason": str(failure) if failure else problem}
        change = "no_payload" if problem else _change(found, failure)
        yield {"change": change} | ledger.tables.mask.row(pick(row, *_COLUMNS, "artifact_digest"))


def _change(artifact: Row, failure: Failure | None) -> str:
    if failure is None:
        return "would_pass" if artifact["was"] == "failed" else "unchanged"
    if failure.crash not in (None, error_type_in(artifact["recorded_reason"])):
        return "crashed"
    if artifact["delivered"]:
        return "would_stop"
    return "unchanged" if artifact["was"] == "failed" else "would_fail"
