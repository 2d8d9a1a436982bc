"""Testing the controls on a few runs, without building any table for the whole ledger."""

from collections.abc import Collection

from oag_forensics.audit.controls import FAMILIES, built_in_controls
from oag_forensics.audit.runner import create_base_tables, create_result_tables, run_control
from oag_forensics.audit.scope import AuditScope
from oag_forensics.store.tables import Tables

# This must list every way in which a control reads one run to judge another. `duplicate_effect`
# reads the runs that share an idempotency key, and `served` reads the original of each replay.
# Only reconciliation compares operation ids across runs, and a partial audit does not reconcile.
_RUNS_READ = """
with chosen as (select unnest(?::text[]) as run_id),
used_keys as (
    select idempotency_key from events semi join chosen using (run_id) where idempotency_key <> ''
),
sharing as (from chosen union select run_id from events semi join used_keys using (idempotency_key))
select run_id, events from runs
where run_id in (select unnest([run_id, replay_of]) from runs semi join sharing using (run_id))
"""


def runs_read_by_controls(tables: Tables, run_ids: Collection[str]) -> dict[str, int]:
    """These runs and the others that are needed to test them, each with its number of events."""
    return {row["run_id"]: row["events"] for row in tables.events.rows(_RUNS_READ, [list(run_ids)])}


class PartialAudit:
    """Runs the built-in controls on a copy of the runs that `runs_read_by_controls` names.

    Attributes:
        schema: Holds `findings` and `untested`. Their rows are those of a whole audit, but only
            for the runs that were given to `runs_read_by_controls`.
    """

    def __init__(self, tables: Tables, runs_read: Collection[str]) -> None:
        _ = tables.mask  # builds `credentials`, which is shared with the whole ledger
        self.schema = tables.schema_for(self, "partial")
        copy = tables.copy_runs(runs_read, self.schema)
        create_base_tables(copy)
        create_result_tables(copy.database, self.schema)
        copy.database.run("create view disclosed_runs as select run_id from runs")
        scope = AuditScope(None, "(select run_id from runs where not trusted)")
        for control in built_in_controls(*FAMILIES):
            run_control(copy, control, scope, self.schema)
