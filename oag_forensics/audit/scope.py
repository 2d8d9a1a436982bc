"""Which runs, and which of their events, an audit covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from oag_forensics.store.database import literal, script
from oag_forensics.store.filters import Period
from oag_forensics.store.names import known_names
from oag_forensics.store.tables import Tables

# A run whose workflow or dates cannot be read may belong to the scope, so it is not dropped.
_CANDIDATE_RUNS = """
create table {runs} as
select run_id, trusted from runs
where (len($workflows::text[]) = 0 or list_contains($workflows::text[], workflow)
       or workflow is null or not trusted)
  and (len($runs::text[]) = 0 or list_contains($runs::text[], run_id))
"""
_OTHER_RUNS = "(select run_id from runs except select run_id from {runs} where trusted)"


@dataclass(frozen=True)
class AuditScope:
    """SQL that lists the events and the runs that are out of scope, or None if there are none.

    Listing what is out, and not what is in, keeps a row in scope if it names no known run or event.
    """

    events_outside: str | None
    runs_outside: str | None

    def condition(self, *sequence_columns: str) -> str:
        """SQL that is true if the row `item` has its run, and one of these events, in scope."""
        tests = []
        if self.events_outside:
            inside = (
                f"not exists (select 1 from {self.events_outside} event"
                f" where event.run_id = item.run_id and event.sequence = item.{column})"
                for column in sequence_columns
            )
            tests.append(f"({' or '.join(inside)})")
        if self.runs_outside:
            tests.append(
                f"not exists (select 1 from {self.runs_outside} other"
                " where other.run_id = item.run_id)"
            )
        return " and ".join(tests) or "true"


def create_scope(
    tables: Tables, schema: str, period: Period, workflows: Sequence[str], chosen: Sequence[str]
) -> AuditScope:
    """Create the schema's `runs` and `integrity` tables, and the view `disclosed_runs`.

    The view lists the runs that an exception's message may name. An audit of chosen runs may be
    handed to someone who must not learn of the others.
    """
    database = tables.database
    runs = f"{schema}.runs"
    names = {
        "workflows": known_names(tables, workflows, "workflow", "workflow", "runs"),
        "runs": known_names(tables, chosen, "run", "run_id", "runs"),
    }
    database.run(_CANDIDATE_RUNS.format(runs=runs), names)
    disclosed = runs if chosen else "runs"
    database.run(f"create or replace view disclosed_runs as select run_id from {disclosed}")
    narrowing = script(__package__, "scope").format(
        results=schema,
        start=literal(period.start or "-infinity"),
        end=literal(period.end or "infinity"),
        has_period=bool(period),
        runs_are_chosen=bool(chosen),
    )
    database.run(narrowing)
    others = _OTHER_RUNS.format(runs=runs)
    has_others = database.value(f"select exists {others}")
    return AuditScope(f"{schema}.outside" if period else None, others if has_others else None)
