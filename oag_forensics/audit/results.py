"""An audit: every control over the whole population in scope."""

import shlex
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

from oag_forensics.audit.plan import AuditPlan
from oag_forensics.audit.reconciliation import Reconciliation, load_exports
from oag_forensics.audit.rules import Control
from oag_forensics.audit.runner import ControlResult, run_control
from oag_forensics.audit.scoping import Scope, choose_scope
from oag_forensics.ledger.event_types import misspelling_of
from oag_forensics.ledger.events import MODELS
from oag_forensics.ledger.times import CLOCK_ALLOWANCE
from oag_forensics.store.database import Database, Row, literal, script
from oag_forensics.verify.findings import Verdict, worst_of
from oag_forensics.verify.verified import VerifiedLedger

QUICK_SECONDS = 10
_FINDINGS = """
create table {results}.findings (code text, run_id text, sequence bigint, file text, line bigint,
                                 message text, expected text, happened text, evidence bigint[]);
create table {results}.untested (code text, run_id text, sequence bigint, file text, line bigint,
                                 expected text, lacks text);
"""
_SAMPLE = """
create table {results}.sample as
with drawn as (
    from {results}.actions order by sha256(json_array($seed, run_id, action)::text) limit $size
),
approvers as (
    select run_id, action, string_agg(distinct actor, ', ' order by actor) as approved_by
    from decisions semi join drawn using (run_id, action)
    where type = 'approval.granted' group by all
)
select * exclude (action) from drawn left join approvers using (run_id, action)
order by timestamp, run_id, sequence
"""


class AuditResults:
    """Its lists are tables in `self.schema`, which lasts as long as it does. `rows` masks them."""

    def __init__(self, ledger: VerifiedLedger, plan: AuditPlan) -> None:
        self.tables = tables = ledger.tables
        self.integrity, self.inputs, self.plan = ledger.integrity, ledger.inputs, plan
        self.reconciliation: Reconciliation | None = None
        controls = plan.read_controls()
        # Search for credentials in parallel, since the SQL below leaves a core idle.
        with ThreadPoolExecutor(1) as aside:
            mask = aside.submit(lambda: tables.mask)
            self.database = tables.trusted
            tables.once("controls", self._create_base_tables)
            self.mask = mask.result()
        with self.database.exclusive():
            self.schema = tables.schema_for(self, "audit")
            self.database.run(_FINDINGS.format(results=self.schema))
            scope = choose_scope(self.database, self.schema, plan.period, plan.workflows, plan.runs)
            self._count_runs()
            if plan.exports:
                self.reconciliation = load_exports(
                    self.database, plan.exports, plan.export_column, plan.export_tools
                )
            self.tested = [self._test(control, scope) for control in controls]
            self._make_lists(scope)

    @property
    def exceptions(self) -> int:
        return sum(each.exceptions for each in self.tested)

    @property
    def is_complete(self) -> bool:
        """Whether the record in scope is whole, and every control had its evidence or a waiver."""
        is_whole = self.verdict_in_scope is Verdict.INTACT and not self.excluded_runs
        has_gaps = any(each.gap and not each.waiver for each in self.tested)
        return is_whole and self.audited_runs > 0 and not has_gaps

    @property
    def conclusion(self) -> Literal["incomplete", "exceptions", "no exceptions"]:
        if self.exceptions:
            return "exceptions"
        return "no exceptions" if self.is_complete else "incomplete"

    @property
    def results(self) -> Counter[str]:
        return Counter(each.result for each in self.tested)

    @property
    def scope(self) -> str:
        return self.plan.masked(self.mask).scope

    @property
    def command(self) -> str:
        """Masked before it is quoted, since quoting can split a credential."""
        inputs = (
            part if part.startswith("--") else self.mask(part) for part in self.inputs.arguments
        )
        return shlex.join(
            ["oag-forensics", "audit", *inputs, *self.plan.masked(self.mask).arguments]
        )

    def size_of(self, table: str) -> int:
        size: int = self.database.value(f"select count(*) from {self.schema}.{table}")
        return size

    def query(self, table: str) -> str:
        is_in_order = table in ("findings", "untested", "sample")
        order = "" if is_in_order else "order by timestamp, run_id, sequence"
        return f"from {self.schema}.{table} {order}"

    def rows(self, table: str) -> Iterator[Row]:
        for row in self.database.stream(self.query(table)):
            yield self.mask.row(row)

    def _create_base_tables(self, database: Database) -> None:
        allowance = f"to_seconds({CLOCK_ALLOWANCE.total_seconds()})"
        latest = literal(self.integrity.checked_at + CLOCK_ALLOWANCE)
        database.run(f"create or replace macro clock_allowance() as {allowance}")
        database.run(f"create or replace macro latest_credible_time() as {latest}::timestamptz")
        unknown_types = [
            row | {"resembles_ours": misspelling_of(row["type"]) is not None}
            for row in database.rows("select distinct type from events")
            if row["type"] not in MODELS
        ]
        columns = {"type": "text", "resembles_ours": "boolean"}
        database.create("unknown_types", columns, unknown_types)
        database.run(script(__package__, "0_base"))

    def _count_runs(self) -> None:
        database, runs = self.database, f"{self.schema}.runs"
        tested = f"trusted_runs semi join {runs} using (run_id)"
        verdicts = database.rows(f"select distinct verdict from {self.schema}.integrity")
        self.verdict_in_scope = worst_of(Verdict(row["verdict"]) for row in verdicts)
        self.audited_runs: int = database.value(f"select count(*) from {runs} where trusted")
        self.excluded_runs: int = database.value(f"select count(*) from {runs} where not trusted")
        self.runs_naming_other_policy: int = database.value(
            f"select count(*) from {tested} where names_other_policy"
        )
        uses = database.rows(f"select policy, count(*) as runs from {tested} group by policy")
        policies = self.tables.policies
        by_digest: Counter[str] = Counter()  # one file may be given twice
        for use in uses if policies else ():
            by_digest[policies[use["policy"]].digest] += use["runs"]
        self.policy_uses: list[tuple[str, int]] = [
            (path, by_digest[policy.digest])
            for path, policy in zip(self.inputs.policy, policies, strict=True)
        ]
        [span] = database.rows(
            f"select min(earliest_at) as first, max(last_at) as last from {tested}"
        )
        self.dates = (span["first"], span["last"] or span["first"]) if span["first"] else None

    def _test(self, control: Control, scope: Scope) -> ControlResult:
        if control.needs_policy and not self.tables.policies:
            found = ControlResult(control, not_run_because="It needs a policy, and none was given.")
        else:
            found = run_control(self.database, control, scope, self.schema)
        if not self.audited_runs and found.result == "not applicable":
            found = ControlResult(control, not_run_because="No trusted run is in scope.")
        waiver = self.plan.waivers.get(control.code) if found.gap else None
        reasons = [(self.mask(lacks), items) for lacks, items in found.reasons]
        return replace(found, waiver=waiver and self.mask(waiver), reasons=reasons)

    def _make_lists(self, scope: Scope) -> None:
        lists, in_scope = script(__package__, "lists"), scope.holds("sequence")
        self.database.run(
            lists.format(results=self.schema, in_scope=in_scope, quick_seconds=QUICK_SECONDS)
        )
        [counts] = self.database.rows(f"from {self.schema}.approvals")
        self.approvals: int = counts["approvals"]
        self.approvals_signed_by_runtime: int = counts["signed_by_runtime"]
        sample = self.plan.sample
        self.database.run(
            _SAMPLE.format(results=self.schema), {"seed": sample.seed, "size": sample.size}
        )
