"""The sentences that sum up an audit. They report evidence, and give no opinion."""

from collections import Counter
from collections.abc import Iterator

from oag_forensics._util.text import counted, shortened
from oag_forensics.audit.reconciliation import Reconciliation
from oag_forensics.audit.results import AuditResults
from oag_forensics.rendering.formatting import day, days
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.statement import Statement

_MAX_CODES_NAMED = 4


def headline(audit: AuditResults) -> str:
    ledger = _ledger_sentence(audit)
    if not audit.audited_runs:
        return f"No trusted run is in scope: nothing was tested. {ledger}"
    results = Counter[str](each.result for each in audit.controls)
    tally = ", ".join(
        f"{results[result]} {label}"
        for result, label in (
            ("exceptions", "with exceptions"),
            ("passed", "passed"),
            ("not applicable", "not applicable"),
            ("partly tested", "partly tested"),
            ("not tested", "not tested"),
        )
        if results[result]
    )
    details = " ".join([*_gap_sentences(audit), ledger, *_caveats(audit)])
    return (
        f"{counted(audit.exceptions, 'exception')} in {counted(audit.audited_runs, 'run')}."
        f" Controls: {tally}. {details}"
    )


def verdict_hint(audit: AuditResults) -> str | None:
    """An innocent cause that the user should rule out first, such as a wrong keyring."""
    hint: str | None = audit.mask(Statement.of(audit.integrity).hint)
    return hint


def _gap_sentences(audit: AuditResults) -> Iterator[str]:
    """The controls that lack evidence. Only a few are named, but every waiver is."""
    if codes := [each.control.code for each in audit.controls if each.gap and not each.waiver]:
        more = f" and {len(codes) - _MAX_CODES_NAMED} more" if len(codes) > _MAX_CODES_NAMED else ""
        yield f"These controls lack evidence: {', '.join(codes[:_MAX_CODES_NAMED])}{more}."
    if waived := [f"{each.control.code} ({each.waiver})" for each in audit.controls if each.waiver]:
        yield f"Lack of evidence is waived for {', '.join(waived)}."


def _ledger_sentence(audit: AuditResults) -> str:
    integrity, in_scope = audit.integrity, audit.verdict_in_scope
    verdict = f"The ledger is {in_scope}"
    if in_scope is not integrity.verdict:
        verdict = f"The ledger as a whole is {integrity.verdict}. In this scope it is {in_scope}"
    if audit.excluded_runs:
        return f"{verdict}; {counted(audit.excluded_runs, 'untrusted run')} could not be tested."
    if in_scope is not Verdict.INTACT:
        return f"{verdict}."
    if integrity.sealed_at is None:
        return f"{verdict}, but no seal shows that it is complete."
    covered = f"{integrity.sealed_runs:,} of {counted(integrity.run_count, 'run')}"
    return f"{verdict}; seals cover {covered}, as of {day(integrity.sealed_at)}."


def _caveats(audit: AuditResults) -> Iterator[str]:
    """Limits of the audit that someone who reads only the headline must know."""
    if audit.dates:
        yield f"The runs date from {days(*audit.dates)}."
    if signed := audit.approvals_signed_by_runtime:
        approvals = f"{signed:,} of {counted(audit.approvals, 'approval')}"
        yield f"A runtime key, and not the approver's own, signed {approvals}."
    if not audit.tables.policies:
        yield "With no policy, missing approvals and permissions were not tested."
    elif unused := [audit.mask(path) for path, runs in audit.runs_by_policy if not runs]:
        yield f"No run was tested against {', '.join(unused)}: another policy applies to each."


def not_tested(audit: AuditResults) -> Iterator[str]:
    """What the audit as a whole left out. The evidence that one control lacks is in its `gap`."""
    if audit.verdict_in_scope is not Verdict.INTACT:
        yield f"The ledger is {audit.verdict_in_scope}, so events may be missing."
    if audit.excluded_runs:
        runs = counted(audit.excluded_runs, "run")
        yield f"The audit left out {runs} as broken, or not signed by a trusted key."
    yield from audit.integrity.caveats
    if audit.integrity.imported_runs or audit.integrity.receipts:
        yield "Traces and receipts do not record approvals or states, so those were not tested."
    if not audit.tables.policies:
        yield "No policy was given, so the controls that need one did not run."
    elif audit.runs_naming_other_policy:
        runs = counted(audit.runs_naming_other_policy, "run")
        yield f"{runs} named a policy that was not supplied; the last one given was used instead."
    if signed := audit.approvals_signed_by_runtime:
        yield (
            f"A runtime key signed {counted(signed, 'approval')}."
            " Only a personal key proves who approved."
        )
    if audit.reconciliation is None:
        yield "No outside system's export was reconciled, so unrecorded effects would not show."
    else:
        yield from _not_reconciled(audit, audit.reconciliation)


def _not_reconciled(audit: AuditResults, reconciliation: Reconciliation) -> Iterator[str]:
    yield "Only operation ids were matched with the export, not amounts or other columns."
    for export in reconciliation.exports:
        if lines := export.lines_set_aside:
            file, listed = audit.mask(export.file), shortened(", ".join(map(str, lines)), 200)
            yield f"These lines of {file} were skipped as titles, totals or footers: {listed}."
    if audit.plan.period:
        yield "The export's dates were not read, so all its rows were tested, whatever the period."
    if reconciliation.other_tools:
        tools = audit.mask(reconciliation.other_tools)
        yield f"These tools were not reconciled with the export: {', '.join(tools)}."
