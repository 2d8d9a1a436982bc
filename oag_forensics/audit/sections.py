"""The workpaper's content, as tables that both of its forms print."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from oag_forensics._util.text import counted, printable, utc
from oag_forensics.audit.results import QUICK_SECONDS, AuditResults
from oag_forensics.audit.rules import OWN, Control
from oag_forensics.audit.statement import headline, lead, not_tested
from oag_forensics.store.database import script
from oag_forensics.store.sources import RECORDS_MACRO
from oag_forensics.verify.causes import by_cause
from oag_forensics.verify.statement import Statement
from oag_forensics.version import __version__

Cell = str | int | float | None
_RUN_LIST_CHARACTERS = 15_000  # so that each list of runs fits a cell


@dataclass(frozen=True)
class Section:
    title: str
    about: str
    columns: Sequence[str]
    rows: Callable[[], Iterable[Sequence[Cell]]]
    size: int
    to_fill_in: Sequence[str] = ()
    is_code: bool = False


def sections_of(audit: AuditResults) -> list[Section]:
    # Evidence names each file in full; in the lists, what all their names share is left out.
    shared = os.path.commonprefix([file.file for file in audit.integrity.files])  # noqa: RUF071
    folder = shared[: shared.rfind(os.sep) + 1]

    def fixed(
        title: str,
        about: str,
        columns: list[str],
        rows: Iterable[Sequence[object]],
        is_code: bool = False,
    ) -> Section:
        """`rows` are our own words; whoever puts other text among them masks it."""
        cells = [[_cell(value, is_code) for value in row] for row in rows]
        return Section(title, about, columns, lambda: cells, len(cells), is_code=is_code)

    def listed(title: str, about: str, query: str, columns: dict[str, str], *blank: str) -> Section:
        def rows() -> Iterator[list[Cell]]:
            for row in audit.database.stream(query):
                row["file"] = row.get("file") and row["file"].removeprefix(folder)
                yield list(map(_cell, audit.mask.row({n: row[n] for n in columns}).values()))

        size = audit.database.value(f"select count(*) from ({query})")
        return Section(title, about, list(columns.values()), rows, size, blank)

    event = {"run_id": "Run", "sequence": "Event"}
    dated = {"timestamp": "Time"} | event
    place = {"file": "File", "line": "Line"}
    # A workpaper on chosen runs may go to someone who must not learn of the others.
    chosen = f"where run_id is null or run_id in (select run_id from {audit.schema}.runs)"
    causes = by_cause("findings", chosen if audit.plan.runs else "", _RUN_LIST_CHARACTERS)
    return [
        fixed(
            "Summary",
            "This reports evidence. It gives no opinion.",
            ["Item", "Detail"],
            _summary(audit),
        ),
        fixed(
            "Controls",
            "Each control was tested over its whole population in scope.",
            ["Control", "Result", "Tested", "Untestable", "Exceptions", "Objective", "Population"],
            (
                (
                    t.control.code,
                    t.result,
                    t.tested,
                    t.untestable,
                    t.exceptions,
                    _wording(audit, t.control, t.control.objective),
                    _wording(audit, t.control, t.control.population),
                )
                for t in audit.tested
            ),
        ),
        listed(
            "Exceptions",
            "Evidence lists the events of the run that show the exception.",
            audit.query("findings"),
            {
                "code": "Control",
                **event,
                "message": "What was found",
                "evidence": "Evidence",
                **place,
            },
            "Disposition",
        ),
        listed(
            "Integrity findings",
            "Faults in the record itself. A key or seal that affects several runs is listed once,"
            " with each run and its first affected event.",
            "select * replace ("
            "coalesce(run_id, format('{:,} runs: {}', run_count, array_to_string(runs, ', ')))"
            f" as run_id) from ({causes}) order by position",
            {
                "code": "Finding",
                "verdict": "Verdict",
                **event,
                "message": "What was found",
                **place,
            },
            "Disposition",
        ),
        fixed("Not tested", "", ["Subject", "Gap"], _gaps(audit)),
        listed(
            "Untested items",
            "The items that a control applies to, but lacks the evidence to test.",
            audit.query("untested"),
            {
                "code": "Control",
                **event,
                "expected": "Expected",
                "lacks": "What is lacking",
                **place,
            },
            "Disposition",
        ),
        fixed(
            "Evidence",
            "Digests are SHA-256.",
            ["Kind", "Name", "Detail", "Digest"],
            (
                (kind, audit.mask(name), audit.mask(detail), digest)
                for kind, name, detail, digest in _evidence(audit)
            ),
        ),
        listed(
            "Sample",
            f"Drawn with the seed {printable(audit.plan.sample.seed)} from"
            f" {counted(audit.size_of('actions'), 'action')} that mutate or need approval."
            f" {audit.plan.sample}; a smaller population is listed whole.",
            audit.query("sample"),
            dated
            | {
                "tool": "Tool",
                "actor": "Actor",
                "approved_by": "Approved by",
                "operation_id": "Operation",
            },
            "Inspection",
        ),
        listed(
            "Quick approvals",
            f"Given less than {QUICK_SECONDS} seconds after the request. These are no exceptions.",
            audit.query("quick_approvals"),
            dated | {"approver": "Approver", "tool": "Tool", "seconds": "Seconds"},
        ),
        listed(
            "Blocked attempts",
            "Guards that held. These are no exceptions.",
            audit.query("blocked"),
            dated | {"guard": "Guard", "subject": "Tool or gate", "reason": "Reason"},
        ),
        fixed(
            "Rules",
            "The procedure, in DuckDB SQL. A row's `passed` is true, false, or null if it cannot be"
            " tested. Rows that share an `item` count once. A row is left out if `applies` is"
            " false, and is untestable if it `assumes` a record that the source of its run lacks.",
            ["Control", "SQL"],
            _rules(audit),
            is_code=True,
        ),
    ]


def _cell(value: object, is_code: bool = False) -> Cell:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, datetime):
        return utc(value)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "\n".join(map(printable, str(value).split("\n"))) if is_code else printable(str(value))


def _wording(audit: AuditResults, control: Control, text: str) -> str:
    """A user's own control may quote the credential that it looks for."""
    return str(audit.mask(text)) if control.family == OWN else text


