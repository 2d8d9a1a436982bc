"""The workpaper's content, as tables that the workbook and the HTML page both show."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter

from oag_forensics._util.text import counted, printable, utc
from oag_forensics.audit.display import control_rows
from oag_forensics.audit.results import QUICK_APPROVAL_SECONDS, AuditResults
from oag_forensics.audit.summary import headline, not_tested, verdict_hint
from oag_forensics.store.database import script
from oag_forensics.store.sources import RECORDS_MACRO
from oag_forensics.verify.causes import by_cause
from oag_forensics.verify.statement import Statement
from oag_forensics.version import __version__

Cell = str | int | float | None
_RUN_LIST_CHARACTERS = 15_000  # so that each list of runs fits a cell
_CONTROL_CELLS = itemgetter(
    "code", "result", "tested", "untestable", "exceptions", "objective", "population"
)


@dataclass(frozen=True)
class WorkpaperSection:
    title: str
    about: str
    columns: Sequence[str]
    rows: Callable[[], Iterable[Sequence[Cell]]]
    size: int
    to_fill_in: Sequence[str] = ()  # the headings of empty columns for the auditor
    is_code: bool = False


def workpaper_sections(audit: AuditResults) -> list[WorkpaperSection]:
    event = {"run_id": "Run", "sequence": "Event"}
    dated = {"timestamp": "Time"} | event
    place = {"file": "File", "line": "Line"}
    message = {"message": "What was found"}
    sample = audit.plan.sample
    return [
        _section(
            "Summary",
            "This workpaper reports evidence. It gives no opinion.",
            ["Item", "Detail"],
            _summary(audit),
        ),
        _section(
            "Controls",
            "Each control was tested over its whole population in scope.",
            ["Control", "Result", "Tested", "Untestable", "Exceptions", "Objective", "Population"],
            map(_CONTROL_CELLS, control_rows(audit)),
        ),
        _query_section(
            audit,
            "Exceptions",
            "The column Evidence lists the events of the run that show the exception.",
            audit.query("findings"),
            {"code": "Control", **event, **message, "evidence": "Evidence", **place},
            to_fill_in=["Disposition"],
        ),
        _query_section(
            audit,
            "Integrity findings",
            "These are faults in the ledger itself. A key or seal that affects several runs is"
            " listed once, with each run and its first affected event.",
            _integrity_findings_query(audit),
            {"code": "Finding", "verdict": "Verdict", **event, **message, **place},
            to_fill_in=["Disposition"],
        ),
        _section("Not tested", "", ["Subject", "Gap"], _gaps(audit)),
        _query_section(
            audit,
            "Untested items",
            "A control applies to each of these items, but the evidence to test it is missing.",
            audit.query("untested"),
            {"code": "Control", **event, "expected": "Expected", "lacks": "What is lacking"}
            | place,
            to_fill_in=["Disposition"],
        ),
        _section(
            "Evidence",
            "Digests are SHA-256.",
            ["Kind", "Name", "Detail", "Digest"],
            (
                (kind, audit.mask(name), audit.mask(detail), digest)
                for kind, name, detail, digest in _evidence(audit)
            ),
        ),
        _query_section(
            audit,
            "Sample",
            f"The sample was drawn with the seed {printable(sample.seed)} from"
            f" {counted(audit.row_count('actions'), 'action')} that mutate or need approval."
            f" {sample}. A smaller population is listed whole.",
            audit.query("sample"),
            dated
            | {"tool": "Tool", "actor": "Actor"}
            | {"approved_by": "Approved by", "operation_id": "Operation"},
            to_fill_in=["Inspection"],
        ),
        _query_section(
            audit,
            "Quick approvals",
            f"These approvals came less than {QUICK_APPROVAL_SECONDS} seconds after the request."
            " They are not exceptions.",
            audit.query("quick_approvals"),
            dated | {"approver": "Approver", "tool": "Tool", "seconds": "Seconds"},
        ),
        _query_section(
            audit,
            "Blocked attempts",
            "A person, the runtime or a gate stopped each of these. They are not exceptions.",
            audit.query("blocked"),
            dated | {"guard": "Guard", "subject": "Tool or gate", "reason": "Reason"},
        ),
        _section(
            "Rules",
            "This is the procedure, in DuckDB SQL. A row's `passed` is true, false, or null if it"
            " cannot be tested. Rows that share an `item` count once. A row is left out if"
            " `applies` is false. It is untestable if it is `doubtful`, or if it `assumes` a kind"
            " of event that the source of its run does not record.",
            ["Control", "SQL"],
            _rules(audit),
            is_code=True,
        ),
    ]


def _section(
    title: str,
    about: str,
    columns: list[str],
    rows: Iterable[Sequence[object]],
    is_code: bool = False,
) -> WorkpaperSection:
    """A short section. It does not mask, so the caller must mask any text from the ledger."""
    cells = [[_cell(value, is_code) for value in row] for row in rows]
    return WorkpaperSection(title, about, columns, lambda: cells, len(cells), is_code=is_code)


def _query_section(
    audit: AuditResults,
    title: str,
    about: str,
    query: str,
    headings: dict[str, str],
    to_fill_in: Sequence[str] = (),
) -> WorkpaperSection:
    """A section of any length, masked. `headings` maps the query's columns to their headings."""
    # The section Evidence names each file in full, so the lists leave out the folder they share.
    shared = os.path.commonprefix([file.file for file in audit.integrity.files])  # noqa: RUF071
    folder = shared[: shared.rfind(os.sep) + 1]

    def rows() -> Iterator[list[Cell]]:
        for row in audit.database.stream(query):
            row["file"] = row.get("file") and row["file"].removeprefix(folder)
            yield list(map(_cell, audit.mask.row({name: row[name] for name in headings}).values()))

    size = audit.database.value(f"select count(*) from ({query})")
    return WorkpaperSection(title, about, list(headings.values()), rows, size, to_fill_in)


