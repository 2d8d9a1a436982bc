"""An audit as text, JSON and HTML."""

from collections.abc import Iterator
from dataclasses import asdict

from oag_forensics._util.text import counted, printable
from oag_forensics.audit.results import QUICK_APPROVAL_SECONDS, AuditResults
from oag_forensics.audit.summary import headline, not_tested, verdict_hint
from oag_forensics.rendering.html import render
from oag_forensics.rendering.terminal import as_text, section
from oag_forensics.store.database import Row
from oag_forensics.verify.display import ALL_FINDINGS
from oag_forensics.verify.finding_text import finding_lines, first_findings, place_of

_LISTS = ("findings", "untested", "blocked", "quick_approvals", "sample")
_UNTESTED_SHOWN = 3
_FIRST_UNTESTED = """
from {schema}.untested
where rowid in (select unnest(min(rowid, {most})) from {schema}.untested group by code)
order by rowid
"""


def control_rows(audit: AuditResults) -> Iterator[Row]:
    for each in audit.controls:
        control = each.control
        text = {name: getattr(control, name) for name in ("objective", "population", "sql")}
        yield {
            "code": control.code,
            "result": each.result,
            "tested": each.tested,
            "untestable": each.untestable,
            "exceptions": each.exceptions,
            "note": each.gap,
            "waived": each.waiver,
            "family": control.family,
            # A user's own control may quote the credential that it looks for.
            **(audit.mask.row(text) if control.is_own else text),
        }


def audit_data(audit: AuditResults) -> dict[str, object]:
    integrity_findings = audit.database.stream(ALL_FINDINGS)
    return {
        "verdict": audit.integrity.verdict,
        "verdict_in_scope": audit.verdict_in_scope,
        "hint": verdict_hint(audit),
        "conclusion": audit.conclusion,
        "headline": headline(audit),
        "scope": audit.scope,
        "audited_runs": audit.audited_runs,
        "excluded_runs": audit.excluded_runs,
        "runs_naming_other_policy": audit.runs_naming_other_policy,
        "approvals": audit.approvals,
        "approvals_signed_by_runtime": audit.approvals_signed_by_runtime,
        "waivers": {each.control.code: each.waiver for each in audit.controls if each.waiver},
        "not_tested": list(not_tested(audit)),
        "controls": list(control_rows(audit)),
        "reconciliation": audit.reconciliation and audit.mask.row(asdict(audit.reconciliation)),
        "files_read_by_controls": [
            audit.mask.row({"control": each.control.code, **asdict(file)})
            for each in audit.controls
            for file in each.files
        ],
        "command": audit.command,
        **{name: audit.masked_rows(name) for name in _LISTS},
        "integrity_findings": map(audit.mask.row, integrity_findings),
    }


def audit_text(audit: AuditResults) -> str:
    # The headline names every waiver, so it is not shortened as the other lines are.
    opening = "\n".join(map(printable, filter(None, (verdict_hint(audit), headline(audit)))))
    return f"{audit.conclusion.upper()}  {opening}\n{as_text(_report_lines(audit))}"


def _report_lines(audit: AuditResults) -> Iterator[str]:
    yield f"Scope: {audit.scope}."
    for title, table in (("Integrity", "integrity"), ("Exceptions", "findings")):
        first = first_findings(audit.database, f"{audit.schema}.{table}")
        yield from section(title, finding_lines(list(map(audit.mask.row, first))))
    yield from section(
        f"{'Controls':28}{'result':15}{'tested':>10}{'untestable':>12}{'exceptions':>12}",
        (
            f"  {each.control.code:25} {each.result:15}"
            f"{each.tested:10,}{each.untestable:12,}{each.exceptions:12,}"
            for each in audit.controls
        ),
    )
    yield from section("Missing evidence", _gap_lines(audit))
    yield from section("Not tested", (f"  - {sentence}" for sentence in not_tested(audit)))
    yield ""
    blocked = counted(audit.row_count("blocked"), "blocked attempt")
    quick = counted(audit.row_count("quick_approvals"), "approval")
    sample = counted(audit.row_count("sample"), "action")
    yield (
        f"The workpaper (-o) also lists {blocked}, {quick} given within"
        f" {QUICK_APPROVAL_SECONDS} seconds, and a sample of {sample}."
    )


def _gap_lines(audit: AuditResults) -> Iterator[str]:
    query = _FIRST_UNTESTED.format(schema=audit.schema, most=_UNTESTED_SHOWN)
    first = list(map(audit.mask.row, audit.database.rows(query)))
    for each in audit.controls:
        if each.gap:
            yield f"  {each.control.code}: {each.gap}"
        if each.waiver:
            yield f"      Waived: {each.waiver}"
            continue
        items = [row for row in first if row["code"] == each.control.code]
        for item in items:
            yield "      " + "  ".join(
                filter(None, (place_of(item), item["expected"] and f"Expected {item['expected']}."))
            )
        if more := each.untestable - len(items):
            yield f"      … and {more:,} more; the workpaper and --json list them all"


def audit_html(audit: AuditResults, chosen: str | None) -> str:
    return render(
        "audit.html",
        audit=audit,
        headline=headline(audit),
        hint=verdict_hint(audit),
        not_tested=list(not_tested(audit)),
        controls=list(control_rows(audit)),
        chosen=chosen,
    )
