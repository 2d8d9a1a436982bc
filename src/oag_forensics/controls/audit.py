"""An audit: every control over the whole population in scope."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from oag_forensics.controls.reconciliation import Reconciliation, load_export
from oag_forensics.controls.rules import FAMILIES, Control, built_in, read_controls
from oag_forensics.controls.sampling import SamplePlan
from oag_forensics.controls.scoping import Scope, choose_scope
from oag_forensics.controls.testing import Tested, run_control
from oag_forensics.database import Row, script
from oag_forensics.errors import InputError
from oag_forensics.inputs import Inputs
from oag_forensics.tables import Tables
from oag_forensics.tables.masking import Mask
from oag_forensics.tables.scope import Period
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.integrity import Integrity
from oag_forensics.words import counted

QUICK_SECONDS = 10
_FINDINGS = """
create table {results}.findings (code text, run_id text, sequence bigint, file text, line bigint,
                                 message text, expected text, happened text, evidence bigint[]);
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


@dataclass(frozen=True)
class AuditPlan:
    period: Period = field(default_factory=Period)
    workflows: Sequence[str] = ()
    runs: Sequence[str] = ()
    controls: Sequence[str] = ()
    export: str | None = None
    export_column: str = "operation_id"
    export_tools: Sequence[str] = ()
    sample: SamplePlan = field(default_factory=SamplePlan)

    def masked(self, mask: Mask) -> Self:
        """For showing: the names in it are the ledger's."""
        names = ("workflows", "runs", "controls", "export", "export_tools")
        return replace(self, **{name: mask(getattr(self, name)) for name in names})

    @property
    def scope(self) -> str:
        runs = counted(len(self.runs), "chosen run") if self.runs else None
        return "; ".join(
            filter(None, (str(self.period), ", ".join(self.workflows) or "all workflows", runs))
        )

    @property
    def arguments(self) -> list[str]:
        lists = {"--workflow": self.workflows, "--run": self.runs, "--control": self.controls}
        if self.export:
            lists |= {"--reconcile": [self.export], "--column": [self.export_column]}
            lists |= {"--tool": self.export_tools}
        lists |= {
            "--confidence": [str(self.sample.confidence)],
            "--tolerable-rate": [str(self.sample.tolerable_rate)],
            "--seed": [self.sample.seed],
        }
        named = [
            part for flag, values in lists.items() for value in values for part in (flag, value)
        ]
        return self.period.arguments + named


class AuditResults:
    """Its lists are tables in `self.schema`, which lasts as long as it does. `rows` masks them."""

    def __init__(
        self, tables: Tables, integrity: Integrity, inputs: Inputs, plan: AuditPlan
    ) -> None:
        self.tables, self.integrity, self.inputs, self.plan = tables, integrity, inputs, plan
        self.reconciliation: Reconciliation | None = None
        controls = _controls(plan)
        # The search for credentials fills the time in which the script leaves a core idle.
        with ThreadPoolExecutor(1) as aside:
            mask = aside.submit(lambda: tables.mask)
            self.database = tables.trusted
            tables.once("controls", lambda database: database.run(script(__package__, "0_base")))
            self.mask = mask.result()
        with self.database.exclusive():
            self.schema = tables.schema_for(self, "audit")
            self.database.run(_FINDINGS.format(results=self.schema))
            scope = choose_scope(self.database, self.schema, plan.period, plan.workflows, plan.runs)
            self._count_runs()
            if plan.export:
                self.reconciliation = load_export(
                    self.database, plan.export, plan.export_column, plan.export_tools
                )
            self.tested = [self._test(control, scope) for control in controls]
            self._make_lists(scope)

    @property
    def exceptions(self) -> int:
        return sum(each.exceptions for each in self.tested)

    @property
    def is_complete(self) -> bool:
        return self.integrity.verdict is Verdict.INTACT and self.audited_runs > 0

    @property
    def conclusion(self) -> Literal["incomplete", "exceptions", "no exceptions"]:
        if not self.is_complete:
            return "incomplete"
        return "exceptions" if self.exceptions else "no exceptions"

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
        order = "" if table in ("findings", "sample") else "order by timestamp, run_id, sequence"
        return f"from {self.schema}.{table} {order}"

    def rows(self, table: str) -> Iterator[Row]:
        for row in self.database.stream(self.query(table)):
            yield self.mask.row(row)

    def _count_runs(self) -> None:
        database, runs = self.database, f"{self.schema}.runs"
        tested = f"trusted_runs semi join {runs} using (run_id)"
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

    def _test(self, control: Control, scope: Scope) -> Tested:
        if control.needs_policy and not self.tables.policies:
            return Tested(control, 0, 0, 0, lacks_policy=True)
        return run_control(self.database, control, scope, f"{self.schema}.findings")

    def _make_lists(self, scope: Scope) -> None:
        lists, in_scope = script(__package__, "lists"), scope.holds("sequence")
        self.database.run(
            lists.format(results=self.schema, in_scope=in_scope, quick_seconds=QUICK_SECONDS)
        )
        sample = self.plan.sample
        self.database.run(
            _SAMPLE.format(results=self.schema), {"seed": sample.seed, "size": sample.size}
        )


def _controls(plan: AuditPlan) -> list[Control]:
    own = [control for path in plan.controls for control in read_controls(path)]
    controls = built_in(*FAMILIES, *(["reconciliation"] if plan.export else [])) + own
    [(code, uses)] = Counter(control.code for control in controls).most_common(1)
    if uses > 1:
        raise InputError(f"two controls are called {code}")
    return controls
