"""Running one control over the runs and the period in scope."""

from dataclasses import dataclass
from typing import Literal

import duckdb

from oag_forensics.controls.rules import Control
from oag_forensics.controls.scoping import Scope
from oag_forensics.database import Database
from oag_forensics.errors import InputError

Result = Literal["passed", "exceptions", "partly tested", "not tested"]
_REQUIRED = ("run_id", "sequence", "passed")
_DATED_BY = ("sequence", "closing_sequence")
_OPTIONAL = {
    "doubtful": "false",
    "expected": "null::text",
    "happened": "null::text",
    "evidence": "[]::bigint[]",
    "file": "null::text",
    "line": "null::bigint",
}


@dataclass(frozen=True)
class Tested:
    control: Control
    tested: int
    untestable: int
    exceptions: int
    lacks_policy: bool = False

    @property
    def result(self) -> Result:
        if self.exceptions:
            return "exceptions"
        if not self.tested:
            return "not tested"
        return "partly tested" if self.untestable else "passed"

    @property
    def gap(self) -> str | None:
        """Why not all of the population was tested."""
        if self.lacks_policy:
            return "It needs a policy, and none was given."
        if self.untestable:
            return f"For {self.untestable:,} of its items, something that it needs is not recorded."
        return None if self.tested else "Nothing in scope is of this kind."


def run_control(database: Database, control: Control, scope: Scope, findings: str) -> Tested:
    """Count its items, and add its exceptions to the table `findings`."""
    try:
        with database.exclusive() as connection:
            connection.execute(f"create or replace view rule as\n{control.sql}")
            rule = connection.view("rule")
            columns = dict(zip(map(str.lower, rule.columns), map(str, rule.types), strict=True))
            if lacking := [name for name in _REQUIRED if name not in columns]:
                raise InputError(f"the control {control.code} returns no column {lacking[0]}")
            if columns["passed"] != "BOOLEAN":
                raise InputError(
                    f"the control {control.code}: `passed` must be true, false or null"
                )
        defaults = "".join(
            f", {sql} as {name}" for name, sql in _OPTIONAL.items() if name not in columns
        )
        is_in_scope = scope.holds(*(name for name in _DATED_BY if name in columns))
        rows = f"""
            select * replace (if(doubtful, null, passed) as passed)
            from (select *{defaults} from rule) item where {is_in_scope}
        """
        tested = _count(database, control, rows, "item" in columns)
        if tested.exceptions:
            _store_exceptions(database, control, rows, "item" in columns, findings)
    except duckdb.Error as error:
        raise InputError(f"the control {control.code}: {str(error).splitlines()[0]}") from None
    return tested


def _count(database: Database, control: Control, rows: str, has_items: bool) -> Tested:
    # An item is as bad as its worst row: 0 an exception, 1 untestable, 2 passed.
    grade = "coalesce(passed::integer * 2, 1)"
    items = f"select min({grade}) as grade from ({rows}) group by run_id, item"
    if not has_items:
        items = f"select {grade} as grade from ({rows})"
    counts = database.rows(f"select grade, count(*) as items from ({items}) group by grade")
    of = dict.fromkeys(range(3), 0) | {row["grade"]: row["items"] for row in counts}
    return Tested(control, tested=of[0] + of[2], untestable=of[1], exceptions=of[0])


def _store_exceptions(
    database: Database, control: Control, rows: str, has_items: bool, findings: str
) -> None:
    first = "qualify row_number() over (partition by run_id, item order by sequence, happened) = 1"
    database.run(
        f"""
        insert into {findings} by name
        select $code as code, run_id, sequence, coalesce(found.file, event.file) as file,
               coalesce(found.line, event.line) as line, expected, happened,
               case when expected is null then coalesce(happened::text, 'Not met: ' || $objective)
                    else concat('Expected ', expected, '; ' || happened, '.') end as message,
               list_sort(list_distinct(list_append(evidence, sequence))) as evidence
        from (from ({rows}) where not passed {first if has_items else ""}) found
        left join (select run_id, sequence, file, line from events) event using (run_id, sequence)
        order by run_id, sequence, line
        """,
        {"code": control.code, "objective": control.objective},
    )
