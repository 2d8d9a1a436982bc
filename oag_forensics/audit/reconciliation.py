"""Matching the operation ids in an outside system's exports with those in the ledger."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import multimode

from oag_forensics._util.spreadsheets import CsvColumns, is_label, read_columns
from oag_forensics.store.database import Row, script
from oag_forensics.store.filters import Names
from oag_forensics.store.names import known_names
from oag_forensics.store.tables import Tables

logger = logging.getLogger(__name__)

_EXPORT_COLUMNS = {
    "export": "integer",
    "file": "text",
    "line": "bigint",
    "written": "text",  # the id as the export spells it
    "is_blank": "boolean",
    "operation_id": "text",  # the id as the ledger spells it, if the ledger has it
}
_RECORDED = "select distinct operation_id from claims where operation_id <> '' and not doubtful"
# Decides which tools the exports cover: a bank's export says nothing about deployments. Unless the
# user names the tools, a tool is covered if one of its operations is in an export. If no tool's
# is, all are covered. If only some exports match nothing, they could belong to any of the remaining
# tools, so `is_reconciled` is null for those.
_MUTATING_TOOLS = """
create or replace table mutating_tools as
with tools as (
    select tool, bool_or(is_named) as is_named,
           coalesce(bool_or(mutates or claims.operation_id is not null), false) as has_effects,
           bool_or(outside.operation_id is not null) as is_in_export
    from claims
    left join (select distinct operation_id from outside_effects) outside using (operation_id)
    where may_mutate group by tool
)
select tool, case when exists (from named_tools) then is_named
                  when not bool_or(is_in_export) over () then has_effects
                  when is_in_export or not has_effects then is_in_export
                  when (select count(distinct export) from outside_effects
                        where operation_id is not null) = $exports then false end as is_reconciled
from tools
"""
_TOOL_NAMES = "select tool from mutating_tools where is_reconciled = ? order by tool"


@dataclass(frozen=True)
class ExportFile:
    file: str
    digest: str
    rows: int
    lines_set_aside: list[int]  # titles, totals, footers and repeats of the header


@dataclass(frozen=True)
class Reconciliation:
    exports: list[ExportFile]
    column: str
    tools: list[str]  # those that the exports cover
    other_tools: list[str]  # those that may mutate, and were not reconciled


def load_exports(tables: Tables, paths: Sequence[str], column: str, tools: Names) -> Reconciliation:
    """Create `named_tools`, `claims`, `outside_effects` and `mutating_tools` for the controls."""
    database = tables.database
    named = known_names(tables, tools, "tool", "tool", "events")
    database.create("named_tools", {"tool": "text"}, [{"tool": tool} for tool in named])
    database.run(script(__package__, "claims"))
    recorded = {row["operation_id"] for row in database.stream(_RECORDED)}
    exports: list[ExportFile] = []
    rows: list[Row] = []
    for number, path in enumerate(paths):
        table = read_columns(path, "export", [[column]])
        ids, set_aside = operation_ids(table, recorded)
        logger.debug("Read %d rows of %s; set %d lines aside", len(ids), path, len(set_aside))
        exports.append(ExportFile(path, table.digest, len(ids), set_aside))
        source = {"export": number, "file": path}
        rows += (
            source | {"line": line, "written": written or None, "is_blank": written == ""}
            for line, written in ids.items()
        )
    _add_ledger_spellings(rows, recorded)
    database.create("outside_effects", _EXPORT_COLUMNS, rows)
    database.run(_MUTATING_TOOLS, {"exports": len(paths)})
    covered, others = (
        [row["tool"] or "a tool with no name" for row in database.rows(_TOOL_NAMES, [is_covered])]
        for is_covered in (True, False)
    )
    return Reconciliation(exports, column, covered, others)


def operation_ids(
    table: CsvColumns, recorded: Collection[str]
) -> tuple[dict[int, str | None], list[int]]:
    """The id on each line of an export, and the lines that are not operations.

    An id is "" if its cell is empty, and None if the cell holds a label. Some systems' ids look
    like labels, so a cell that has the usual shape of the `recorded` ids always counts as an id.
    """
    known = set(map(_normalized, recorded))
    usual_shapes = set(multimode(map(_shape, recorded)))

    def as_id(cell: str) -> str | None:
        if not cell or _normalized(cell) in known:
            return cell
        return None if is_label(cell) and _shape(cell) not in usual_shapes else cell

    ids = {line: as_id(cell) for line, (cell,) in table.rows}
    totals = table.find_totals_and_footers({line for line in ids if ids[line]})
    kept = {line: written for line, written in ids.items() if line not in totals}
    return kept, sorted([*totals, *table.skipped_lines])


def _add_ledger_spellings(rows: list[Row], recorded: set[str]) -> None:
    """Give each row the ledger's spelling of its operation id, if only one id can be meant."""
    spellings = defaultdict(list)
    for operation_id in recorded:
        spellings[_normalized(operation_id)].append(operation_id)
    listed = {row["written"] for row in rows}
    for row in rows:
        if row["written"] is None or row["written"] in recorded:
            row["operation_id"] = row["written"]
        else:
            alike = spellings.get(_normalized(row["written"]), [])
            row["operation_id"] = alike[0] if len(alike) == 1 and alike[0] not in listed else None


def _normalized(operation_id: str) -> str:
    """Spreadsheets and people change case, and drop a number's leading zeros."""
    return operation_id.lstrip("0") or "0" if operation_id.isdecimal() else operation_id.casefold()


def _shape(cell: str) -> tuple[bool, ...]:
    """Which kinds of character the cell has: spaces, digits, letters, `-` or `_`, and dots."""
    kinds = (r"\s", r"\d", r"[^\W\d_]", "[-_]", r"\.")
    return tuple(re.search(kind, cell) is not None for kind in kinds)
