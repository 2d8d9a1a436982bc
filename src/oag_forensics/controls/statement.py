"""An audit in plain words. It reports evidence, and leaves the opinion to the auditor."""

from collections.abc import Iterator

from oag_forensics.controls.audit import AuditResults
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.integrity import Integrity
from oag_forensics.words import counted, day, days


def headline(audit: AuditResults) -> str:
    ledger = _ledger(audit.integrity)
    if not audit.audited_runs:
        return f"No trusted run is in scope: nothing was tested. {ledger}"
    results = audit.results
    tally = ", ".join(
        f"{results[result]} {label}"
        for result, label in (
            ("exceptions", "with exceptions"),
            ("passed", "passed"),
            ("partly tested", "partly tested"),
            ("not tested", "not tested"),
        )
        if results[result]
    )
    return (
        f"{counted(audit.exceptions, 'exception')} in {counted(audit.audited_runs, 'run')}."
        f" Controls: {tally}. {' '.join([ledger, *_bounds(audit)])}"
    )


def _ledger(integrity: Integrity) -> str:
    if integrity.verdict is not Verdict.INTACT:
        return f"The ledger is {integrity.verdict}."
    if integrity.sealed_at is None:
        return "The ledger is intact, but no seal shows that it is complete."
    covered = f"{integrity.sealed_runs:,} of {counted(integrity.run_count, 'run')}"
    return f"The ledger is intact; seals cover {covered}, as of {day(integrity.sealed_at)}."


def _bounds(audit: AuditResults) -> Iterator[str]:
    """What a reader of the headline alone would otherwise assume."""
    if audit.dates:
        yield f"The runs date from {days(*audit.dates)}."
    if not audit.tables.policies:
        yield "With no policy, missing approvals and permissions were not tested."
    elif unused := [audit.mask(path) for path, runs in audit.policy_uses if not runs]:
        yield f"No run was tested against {', '.join(unused)}: each has another policy."


def not_tested(audit: AuditResults) -> Iterator[str]:
    """What the audit as a whole left out. Each control's own gap is `Tested.gap`."""
    if audit.integrity.verdict is not Verdict.INTACT:
        yield f"The ledger is {audit.integrity.verdict}, so events may be missing."
    if audit.excluded_runs:
        yield f"{counted(audit.excluded_runs, 'run')} left out: broken, or of unknown keys."
    yield from audit.integrity.caveats
    if audit.integrity.imported_runs or audit.integrity.receipts:
        yield "What traces and receipts do not record, such as approvals and states."
    if not audit.tables.policies:
        yield "No policy was given, so the controls that need one did not run."
    elif audit.runs_naming_other_policy:
        runs = counted(audit.runs_naming_other_policy, "run")
        yield f"{runs} named a policy that was not supplied; the last one given was used instead."
    if audit.reconciliation is None:
        yield "Effects that the ledger does not record: no outside system's export was reconciled."
        return
    yield "The export's amounts and other columns: only operation ids were matched."
    if audit.plan.period:
        yield "The export's own dates: its rows were tested whatever the period."
    if audit.reconciliation.other_tools:
        tools = audit.mask(audit.reconciliation.other_tools)
        yield f"Not reconciled with the export: {', '.join(tools)}."
