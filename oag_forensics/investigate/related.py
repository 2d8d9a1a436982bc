"""Finding the runs that have something in common with a run, and a good run to compare it with."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from oag_forensics.investigate.loaded_run import LoadedRun
from oag_forensics.investigate.run_audits import NOT_TESTED, RunAudits
from oag_forensics.investigate.summary import pick
from oag_forensics.store.pages import Page

# A shared key or operation is listed first, because even unrelated runs share inputs and failures.
RELATED_RUNS = """
with own as materialized (
    select idempotency_key, operation_id, input_digest from events where run_id = $1
),
shared as (
    select run_id, 'idempotency key' as related_by, idempotency_key as value from events
    semi join own using (idempotency_key)
    union select run_id, 'operation id', operation_id from events semi join own using (operation_id)
    union select run_id, 'input digest', input_digest from events semi join own using (input_digest)
    union select run_id, 'incident signature', signature from failures
    semi join (from failures where run_id = $1) using (signature)
)
select run_id, related_by, value, workflow, tenant, started_at, outcome, verdict,
       trusted, count(*) over () as total
from shared join runs using (run_id) where run_id <> $1 and value <> ''
order by related_by = 'input digest', related_by = 'incident signature', verdict = 'intact',
         started_at, run_id, related_by, value
"""
_WEAKNESS = {"incident signature": 1, "input digest": 2}
# Completed, intact runs of the same workflow and tenant. Runs that recovered from the same failure
# come first, then earlier runs, then the nearest in time.
_GOOD_RUN_CANDIDATES = """
with same_failure as (
    select run_id from failures semi join (from failures where run_id = $run_id) using (signature)
)
select run_id from runs
where workflow is not distinct from $workflow and outcome = 'completed' and verdict = 'intact'
  and tenant is not distinct from $tenant and replay_of is null and run_id <> $run_id
order by run_id in (from same_failure) desc, started_at < $started_at desc nulls last,
         abs(epoch(started_at) - epoch($started_at::timestamptz)), run_id
limit $limit
"""
FIRST_CANDIDATES = 100


@dataclass(frozen=True)
class RelatedRun:
    """A run that shares `value` with another run. `related_by` says what that value is.

    `exceptions` holds the codes of the run's exceptions. It is None if there are none, and
    `"not tested"` if the run is not trusted.
    """

    run_id: str
    related_by: str
    value: str
    workflow: str | None
    tenant: str | None
    started_at: datetime | None
    outcome: str
    verdict: str
    exceptions: str | None


def related_runs(
    run: LoadedRun, audits: RunAudits, limit: int | None, offset: int, also: Collection[str] = ()
) -> Page[RelatedRun]:
    """One page of related runs with their exceptions. The same audit covers the runs in `also`."""
    database = run.tables.failures
    rows = database.rows(f"{RELATED_RUNS} limit $2 offset $3", [run.id, limit, offset])
    codes = audits.exception_codes({*also, *(row["run_id"] for row in rows)})
    related, total = [], 0
    for row in rows:
        total, is_trusted = row.pop("total"), row.pop("trusted")
        exceptions = codes.get(row["run_id"]) if is_trusted else NOT_TESTED
        related.append(RelatedRun(**run.mask.row(row), exceptions=exceptions))
    if not rows and (offset or limit == 0):
        total = database.value(f"select count(*) from ({RELATED_RUNS})", [run.id])
    related.sort(
        key=lambda r: (_WEAKNESS.get(r.related_by, 0), r.verdict == "intact", not r.exceptions)
    )
    return Page(RelatedRun, related, total, offset)


def good_run_candidates(run: LoadedRun, limit: int | None) -> list[str]:
    parameters = pick(run.summary, "run_id", "workflow", "tenant", "started_at") | {"limit": limit}
    return [row["run_id"] for row in run.tables.failures.rows(_GOOD_RUN_CANDIDATES, parameters)]


def find_good_run(run: LoadedRun, audits: RunAudits) -> str | None:
    """The best candidate that has no exception. Usually only the first few need an audit."""
    for limit in (FIRST_CANDIDATES, None):
        candidates = good_run_candidates(run, limit)
        codes = audits.exception_codes(candidates)
        good = next((each for each in candidates if each not in codes), None)
        if good is not None or len(candidates) < FIRST_CANDIDATES:
            return good
    return None
