"""Running one control over the scope, and turning its rows into counts and exceptions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import duckdb

from oag_forensics._util.text import counted
from oag_forensics.audit.controls import Control
from oag_forensics.audit.own_controls import run_own_control
from oag_forensics.audit.scope import AuditScope
from oag_forensics.errors import InputError
from oag_forensics.store.database import Database, literal
from oag_forensics.store.sources import KINDS_OF_RECORD
from oag_forensics.verify.chunks import FileRead

_REQUIRED_COLUMNS = ("run_id", "sequence", "passed")
_EVENT_COLUMNS = ("sequence", "closing_sequence")
_COLUMN_DEFAULTS = {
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
_MAX_REASONS = 3
_UNPROVEN_REPLAY = "the run claims to be a replay, but the ledger has no matching original run"

_RESULT_TABLES = """
create table {schema}.findings (code text, run_id text, sequence bigint, file text, line bigint,
                                message text, expected text, happened text, evidence bigint[]);
create table {schema}.untested (code text, run_id text, sequence bigint, file text, line bigint,
                                expected text, lacks text);
"""
# The control's rows that are in scope. A row becomes untestable if it is `doubtful`, or if it
# `assumes` a kind of event that the source of its run, such as a trace, does not record.
_ROWS_IN_SCOPE = """
select * replace (
    if(doubtful or is_unrecorded, null, passed) as passed,
    case when is_unrecorded then _source || ' do not record ' || assumes
         when doubtful then {doubt}
         else coalesce(lacks::text, 'the control gives null for `passed`') end as lacks
)
from (
    select item.*, _source, coalesce(not records(_source, assumes), false) as is_unrecorded
    from (select *{defaults} from control_rows) item
    left join (select run_id, source as _source from runs where source <> 'native') using (run_id)
    where {is_in_scope}
)
where applies is not false or is_unrecorded
"""
# An item is as bad as its worst row: 0 is an exception, 1 is untestable and 2 has passed.
_GRADE = "coalesce(passed::integer * 2, 1)"
_CREATE_NOT_PASSED = """
create or replace table not_passed as
select run_id, sequence, passed, coalesce(found.file, event.file) as file,
       coalesce(found.line, event.line) as line, expected, happened, lacks,
       list_sort(list_distinct(list_append(evidence, sequence))) as evidence
from (from ({rows}) where passed is not true {worst_of_each_item}) found
left join (select run_id, sequence, file, line from events) event using (run_id, sequence)
order by run_id, sequence, file, line
"""
_WORST_ROW_OF_ITEM = f"""
qualify row_number() over (partition by run_id, item order by {_GRADE}, sequence, happened) = 1
"""
_ADD_EXCEPTIONS = """
insert into {schema}.findings by name
select $code as code, * exclude (passed, lacks),
       case when expected is null then coalesce(happened::text, 'Not met: ' || $objective)
            else concat('Expected ', expected, '; ' || happened, '.') end as message
from not_passed where not passed
"""
_ADD_UNTESTED = """
insert into {schema}.untested by name
select $code as code, run_id, sequence, file, line, expected, lacks
from not_passed where passed is null
"""
_COMMON_REASONS = f"""
select lacks, count(*) as items from not_passed where passed is null
group by lacks order by items desc, lacks limit {_MAX_REASONS}
"""


@dataclass(frozen=True)
class ControlResult:
    """How many of a control's items were tested, could not be tested, and failed."""

    control: Control
    tested: int = 0
    untestable: int = 0
    exceptions: int = 0
    reasons: Sequence[tuple[str, int]] = ()  # what untestable items most often lack, with counts
    files: Sequence[FileRead] = ()  # those that a user's own control read
    not_run_because: str | None = None
    waiver: str | None = None

    @property
    def result(
        self,
    ) -> Literal["passed", "exceptions", "not applicable", "partly tested", "not tested"]:
        if self.exceptions:
            return "exceptions"
        if self.gap:
            return "partly tested" if self.tested else "not tested"
        return "passed" if self.tested else "not applicable"

    @property
    def gap(self) -> str | None:
        """Sentences that say what evidence is lacking, or None if every item could be tested."""
        if self.not_run_because:
            return self.not_run_because
        if self.control.is_own and not (self.tested or self.untestable):
            # A query that selects nothing looks just like one with a typing mistake.
            return "The query selects no row in scope. Check it for a misspelt name or value."
        unit = self.control.unit
        sentences = [f"For {counted(items, unit)}, {lacks}." for lacks, items in self.reasons]
        if rest := self.untestable - sum(items for _, items in self.reasons):
            sentences.append(f"For {counted(rest, f'more {unit}')}, other evidence is lacking.")
        return " ".join(sentences) or None


