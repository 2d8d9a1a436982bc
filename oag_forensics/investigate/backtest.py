"""A revised gate over every recorded artifact that it concerns."""

from functools import cache

from oag_forensics.errors import InputError
from oag_forensics.investigate.record import payload_of
from oag_forensics.investigate.stages import Stages
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.runtime.failures import Failure, error_type_in
from oag_forensics.store.database import Row
from oag_forensics.store.tables import Tables

COLUMNS = (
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
_ORDER = ("crashed", "would_stop", "would_pass", "would_fail", "no_payload", "unchanged")
# A gate concerns what it has judged, the types that a policy gives it, and any that the user names.
_ARTIFACTS = """
with seen as (
    select run_id, artifact_digest, any_value(artifact_type) as artifact_type,
           max(sequence) as sequence, arg_max(type[12:], sequence) filter (gate = $gate) as was,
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


def backtest(
    tables: Tables, store: PayloadStore | None, stages: Stages, artifact_type: str | None
) -> list[Row]:
    @cache
    def judge(gate: str, digest: str | None) -> tuple[str | None, Failure | None]:
        """Why there is no payload, or else the gate's verdict on it."""
        payload = payload_of(store, digest)
        if payload.data is None:
            return payload.problem, None
        return None, stages.gates[gate].failure(payload.data)

    rows = []
    for gate in stages.gates:
        for artifact in tables.trusted.rows(_ARTIFACTS, {"gate": gate, "type": artifact_type}):
            problem, failure = judge(gate, artifact["artifact_digest"])
            change = "no_payload" if problem else _change(artifact, failure)
            reason = str(failure) if failure else problem
            row = artifact | {"gate": gate, "change": change, "reason": reason}
            rows.append({name: row[name] for name in COLUMNS})
    if not rows:
        raise InputError(
            "no recorded artifact concerns these gates; for a new gate, name the artifact type"
        )
    return sorted(rows, key=lambda row: _ORDER.index(row["change"]))


def _change(artifact: Row, failure: Failure | None) -> str:
    if failure is None:
        return "would_pass" if artifact["was"] == "failed" else "unchanged"
    if failure.crash not in (None, error_type_in(artifact["recorded_reason"])):
        return "crashed"
    if artifact["delivered"]:
        return "would_stop"
    return "unchanged" if artifact["was"] == "failed" else "would_fail"