def _summary(audit: AuditResults) -> Iterator[tuple[str, object]]:
    integrity, statement = audit.integrity, Statement.of(audit.integrity)
    yield from (("Check this first", hint) for hint in [lead(audit)] if hint)
    yield "Result of testing", f"{audit.conclusion.capitalize()}. {headline(audit)}"
    for each in audit.tested:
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
    yield from ((each.control.code, each.gap) for each in audit.tested if each.gap)
    doubts = audit.mask(Statement.of(audit.integrity).not_proven)  # one may name a file
    yield from (("Not proven", sentence) for sentence in doubts)


def _evidence(audit: AuditResults) -> Iterator[tuple[str, object, str, str]]:
    integrity = audit.integrity
    yield from (("ledger", f.file, counted(f.size, "byte"), f.digest) for f in integrity.files)
    yield from (("seal", seal.file, seal.detail, seal.digest) for seal in integrity.seals)
    yield from (
        ("key", key.id or "bare PEM", key.detail, key.fingerprint) for key in integrity.keys
    )
    for (path, runs), policy in zip(audit.policy_uses, audit.tables.policies, strict=True):
        detail = f"{counted(runs, 'run')} tested against it; the text, with LF line ends"
        yield "policy", path, detail, policy.digest
    for each in audit.tested:
        for file in each.files:
            detail = f"{counted(file.size, 'byte')}, read by the control {each.control.code}"
            yield "file", file.file, detail, file.digest
    if audit.reconciliation:
        tools = ", ".join(audit.reconciliation.tools) or "no tool"
        for export in audit.reconciliation.exports:
            detail = f"{counted(export.rows, 'row')}, against {tools}"
            yield "export", export.file, detail, export.digest


def _rules(audit: AuditResults) -> Iterator[tuple[str, str]]:
    yield from ((t.control.code, _wording(audit, t.control, t.control.sql)) for t in audit.tested)
    yield "What each source records", RECORDS_MACRO
    yield "Shared tables: actions and attempts", script("oag_forensics.store", "actions")
    yield "Shared tables: runs and deliveries", script("oag_forensics.store", "trusted")
    yield "Shared tables: executions and approvals", script("oag_forensics.audit", "0_base")
    if audit.reconciliation:
        yield "Shared tables: reconciliation", script("oag_forensics.audit", "claims")
