"""Matching the operation ids of an outside system's exports with the ledger's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from oag_forensics._util.spreadsheets import read_columns
from oag_forensics.audit.export_rows import export_rows, loosely
from oag_forensics.store.database import Database, Row, script
from oag_forensics.store.filters import Names, known_names

_COLUMNS = {
    "export": "integer",
    "file": "text",
    "line": "bigint",
    "written": "text",
    "is_blank": "boolean",
    "operation_id": "text",
}
_NAMELESS = "a tool with no name"
_OPERATIONS = "select distinct operation_id from claims where operation_id <> '' and not doubtful"
# A bank's export says nothing about deployments. So unless the user names the tools, they are
# those that have an operation in the export, or all if none has. Where one of several exports
# matches nothing, it may be that of any other tool, and `is_reconciled` is null for those.
_TOOLS = """
create or replace table mutating_tools as
with tools as (
    select tool, bool_or(is_named) as is_named,
           bool_or(mutates or claims.operation_id is not null) as acts,
           bool_or(outside.operation_id is not null) as is_in_export
    from claims
    left join (select distinct operation_id from outside_effects) outside using (operation_id)
    where may_mutate group by tool
)
select tool, case when exists (from named_tools) then is_named
                  when not bool_or(is_in_export) over () then coalesce(acts, false)
                  when is_in_export or not coalesce(acts, false) then is_in_export
                  when (select count(distinct export) from outside_effects
                        where operation_id is not null) = $exports then false end as is_reconciled
from tools
"""
_LISTED = "select tool from mutating_tools where is_reconciled = ? order by tool"


@dataclass(frozen=True)
class Export:
    file: str
    digest: str
    rows: int
    lines_set_aside: list[int]  # titles, totals, footers and repeats of the header


@dataclass(frozen=True)
class Reconciliation:
    exports: list[Export]
    column: str
    tools: list[str]
    other_tools: list[str]


def load_exports(
    database: Database, paths: Sequence[str], column: str, tools: Names
) -> Reconciliation:
    """Fill `outside_effects`, `claims` and `mutating_tools`."""
    named = known_names(database, tools, "tool", "tool", "events")
    database.create("named_tools", {"tool": "text"}, [{"tool": tool} for tool in named])
    database.run(script(__package__, "claims"))
    recorded = {row["operation_id"] for row in database.stream(_OPERATIONS)}
    exports: list[Export] = []
    rows: list[Row] = []
    for place, path in enumerate(paths):
        sheet = read_columns(path, "export", [[column]])
        read = export_rows(sheet, recorded)
        exports.append(Export(path, sheet.digest, len(read.rows), read.set_aside))
        rows += (
            {
                "export": place,
                "file": path,
                "line": line,
                "written": written or None,
                "is_blank": written == "",
            }
            for line, written in read.rows
        )
    _match(rows, recorded)
    database.create("outside_effects", _COLUMNS, rows)
    database.run(_TOOLS, {"exports": len(paths)})
    covered, others = (
        [row["tool"] or _NAMELESS for row in database.rows(_LISTED, [is_reconciled])]
        for is_reconciled in (True, False)
    )
    return Reconciliation(exports, column, covered, others)


def _match(rows: list[Row], recorded: set[str]) -> None:
    """Give each row the ledger's spelling of its operation id, if only one id can be meant."""
    spellings = defaultdict(list)
    for operation_id in recorded:
        spellings[loosely(operation_id)].append(operation_id)
    listed = {row["written"] for row in rows}
    for row in rows:
        if row["written"] is None or row["written"] in recorded:
            row["operation_id"] = row["written"]
        else:
            alike = spellings.get(loosely(row["written"]), [])
            row["operation_id"] = alike[0] if len(alike) == 1 and alike[0] not in listed else None
