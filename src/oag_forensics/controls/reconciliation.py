"""Matching the operation ids of an outside system's export with the ledger's."""

from collections import defaultdict
from dataclasses import dataclass

from oag_forensics.database import Database, script
from oag_forensics.files import StrPath
from oag_forensics.spreadsheets import read_columns
from oag_forensics.tables.scope import Names, known_names

_COLUMNS = {"file": "text", "line": "bigint", "written": "text", "operation_id": "text"}
_NAMELESS = "a tool with no name"
_OPERATIONS = "select distinct operation_id from claims where operation_id <> '' and not doubtful"
# A bank's export says nothing about deployments. So unless the user names the tools, they are
# those that have an operation in the export, or all if none has.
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
                  when bool_or(is_in_export) over () then is_in_export
                  else coalesce(acts, false) end as is_reconciled
from tools
"""
_LISTED = "select tool from mutating_tools where is_reconciled = ? order by tool"


@dataclass(frozen=True)
class Reconciliation:
    file: str
    digest: str
    column: str
    rows: int
    tools: list[str]
    other_tools: list[str]


def load_export(database: Database, path: StrPath, column: str, tools: Names) -> Reconciliation:
    """Fill `outside_effects`, `claims` and `mutating_tools`."""
    sheet = read_columns(path, "export", [[column]])
    named = known_names(database, tools, "tool", "tool", "events")
    database.create("named_tools", {"tool": "text"}, [{"tool": tool} for tool in named])
    database.run(script(__package__, "claims"))
    recorded = defaultdict(list)
    for row in database.stream(_OPERATIONS):
        recorded[_loosely(row["operation_id"])].append(row["operation_id"])
    listed = {written for _, (written,) in sheet.rows}

    def match(written: str) -> str | None:
        alike = recorded.get(_loosely(written), [])
        if written in alike:
            return written
        return alike[0] if len(alike) == 1 and alike[0] not in listed else None

    rows = [
        {
            "file": str(path),
            "line": line,
            "written": written or None,
            "operation_id": match(written),
        }
        for line, (written,) in sheet.rows
    ]
    database.create("outside_effects", _COLUMNS, rows)
    database.run(_TOOLS)
    covered, others = (
        [row["tool"] or _NAMELESS for row in database.rows(_LISTED, [is_reconciled])]
        for is_reconciled in (True, False)
    )
    return Reconciliation(str(path), sheet.digest, column, len(rows), covered, others)


def _loosely(operation_id: str) -> str:
    """Spreadsheets and people change case, and drop a number's leading zeros."""
    return operation_id.lstrip("0") or "0" if operation_id.isdecimal() else operation_id.casefold()
