"""Matching the operation ids of an outside system's export with the ledger's."""

from collections import defaultdict
from dataclasses import dataclass

from oag_forensics.database import Database
from oag_forensics.files import StrPath
from oag_forensics.spreadsheets import read_columns
from oag_forensics.tables.scope import Names, known_names

_COLUMNS = {"file": "text", "line": "bigint", "written": "text", "operation_id": "text"}
_RECORDED = "select distinct operation_id from executions where operation_id <> '' and not doubtful"
# A bank's export says nothing about deployments. So unless the user names the tools, they are
# those that have an operation in the export, or all if none has.
_TOOLS = """
create or replace table reconciled_tools as
with matched as (select tool from executions semi join outside_effects using (operation_id))
select distinct tool from executions
where case when len($named::text[]) > 0 then list_contains($named::text[], tool)
           when exists (from matched) then tool in (from matched)
           else mutates or operation_id is not null end
"""
_OTHERS = """
select distinct tool from executions anti join reconciled_tools using (tool)
where operation_id is not null and tool is not null order by tool
"""


@dataclass(frozen=True)
class Reconciliation:
    file: str
    digest: str
    column: str
    rows: int
    tools: list[str]
    other_tools: list[str]


def load_export(database: Database, path: StrPath, column: str, tools: Names) -> Reconciliation:
    """Fill `outside_effects` and `reconciled_tools`."""
    sheet = read_columns(path, "export", [[column]])
    recorded = defaultdict(list)
    for row in database.stream(_RECORDED):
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
    database.run(_TOOLS, {"named": known_names(database, tools, "tool", "tool", "events")})
    covered = [row["tool"] for row in database.rows("from reconciled_tools order by tool")]
    others = [row["tool"] for row in database.rows(_OTHERS)]
    return Reconciliation(
        str(path), sheet.digest, column, len(rows), [t for t in covered if t], others
    )


def _loosely(operation_id: str) -> str:
    """Spreadsheets and people change case, and drop a number's leading zeros."""
    return operation_id.lstrip("0") or "0" if operation_id.isdecimal() else operation_id.casefold()
