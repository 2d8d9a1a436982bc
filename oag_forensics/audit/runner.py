"""Running one control over the runs and the period in scope."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import duckdb

from oag_forensics._util.text import counted
from oag_forensics.audit.outside_files import run_own_control
from oag_forensics.audit.rules import OWN, Control
from oag_forensics.audit.scoping import Scope
from oag_forensics.errors import InputError
from oag_forensics.store.database import Database, literal
from oag_forensics.store.sources import KINDS_OF_RECORD
from oag_forensics.verify.chunks import FileRead

Result = Literal["passed", "exceptions", "not applicable", "partly tested", "not tested"]
_REQUIRED = ("run_id", "sequence", "passed")
_DATED_BY = ("sequence", "closing_sequence")
_OPTIONAL = {
    "applies": "true",
    "assumes": "null::text",
    "doubtful": "false",
    "lacks": "null::text",
    "expected": "null::text",
    "happened": "null::text",
    "evidence": "[]::bigint[]",
    "file": "null::text",
    "line": "null::bigint",
}
_MOST_REASONS = 3
_UNPROVEN_REPLAY = "the run claims to be a replay, but the ledger has no matching original run"

# This is the one place where a control meets the declaration of what each source records.
_ROWS = """
select * replace (
    if(doubtful or is_unrecorded, null, passed) as passed,
    case when is_unrecorded then _source || ' do not record ' || assumes
         when doubtful then {doubt}
         else coalesce(lacks::text, 'the query gives no result') end as lacks
)
from (
    select item.*, _source, coalesce(not records(_source, assumes), false) as is_unrecorded
    from (select *{defaults} from rule) item
    left join (select run_id, source as _source from runs where source <> 'native') using (run_id)
    where {is_in_scope}
)
where applies is not false or is_unrecorded
"""
# An item is as bad as its worst row: 0 is an exception, 1 is untestable and 2 has passed.
_GRADE = "coalesce(passed::integer * 2, 1)"
_KEEP = """
create or replace table not_passed as
select run_id, sequence, passed, coalesce(found.file, event.file) as file,
       coalesce(found.line, event.line) as line, expected, happened, lacks,
       list_sort(list_distinct(list_append(evidence, sequence))) as evidence
from (from ({rows}) where passed is not true {worst_of_each_item}) found
left join (select run_id, sequence, file, line from events) event using (run_id, sequence)
order by run_id, sequence, file, line
"""
_WORST = f"""
qualify row_number() over (partition by run_id, item order by {_GRADE}, sequence, happened) = 1
"""
_EXCEPTIONS = """
insert into {schema}.findings by name
select $code as code, * exclude (passed, lacks),
       case when expected is null then coalesce(happened::text, 'Not met: ' || $objective)
            else concat('Expected ', expected, '; ' || happened, '.') end as message
from not_passed where not passed
"""
_UNTESTED = """
insert into {schema}.untested by name
select $code as code, run_id, sequence, file, line, expected, lacks
from not_passed where passed is null
"""
_REASONS = f"""
select lacks, count(*) as items from not_passed where passed is null
group by lacks order by items desc, lacks limit {_MOST_REASONS}
"""


@dataclass(frozen=True)
class ControlResult:
    """`reasons` has the commonest things that untestable items lack, each with its count."""

    control: Control
    tested: int = 0
    untestable: int = 0
    exceptions: int = 0
    reasons: Sequence[tuple[str, int]] = ()
    files: Sequence[FileRead] = ()  # those that a user's own control read
    not_run_because: str | None = None
    waiver: str | None = None

    @property
    def result(self) -> Result:
        if self.exceptions:
            return "exceptions"
        if self.gap:
            return "partly tested" if self.tested else "not tested"
        return "passed" if self.tested else "not applicable"

    @property
    def gap(self) -> str | None:
        """The evidence that is lacking, in words. None if nothing is."""
        if self.not_run_because:
            return self.not_run_because
        if self.control.family == OWN and not (self.tested or self.untestable):
            # A query that selects nothing cannot be told from one with a typing mistake.
            return "The query selects no row in scope. Check it for a misspelt name or value."
        unit = self.control.unit
        sentences = [f"For {counted(items, unit)}, {lacks}." for lacks, items in self.reasons]
        if rest := self.untestable - sum(items for _, items in self.reasons):
            sentences.append(f"For {counted(rest, f'more {unit}')}, something else is lacking.")
        return " ".join(sentences) or None


def run_control(database: Database, control: Control, scope: Scope, schema: str) -> ControlResult:
    """Count its items, and add those that did not pass to the schema's `findings` or `untested`."""
    try:
        query, files = control.sql, []
        if control.family == OWN:
            files = run_own_control(database, control.code, control.sql, "own_rows")
            query = "from own_rows"
        columns = _create_rule(database, control.code, query)
        if control.family == OWN and "assumes" in columns:
            _check_assumed_kinds(database, control.code)
        rows = _ROWS.format(
            defaults="".join(
                f", {sql} as {name}" for name, sql in _OPTIONAL.items() if name not in columns
            ),
            doubt=literal(
                "the control marks it as `doubtful`" if control.family == OWN else _UNPROVEN_REPLAY
            ),
            is_in_scope=scope.holds(*(name for name in _DATED_BY if name in columns)),
        )
        exceptions, untestable, passed = _count(database, rows, "item" in columns)
        reasons = []
        if exceptions or untestable:
            worst = _WORST if "item" in columns else ""
            database.run(_KEEP.format(rows=rows, worst_of_each_item=worst))
            named = {"code": control.code}
            database.run(
                _EXCEPTIONS.format(schema=schema), named | {"objective": control.objective}
            )
            database.run(_UNTESTED.format(schema=schema), named)
            reasons = [(row["lacks"], row["items"]) for row in database.rows(_REASONS)]
    except duckdb.Error as error:
        raise InputError(f"the control {control.code}: {str(error).splitlines()[0]}") from None
    return ControlResult(control, exceptions + passed, untestable, exceptions, reasons, files)


def _create_rule(database: Database, code: str, query: str) -> list[str]:
    """Make the view `rule` of the control's query, and return the names of its columns."""
    with database.exclusive() as connection:
        connection.execute(f"create or replace view rule as\n{query}")
        rule = connection.view("rule")
        columns = dict(zip(map(str.lower, rule.columns), map(str, rule.types), strict=True))
    if lacking := [name for name in _REQUIRED if name not in columns]:
        raise InputError(f"the control {code} returns no column {lacking[0]}")
    if columns["passed"] != "BOOLEAN":
        raise InputError(f"the control {code}: `passed` must be true, false or null")
    return list(columns)


def _check_assumed_kinds(database: Database, code: str) -> None:
    for row in database.rows("select distinct assumes::text as kind from rule"):
        if row["kind"] not in (None, *KINDS_OF_RECORD):
            raise InputError(
                f"the control {code} assumes {row['kind']!r}, which is no kind of record;"
                f" the kinds are {', '.join(KINDS_OF_RECORD)}"
            )


def _count(database: Database, rows: str, has_items: bool) -> list[int]:
    """The number of items of each grade."""
    items = f"select min({_GRADE}) as grade from ({rows}) group by run_id, item"
    if not has_items:
        items = f"select {_GRADE} as grade from ({rows})"
    counts = database.rows(f"select grade, count(*) as items from ({items}) group by grade")
    by_grade = {row["grade"]: row["items"] for row in counts}
    return [by_grade.get(grade, 0) for grade in range(3)]
