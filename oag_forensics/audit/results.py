"""Performing an audit: every control is tested over its whole population in scope."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from oag_forensics.audit.controls import Control
from oag_forensics.audit.plan import AuditPlan
from oag_forensics.audit.reconciliation import Reconciliation, load_exports
from oag_forensics.audit.runner import (
    ControlResult,
    create_base_tables,
    create_result_tables,
    run_control,
)
from oag_forensics.audit.scope import AuditScope, create_scope
from oag_forensics.store.database import Row, script
from oag_forensics.verify.findings import Verdict, worst_of
from oag_forensics.verify.verified import VerifiedLedger

logger = logging.getLogger(__name__)

QUICK_APPROVAL_SECONDS = 10


class AuditResults:
    """Runs the controls, and keeps their results.

    Attributes:
        schema: The database schema with this audit's tables. It lasts as long as this object.
            Its lists are `findings` (the exceptions), `untested`, `blocked`, `quick_approvals`
            and `sample`. They are not masked, and are stored in the order in which they are shown.
        controls: The result of each control.
    """

    def __init__(self, ledger: VerifiedLedger, plan: AuditPlan) -> None:
        self.tables = tables = ledger.tables
        self.integrity, self.inputs, self.plan = ledger.integrity, ledger.inputs, plan
        self.reconciliation: Reconciliation | None = None
        with tables.building_mask():
            self.database = database = create_base_tables(tables)
        self.mask = tables.mask
        self.scope = plan.describe_scope(self.mask)
        with database.exclusive():
            self.schema = tables.schema_for(self, "audit")
            create_result_tables(database, self.schema)
            scope = create_scope(tables, self.schema, plan.period, plan.workflows, plan.runs)
            self._describe_runs_in_scope()
            logger.debug("Auditing %d runs; %d not trusted", self.audited_runs, self.excluded_runs)
            if plan.exports:
                self.reconciliation = load_exports(
                    tables, plan.exports, plan.export_column, plan.export_tools
                )
            self.controls = [self._test(control, scope) for control in plan.controls_to_run]
            self._create_lists(scope)

    @property
    def exceptions(self) -> int:
        return sum(each.exceptions for each in self.controls)

    @property
    def is_complete(self) -> bool:
        """Whether the ledger in scope is intact, and every control had its evidence or a waiver."""
        is_intact = self.verdict_in_scope is Verdict.INTACT and not self.excluded_runs
        has_gaps = any(each.gap and not each.waiver for each in self.controls)
        return is_intact and self.audited_runs > 0 and not has_gaps

    @property
    def conclusion(self) -> Literal["incomplete", "exceptions", "no exceptions"]:
        if self.exceptions:
            return "exceptions"
        return "no exceptions" if self.is_complete else "incomplete"

    @property
    def command(self) -> str:
        """The shell command that performs this audit again."""
        # Mask before quoting, since quotes can split a credential.
        inputs = (
            part if part.startswith("--") else self.mask(part) for part in self.inputs.arguments
        )
        return shlex.join(
            ["oag-forensics", "audit", *inputs, *self.plan.command_options(self.mask)]
        )

    def query(self, table: str) -> str:
        return f"from {self.schema}.{table}"

    def row_count(self, table: str) -> int:
        return int(self.database.value(f"select count(*) {self.query(table)}"))

    def masked_rows(self, table: str) -> Iterator[Row]:
        # A generator, so that this object and its schema stay alive until the rows are read.
        yield from map(self.mask.row, self.database.stream(self.query(table)))

    def _describe_runs_in_scope(self) -> None:
        database = self.database
        verdicts = database.rows(f"select distinct verdict from {self.schema}.integrity")
        self.verdict_in_scope = worst_of(Verdict(row["verdict"]) for row in verdicts)
        audited = f"trusted_runs semi join {self.schema}.runs using (run_id)"
        [totals] = database.rows(f"""
            select count(*) as runs, count(*) filter (names_other_policy) as naming_other_policy,
                   min(earliest_at) as first, coalesce(max(last_at), min(earliest_at)) as last
            from {audited}
        """)
        self.audited_runs: int = totals["runs"]
        self.excluded_runs = self.row_count("runs") - self.audited_runs
        self.runs_naming_other_policy: int = totals["naming_other_policy"]
        self.dates = (totals["first"], totals["last"]) if totals["first"] else None
        # Runs are counted by policy digest, because the same policy may have been given twice.
        uses = f"select digest, count(*) as runs from {audited} join policies using (policy)"
        runs = Counter({row["digest"]: row["runs"] for row in database.rows(f"{uses} group by 1")})
        self.runs_by_policy: list[tuple[str, int]] = [
            (path, runs[policy.digest])
            for path, policy in zip(self.inputs.policy, self.tables.policies, strict=True)
        ]

    def _test(self, control: Control, scope: AuditScope) -> ControlResult:
        found = run_control(self.tables, control, scope, self.schema)
        if not self.audited_runs and found.result == "not applicable":
            found = ControlResult(control, not_run_because="No trusted run is in scope.")
        logger.debug("Control %s: %s, %d items tested", control.code, found.result, found.tested)
        waiver = self.plan.waivers.get(control.code) if found.gap else None
        reasons = [(self.mask(lacks), items) for lacks, items in found.reasons]
        return replace(found, waiver=waiver and self.mask(waiver), reasons=reasons)

    def _create_lists(self, scope: AuditScope) -> None:
        lists = script(__package__, "lists").format(
            results=self.schema,
            in_scope=scope.condition("sequence"),
            quick_seconds=QUICK_APPROVAL_SECONDS,
        )
        self.database.run(lists, {"seed": self.plan.sample.seed, "size": self.plan.sample.size})
        [counts] = self.database.rows(self.query("approvals"))
        self.approvals: int = counts["approvals"]
        self.approvals_signed_by_runtime: int = counts["signed_by_runtime"]