def _integrity_findings_query(audit: AuditResults) -> str:
    # A workpaper on chosen runs may go to someone who must not learn of the others.
    chosen = f"where run_id is null or run_id in (select run_id from {audit.schema}.runs)"
    causes = by_cause("findings", chosen if audit.plan.runs else "", _RUN_LIST_CHARACTERS)
    runs = "coalesce(run_id, format('{:,} runs: {}', run_count, array_to_string(runs, ', ')))"
    return f"select * replace ({runs} as run_id) from ({causes}) order by position"


def _cell(value: object, is_code: bool = False) -> Cell:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, datetime):
        return utc(value)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "\n".join(map(printable, str(value).split("\n"))) if is_code else printable(str(value))


def _summary(audit: AuditResults) -> Iterator[tuple[str, object]]:
    integrity, statement = audit.integrity, Statement.of(audit.integrity)
    if hint := verdict_hint(audit):
        yield "Check this first", hint
    yield "Result of testing", f"{audit.conclusion.capitalize()}. {headline(audit)}"
    for each in audit.controls:
        if each.waiver:
            yield f"Waived: {each.control.code}", f"{each.gap} Reason for the waiver: {each.waiver}"
    yield "Scope", f"{audit.scope}. Times are UTC."
    yield "Runs", f"{audit.audited_runs:,} tested, {audit.excluded_runs:,} left out as not trusted"
    yield "Ledger", f"{integrity.verdict.capitalize()}. {statement.headline}"
    yield "Lines", str(integrity.lines)
    yield from (("Proven", sentence) for sentence in statement.proven)
    yield "Not proven", "See the section Not tested."
    yield "Performed", f"{utc(integrity.checked_at)}, with oag-forensics {__version__}"
    yield "To perform it again", audit.command


def _gaps(audit: AuditResults) -> Iterator[tuple[str, str]]:
    yield from (("The audit", sentence) for sentence in not_tested(audit))
    yield from ((each.control.code, each.gap) for each in audit.controls if each.gap)
    doubts = audit.mask(Statement.of(audit.integrity).not_proven)  # one may name a file
    yield from (("Not proven", sentence) for sentence in doubts)


def _evidence(audit: AuditResults) -> Iterator[tuple[str, object, str, str]]:
    integrity = audit.integrity
    yield from (("ledger", f.file, counted(f.size, "byte"), f.digest) for f in integrity.files)
    yield from (("seal", seal.file, seal.detail, seal.digest) for seal in integrity.seals)
    yield from (
        ("key", key.id or "bare PEM", key.detail, key.fingerprint) for key in integrity.keys
    )
    for (path, runs), policy in zip(audit.runs_by_policy, audit.tables.policies, strict=True):
        detail = f"{counted(runs, 'run')} tested against it; hashed with LF line endings"
        yield "policy", path, detail, policy.digest
    for each in audit.controls:
        for file in each.files:
            detail = f"{counted(file.size, 'byte')}, read by the control {each.control.code}"
            yield "file", file.file, detail, file.digest
    if audit.reconciliation:
        tools = ", ".join(audit.reconciliation.tools) or "no tool"
        for export in audit.reconciliation.exports:
            detail = f"{counted(export.rows, 'row')}, reconciled with {tools}"
            yield "export", export.file, detail, export.digest


def _rules(audit: AuditResults) -> Iterator[tuple[str, str]]:
    yield from ((row["code"], row["sql"]) for row in control_rows(audit))
    yield "What each source records", RECORDS_MACRO
    yield "Shared tables: actions and attempts", script("oag_forensics.store", "actions")
    yield "Shared tables: runs and deliveries", script("oag_forensics.store", "trusted")
    yield "Shared tables: executions and approvals", script("oag_forensics.audit", "base_tables")
    if audit.reconciliation:
        yield "Shared tables: reconciliation", script("oag_forensics.audit", "claims")
