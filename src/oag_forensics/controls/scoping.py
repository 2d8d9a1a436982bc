"""Which runs, and which of their events, an audit covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from oag_forensics.database import Database, literal
from oag_forensics.tables.scope import Period, known_names

# A run whose workflow or dates cannot be read may belong to the scope, so it is not dropped.
_RUNS = """
create table {runs} as
select run_id, trusted from runs
where (len($workflows::text[]) = 0 or list_contains($workflows::text[], workflow)
       or workflow is null or not trusted)
  and (len($runs::text[]) = 0 or list_contains($runs::text[], run_id))
"""
# An event with no timestamp may be inside the period, and so may one that claims to be older than
# its run.
_OUTSIDE = """
create table {outside} as
select run_id, sequence from events join (select run_id, started_at from runs) using (run_id)
where timestamp >= {end} or (timestamp < {start} and started_at < {start})
"""
_DROP_RUNS_OUTSIDE = """
delete from {runs} where trusted and run_id in (
    select run_id from {outside} join runs using (run_id) group by run_id, events
    having count(*) = events
)
"""
_OTHER_RUNS = "(select run_id from runs except select run_id from {runs} where trusted)"


@dataclass(frozen=True)
class Scope:
    """What is outside, so that a row which names no run or event is never dropped."""

    events_outside: str | None
    runs_outside: str | None

    def holds(self, *sequences: str) -> str:
        """The SQL test of a row `item`: its run is in scope, and so is one of these events."""
        tests = []
        if self.events_outside:
            inside = (
                f"not exists (select 1 from {self.events_outside} event"
                f" where event.run_id = item.run_id and event.sequence = item.{column})"
                for column in sequences
            )
            tests.append(f"({' or '.join(inside)})")
        if self.runs_outside:
            tests.append(
                f"not exists (select 1 from {self.runs_outside} other"
                " where other.run_id = item.run_id)"
            )
        return " and ".join(tests) or "true"


def choose_scope(
    database: Database, schema: str, period: Period, workflows: Sequence[str], chosen: Sequence[str]
) -> Scope:
    """Fill the schema's `runs`, and `disclosed_runs`, which a finding may name."""
    runs, outside = f"{schema}.runs", f"{schema}.outside" if period else None
    names = {
        "workflows": known_names(database, workflows, "workflow", "workflow", "runs"),
        "runs": known_names(database, chosen, "run", "run_id", "runs"),
    }
    database.run(_RUNS.format(runs=runs), names)
    disclosed = runs if chosen else "runs"
    database.run(f"create or replace view disclosed_runs as select run_id from {disclosed}")
    if outside:
        start, end = literal(period.start or "-infinity"), literal(period.end or "infinity")
        database.run(_OUTSIDE.format(outside=outside, start=start, end=end))
        database.run(_DROP_RUNS_OUTSIDE.format(runs=runs, outside=outside))
    others = _OTHER_RUNS.format(runs=runs)
    return Scope(outside, others if database.value(f"select exists {others}") else None)
