"""What the auditor asked for: the scope, own controls, exports, waivers and the sample."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from oag_forensics._util.text import counted, did_you_mean
from oag_forensics.audit.controls import FAMILIES, Control, built_in_controls, read_controls
from oag_forensics.errors import InputError
from oag_forensics.ledger.inputs import Inputs, OneOrMore, as_paths
from oag_forensics.store.filters import Names, Period, When, as_names
from oag_forensics.store.masking import Mask

DEFAULT_ID_COLUMN = "operation_id"


@dataclass(frozen=True)
class SamplePlan:
    """A sample of actions for manual inspection. Anyone can draw it again from its seed."""

    confidence: float = 0.95
    tolerable_rate: float = 0.05
    seed: str = "1"

    def __post_init__(self) -> None:
        for name in ("confidence", "tolerable_rate"):
            if not 1e-9 < getattr(self, name) < 1:
                raise InputError(f"{name} must be a fraction between 0 and 1, such as 0.95 or 0.05")

    @property
    def size(self) -> int:
        """How many items must show no deviation to put the rate below the tolerable one."""
        exact = math.log1p(-self.confidence) / math.log1p(-self.tolerable_rate)
        return max(1, math.ceil(round(exact, 9)))  # rounded so that every machine agrees

    def __str__(self) -> str:
        return (
            f"{self.size:,} items give {self.confidence * 100:g}% confidence of a deviation rate"
            f" below {self.tolerable_rate * 100:g}%, if none of them deviates"
        )


@dataclass(frozen=True)
class AuditPlan:
    """The choices for one audit. Making a plan checks them, so mistakes show before any wait."""

    period: Period = field(default_factory=Period)
    workflows: Sequence[str] = ()
    runs: Sequence[str] = ()
    controls: Sequence[str] = ()  # the paths of the user's own controls
    exports: Sequence[str] = ()
    export_column: str = DEFAULT_ID_COLUMN
    export_tools: Sequence[str] = ()
    waivers: Mapping[str, str] = field(default_factory=dict)
    sample: SamplePlan = field(default_factory=SamplePlan)

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        *,
        since: When = None,
        until: When = None,
        workflow: Names = None,
        runs: Names = None,
        controls: OneOrMore | None = None,
        reconcile: OneOrMore | None = None,
        column: str = DEFAULT_ID_COLUMN,
        tools: Names = None,
        waive: Mapping[str, str] | None = None,
        confidence: float = 0.95,
        tolerable_rate: float = 0.05,
        seed: str | int = 1,
    ) -> Self:
        """Make a plan from the arguments of `Case.audit`, which describes them.

        Args:
            inputs: The evidence. The waivers of its case file are added to `waive`.

        Raises:
            InputError: The period, a control file, a waiver or a sample setting is wrong.
        """
        return cls(
            period=Period.of(since, until),
            workflows=as_names(workflow),
            runs=as_names(runs),
            controls=as_paths(controls),
            exports=list(dict.fromkeys(as_paths(reconcile))),
            export_column=column,
            export_tools=as_names(tools),
            waivers={**inputs.waive, **(waive or {})},
            sample=SamplePlan(confidence, tolerable_rate, str(seed)),
        )

    def __post_init__(self) -> None:
        if not self.exports and (self.export_tools or self.export_column != DEFAULT_ID_COLUMN):
            raise InputError("--tool and --column describe an export, so they need --reconcile")
        known = built_in_controls(*FAMILIES, "reconciliation") + self._own_controls
        codes = Counter(control.code for control in known)
        [(code, uses)] = codes.most_common(1)
        if uses > 1:
            raise InputError(f"two controls are called {code}; rename your own with `-- control:`")
        for code, reason in self.waivers.items():
            if code not in codes:
                hint = did_you_mean(code, codes) or "; if it is your own, pass it with --control"
                raise InputError(f"there is no control {code!r} to waive{hint}")
            if not (isinstance(reason, str) and reason.strip()):
                raise InputError(f'the waiver of {code} needs a reason, as in --waive {code}="why"')

    @property
    def controls_to_run(self) -> list[Control]:
        families = (*FAMILIES, "reconciliation") if self.exports else FAMILIES
        return built_in_controls(*families) + self._own_controls

    def describe_scope(self, mask: Mask) -> str:
        parts = [str(self.period), ", ".join(map(mask, self.workflows)) or "all workflows"]
        if self.runs:
            parts.append(counted(len(self.runs), "chosen run"))
        return "; ".join(parts)

    def command_options(self, mask: Mask) -> list[str]:
        """The options of `oag-forensics audit` that make this plan again."""
        options = {
            "--workflow": mask(self.workflows),
            "--run": mask(self.runs),
            "--control": mask(self.controls),
            "--reconcile": mask(self.exports),
            "--column": [self.export_column] if self.exports else [],
            "--tool": mask(self.export_tools),
            "--waive": [f"{code}={mask(reason)}" for code, reason in self.waivers.items()],
            "--confidence": [str(self.sample.confidence)],
            "--tolerable-rate": [str(self.sample.tolerable_rate)],
            "--seed": [self.sample.seed],
        }
        return self.period.arguments + [
            part for flag, values in options.items() for value in values for part in (flag, value)
        ]

    @cached_property
    def _own_controls(self) -> list[Control]:
        return [control for path in self.controls for control in read_controls(path)]


def parse_waivers(texts: Iterable[str]) -> dict[str, str]:
    """Turn waivers that are written as `CODE=REASON` into the `waive` argument of an audit.

    Raises:
        InputError: One control is given two different reasons.
    """
    waivers: dict[str, str] = {}
    for text in texts:
        code, _, reason = (part.strip() for part in text.partition("="))
        if waivers.setdefault(code, reason) != reason:
            raise InputError(f"there are two reasons for waiving {code}; give only one")
    return waivers
