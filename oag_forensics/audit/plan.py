"""What the auditor asked for: the scope, own controls, exports, waivers and the sample."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from oag_forensics._util.text import counted
from oag_forensics.audit.rules import FAMILIES, Control, built_in, read_controls
from oag_forensics.audit.sampling import SamplePlan
from oag_forensics.audit.waivers import check_waivers
from oag_forensics.errors import InputError
from oag_forensics.store.filters import Period
from oag_forensics.store.masking import Mask

DEFAULT_COLUMN = "operation_id"


@dataclass(frozen=True)
class AuditPlan:
    period: Period = field(default_factory=Period)
    workflows: Sequence[str] = ()
    runs: Sequence[str] = ()
    controls: Sequence[str] = ()
    exports: Sequence[str] = ()
    export_column: str = DEFAULT_COLUMN
    export_tools: Sequence[str] = ()
    waivers: Mapping[str, str] = field(default_factory=dict)
    sample: SamplePlan = field(default_factory=SamplePlan)

    def __post_init__(self) -> None:
        if not self.exports and (self.export_tools or self.export_column != DEFAULT_COLUMN):
            raise InputError("--tool and --column describe an export, so they need --reconcile")

    def read_controls(self) -> list[Control]:
        """The controls to run. Raises InputError if one cannot be read, or a waiver is wrong."""
        own = [control for path in self.controls for control in read_controls(path)]
        codes = Counter(each.code for each in built_in(*FAMILIES, "reconciliation") + own)
        [(code, uses)] = codes.most_common(1)
        if uses > 1:
            raise InputError(f"two controls are called {code}")
        check_waivers(self.waivers, codes)
        return built_in(*FAMILIES, *(["reconciliation"] if self.exports else [])) + own

    def masked(self, mask: Mask) -> Self:
        """For showing: the names in it are the ledger's."""
        names = ("workflows", "runs", "controls", "exports", "export_tools")
        waivers = {code: mask(reason) for code, reason in self.waivers.items()}
        return replace(self, waivers=waivers, **{n: mask(getattr(self, n)) for n in names})

    @property
    def scope(self) -> str:
        runs = counted(len(self.runs), "chosen run") if self.runs else None
        return "; ".join(
            filter(None, (str(self.period), ", ".join(self.workflows) or "all workflows", runs))
        )

    @property
    def arguments(self) -> list[str]:
        lists = {"--workflow": self.workflows, "--run": self.runs, "--control": self.controls}
        if self.exports:
            lists |= {"--reconcile": self.exports, "--column": [self.export_column]}
            lists |= {"--tool": self.export_tools}
        lists |= {
            "--waive": [f"{code}={reason}" for code, reason in self.waivers.items()],
            "--confidence": [str(self.sample.confidence)],
            "--tolerable-rate": [str(self.sample.tolerable_rate)],
            "--seed": [self.sample.seed],
        }
        named = [
            part for flag, values in lists.items() for value in values for part in (flag, value)
        ]
        return self.period.arguments + named