def create_result_tables(database: Database, schema: str) -> None:
    database.run(_RESULT_TABLES.format(schema=schema))


def run_control(
    database: Database, control: Control, scope: AuditScope, schema: str
) -> ControlResult:
    """Count the control's items. Add those that did not pass to `findings` or `untested`."""
    try:
        query, files = control.sql, []
        if control.is_own:
            files = run_own_control(database, control.code, control.sql, "own_rows")
            query = "from own_rows"
        columns = _create_view(database, control.code, query)
        if control.is_own and "assumes" in columns:
            _check_assumed_kinds(database, control.code)
        rows = _ROWS_IN_SCOPE.format(
            defaults="".join(
                f", {sql} as {name}"
                for name, sql in _COLUMN_DEFAULTS.items()
                if name not in columns
            ),
            doubt=literal(
                "the control marks it as `doubtful`" if control.is_own else _UNPROVEN_REPLAY
            ),
            is_in_scope=scope.condition(*(name for name in _EVENT_COLUMNS if name in columns)),
        )
        exceptions, untestable, passed = _count_by_grade(database, rows, "item" in columns)
        reasons = []
        if exceptions or untestable:
            worst = _WORST_ROW_OF_ITEM if "item" in columns else ""
            database.run(_CREATE_NOT_PASSED.format(rows=rows, worst_of_each_item=worst))
            code = {"code": control.code}
            database.run(
                _ADD_EXCEPTIONS.format(schema=schema), code | {"objective": control.objective}
            )
            database.run(_ADD_UNTESTED.format(schema=schema), code)
            reasons = [(row["lacks"], row["items"]) for row in database.rows(_COMMON_REASONS)]
    except duckdb.Error as error:
        raise InputError(f"the control {control.code}: {str(error).splitlines()[0]}") from None
    return ControlResult(control, exceptions + passed, untestable, exceptions, reasons, files)


def _create_view(database: Database, code: str, query: str) -> list[str]:
    """Make the view `control_rows` from the control's query, and return its column names."""
    with database.exclusive() as connection:
        connection.execute(f"create or replace view control_rows as\n{query}")
        view = connection.view("control_rows")
        columns = dict(zip(map(str.lower, view.columns), map(str, view.types), strict=True))
    if missing := [name for name in _REQUIRED_COLUMNS if name not in columns]:
        raise InputError(f"the control {code} returns no column {missing[0]}; add one")
    if columns["passed"] != "BOOLEAN":
        raise InputError(f"the control {code}: `passed` must be true, false or null")
    return list(columns)


def _check_assumed_kinds(database: Database, code: str) -> None:
    for row in database.rows("select distinct assumes::text as kind from control_rows"):
        if row["kind"] not in (None, *KINDS_OF_RECORD):
            raise InputError(
                f"the control {code} assumes {row['kind']!r}, which is not a known kind;"
                f" use one of: {', '.join(KINDS_OF_RECORD)}"
            )


def _count_by_grade(database: Database, rows: str, has_items: bool) -> list[int]:
    """The numbers of items that are exceptions, are untestable, and passed."""
    items = f"select min({_GRADE}) as grade from ({rows}) group by run_id, item"
    if not has_items:
        items = f"select {_GRADE} as grade from ({rows})"
    counts = database.rows(f"select grade, count(*) as items from ({items}) group by grade")
    by_grade = {row["grade"]: row["items"] for row in counts}
    return [by_grade.get(grade, 0) for grade in range(3)]
