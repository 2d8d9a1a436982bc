"""The runs to look at beside one: those that share something with it, and a good one."""

from oag_forensics.investigate.record import RunRecord

RELATED = """
with own as materialized (
    select idempotency_key, operation_id, input_digest from events where run_id = $1
),
marks as (
    select run_id, 'idempotency key' as related_by, idempotency_key as value from events
    semi join own using (idempotency_key)
    union select run_id, 'operation id', operation_id from events semi join own using (operation_id)
    union select run_id, 'input digest', input_digest from events semi join own using (input_digest)
    union select run_id, 'incident signature', signature from failures
    semi join (from failures where run_id = $1) using (signature)
)
select run_id, related_by, value, workflow, tenant, started_at, outcome, verdict
from marks join runs using (run_id) where run_id <> $1 and value <> ''
order by related_by = 'input digest', related_by = 'incident signature', started_at, run_id, value
"""
# The tenant's nearest earlier run with no finding; best of all, one that met the same failure.
_LAST_GOOD_RUN = """
with alike as (
    select run_id from failures semi join (from failures where run_id = $run) using (signature)
)
select run_id from runs anti join {} using (run_id)
where workflow is not distinct from $workflow and outcome = 'completed' and verdict = 'intact'
  and tenant is not distinct from $tenant and replay_of is null and run_id <> $run
order by run_id in (from alike) desc, started_at < $started desc nulls last,
         abs(epoch(started_at) - epoch($started::timestamptz))
limit 1
"""


def related_worst_first(exceptions: str, most: int) -> str:
    """The query for the first related runs, with their exceptions. `_total` counts them all."""
    return f"""
        select related.* exclude (workflow), exceptions, count(*) over () as _total
        from ({RELATED}) related left join (
            select run_id, string_agg(distinct code, ', ' order by code) as exceptions
            from {exceptions} group by all
        ) using (run_id)
        order by related_by = 'input digest', related_by = 'incident signature',
                 verdict = 'intact', exceptions is null, started_at, run_id
        limit {most}
    """


def last_good_run(run: RunRecord, exceptions: str) -> str | None:
    """`exceptions` is the table of the controls' exceptions."""
    like = {
        "workflow": run.summary["workflow"],
        "tenant": run.summary["tenant"],
        "run": run.id,
        "started": run.summary["started_at"],
    }
    rows = run.tables.failures.rows(_LAST_GOOD_RUN.format(exceptions), like)
    return rows[0]["run_id"] if rows else None
