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
from oag_forensics.ledger.event_types import misspelling_of
from oag_forensics.ledger.events import MODELS
from oag_forensics.store.database import Database, literal, script
from oag_forensics.store.sources import KINDS_OF_RECORD
from oag_forensics.store.tables import Tables
from oag_forensics.verify.chunks import FileRead

_REQUIRED_COLUMNS = ("run_id", "sequence", "passed")
_EVENT_COLUMNS = ("sequence", "closing_sequence")
_DEFAULTS = {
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
# Kept for the life of the process, because asking DuckDB for a query's columns is slow.
_built_in_columns: dict[str, dict[str, str]] = {}

_RESULT_TABLES = """
create table {schema}.findings (code text, run_id text, sequence bigint, file text, line bigint,
                                message text, expected text, happened text, evidence bigint[]);
create table {schema}.untested (code text, run_id text, sequence bigint, file text, line bigint,
                                expected text, lacks text);
"""
# The control's rows that are in scope. A row becomes untestable if it is `doubtful`, or if it
# `assumes` a kind of event that its run's source (a trace, for example) does not record.
_ROWS_IN_SCOPE = """
select * replace (
    if(doubtful or is_unrecorded, null, passed) as passed,
    case when is_unrecorded then _source || ' do not record ' || assumes
         when doubtful then {doubt}
         else coalesce(lacks::text, 'the control gives null for `passed`') end as lacks
)
from (
    select item.*, _source, coalesce(not records(_source, assumes), false) as is_unrecorded
    from (select *{defaults} from ({query})) item
    left join (select run_id, source as _source from runs where source <> 'native') using (run_id)
    where {is_in_scope}
)
where applies is not false or is_unrecorded
"""
# A row's grade is 0 if it failed, 1 if it is untestable and 2 if it passed. An item gets the
# lowest grade of its rows.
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
    files: Sequence[FileRead] = ()  # the files that a user's own control read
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


def create_base_tables(tables: Tables) -> Database:
    """Build the tables that the controls read, unless they have been built already."""
    database = tables.trusted

    def build(_: Database) -> None:
        unknown_types = [
            row | {"is_misspelling": misspelling_of(row["type"]) is not None}
            for row in database.rows("select distinct type from events")
            if row["type"] not in MODELS
        ]
        columns = {"type": "text", "is_misspelling": "boolean"}
        database.create("unknown_types", columns, unknown_types)
        database.run(script(__package__, "base_tables"))

    return tables.once("controls", build)


def create_result_tables(database: Database, schema: str) -> None:
    database.run(_RESULT_TABLES.format(schema=schema))


def run_control(tables: Tables, control: Control, scope: AuditScope, schema: str) -> ControlResult:
    """Count the control's items. Add those that did not pass to `findings` or `untested`."""
    if control.needs_policy and not tables.policies:
        return ControlResult(control, not_run_because="It needs a policy, and none was given.")
    try:
        return _run(tables.database, control, scope, schema)
    except (duckdb.Error, InputError, OSError) as error:
        # DuckDB's message may quote a value from the ledger.
        reason = tables.mask(str(error)).splitlines()[0]
        raise InputError(f"the control {control.code}: {reason}") from None


def _run(database: Database, control: Control, scope: AuditScope, schema: str) -> ControlResult:
    if control.is_own:
        files = run_own_control(database, control.sql, "own_rows")
        query, doubt = "from own_rows", "the control marks it as `doubtful`"
        columns = _own_columns(database, query)
    else:
        files, query, doubt = [], control.sql.removesuffix(";"), _UNPROVEN_REPLAY
        if query not in _built_in_columns:
            _built_in_columns[query] = _column_types(database, query)
        columns = _built_in_columns[query]
    defaults = (f", {sql} as {name}" for name, sql in _DEFAULTS.items() if name not in columns)
    rows = _ROWS_IN_SCOPE.format(
        query=query,
        defaults="".join(defaults),
        doubt=literal(doubt),
        is_in_scope=scope.condition(*(name for name in _EVENT_COLUMNS if name in columns)),
    )
    # Counting skips the columns that make the messages, so it is much faster than listing.
    exceptions, untestable, passed = _count_by_grade(database, rows, "item" in columns)
    code, reasons = {"code": control.code}, []
    if exceptions or untestable:
        worst = _WORST_ROW_OF_ITEM if "item" in columns else ""
        database.run(_CREATE_NOT_PASSED.format(rows=rows, worst_of_each_item=worst))
    if exceptions:
        database.run(_ADD_EXCEPTIONS.format(schema=schema), code | {"objective": control.objective})
    if untestable:
        database.run(_ADD_UNTESTED.format(schema=schema), code)
        reasons = [(row["lacks"], row["items"]) for row in database.rows(_COMMON_REASONS)]
    return ControlResult(control, exceptions + passed, untestable, exceptions, reasons, files)


def _column_types(database: Database, query: str) -> dict[str, str]:
    with database.exclusive() as connection:
        rows = connection.sql(query)
        return dict(zip(map(str.lower, rows.columns), map(str, rows.types), strict=True))


def _own_columns(database: Database, query: str) -> dict[str, str]:
    """The columns of a user's own control. Raises `InputError` if they break the rules."""
    columns = _column_types(database, query)
    if missing := [name for name in _REQUIRED_COLUMNS if name not in columns]:
        raise InputError(f"it returns no column {missing[0]}; add one")
    if columns["passed"] != "BOOLEAN":
        raise InputError("`passed` must be true, false or null")
    if "assumes" in columns:
        for row in database.rows(f"select distinct assumes::text as kind {query}"):
            if row["kind"] not in (None, *KINDS_OF_RECORD):
                raise InputError(
                    f"it assumes {row['kind']!r}, which is not a known kind;"
                    f" use one of: {', '.join(KINDS_OF_RECORD)}"
                )
    return columns


def _count_by_grade(database: Database, rows: str, has_items: bool) -> list[int]:
    """The numbers of items that are exceptions, are untestable, and passed."""
    items = f"select min({_GRADE}) as grade from ({rows}) group by run_id, item"
    if not has_items:
        items = f"select {_GRADE} as grade from ({rows})"
    counts = database.rows(f"select grade, count(*) as items from ({items}) group by grade")
    by_grade = {row["grade"]: row["items"] for row in counts}
    return [by_grade.get(grade, 0) for grade in range(3)]
