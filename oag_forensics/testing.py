"""Assertions for your own tests."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from oag_forensics._util.files import StrPath
from oag_forensics.investigate.contracts.contract import Contract, Schema
from oag_forensics.investigate.contracts.review import review_outputs
from oag_forensics.investigate.contracts.rules import Defect, Output, prompt_defects
from oag_forensics.investigate.replay import Recorded, check_gate, check_tool
from oag_forensics.investigate.stages import Stages, StageSource
from oag_forensics.policy import Policy
from oag_forensics.recording.values import plain
from oag_forensics.runtime.prompts import tools_named_in
from oag_forensics.runtime.stages import Call

__all__ = ["Recorded", "assert_prompt_names_only", "assert_stage", "assert_tight_contract"]


def assert_tight_contract(
    contract: type[BaseModel] | Schema,
    outputs: Iterable[Any] | Mapping[str, Iterable[Any]] = (),
    *,
    policy: StrPath | None = None,
    ignore: Collection[str] = (),
) -> None:
    """Fail on any defect. `outputs` may be by provider; `ignore` names codes or fields."""
    by_provider = outputs if isinstance(outputs, Mapping) else {"unnamed": outputs}
    samples = [
        Output(plain(value), name) for name, values in by_provider.items() for value in values
    ]
    roles = None if policy is None else Policy.load(policy).roles
    defects = review_outputs(Contract(contract), samples, roles)
    _fail_on(each for each in defects if each.code not in ignore and each.field not in ignore)


def assert_prompt_names_only(
    prompt: str, tools: Collection[str], *, policy: StrPath | None = None
) -> None:
    """Fail if the prompt names a tool outside `tools`. A policy tells it more names to look for."""
    named = tools_named_in(prompt, () if policy is None else Policy.load(policy).tools)
    _fail_on(prompt_defects(named, tools, None, "the prompt"))


def assert_stage(stages: StageSource, expected: Recorded) -> None:
    """Fail unless the gate or tool does what is expected. Exported regression tests call this."""
    loaded, name = Stages.load(stages), expected.name
    gate, tool = loaded.gates.get(name), loaded.tools.get(name)
    if expected.kind == "gate" and gate:
        outcome = check_gate(gate, expected)
    elif expected.kind == "tool" and tool and tool.mutates is False:
        outcome = check_tool(tool, expected, Call("regression test", "regression test", None, None))
    else:
        safe = " declared with mutates=False" * (expected.kind == "tool")
        raise AssertionError(f"the stages have no {expected.kind} {name}{safe}")
    if outcome.differences:
        lines = [
            f"{d.field}: expected {d.expected!r}, got {d.actual!r}" for d in outcome.differences
        ]
        raise AssertionError(
            "\n".join([f"the {expected.kind} {name}", *lines, outcome.detail or ""])
        )


def _fail_on(defects: Iterable[Defect]) -> None:
    if lines := [f"{each.code} {each.field}: {each.message}" for each in defects]:
        raise AssertionError("\n".join(lines))
