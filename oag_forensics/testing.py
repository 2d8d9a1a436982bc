"""Assertions for your own tests of contracts, prompts, gates and tools."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from oag_forensics._util.files import StrPath
from oag_forensics.investigate.contracts.contract import Contract, Schema
from oag_forensics.investigate.contracts.prompts import prompt_defects, tools_named_in
from oag_forensics.investigate.contracts.rules import Defect, ModelOutput, contract_defects
from oag_forensics.investigate.stage_checks import Recorded, check_gate, check_tool
from oag_forensics.investigate.stages import Stages, StageSource
from oag_forensics.policy import Policy
from oag_forensics.recording.values import plain
from oag_forensics.runtime.stages import Call

__all__ = ["Recorded", "assert_prompt_names_only", "assert_stage", "assert_tight_contract"]


def assert_tight_contract(
    contract: type[BaseModel] | Schema,
    outputs: Iterable[Any] | Mapping[str, Iterable[Any]] = (),
    *,
    policy: StrPath | None = None,
    ignore: Collection[str] = (),
) -> None:
    """Raise `AssertionError` if the contract review finds a defect.

    Args:
        contract: A pydantic model or a JSON Schema.
        outputs: Example outputs, or a mapping from each provider's name to its outputs.
        policy: A policy file. Without one, fields that name a role are not checked as roles.
        ignore: The defect codes and the fields to leave out.
    """
    by_provider = outputs if isinstance(outputs, Mapping) else {"unnamed": outputs}
    examples = [
        ModelOutput(plain(value), name) for name, values in by_provider.items() for value in values
    ]
    roles = None if policy is None else Policy.load(policy).roles
    defects = contract_defects(Contract(contract), examples, roles)
    _fail_on(each for each in defects if each.code not in ignore and each.field not in ignore)


def assert_prompt_names_only(
    prompt: str, tools: Collection[str], *, policy: StrPath | None = None
) -> None:
    """Raise `AssertionError` if the prompt names a tool that the agent does not have.

    Args:
        prompt: The prompt's text.
        tools: The names of the agent's tools.
        policy: A policy file, whose tool names are looked for in the prompt as well.
    """
    named = tools_named_in(prompt, () if policy is None else Policy.load(policy).tools)
    _fail_on(prompt_defects(named, tools, None))


def assert_stage(stages: StageSource, expected: Recorded) -> None:
    """Raise `AssertionError` unless a gate or tool does what is expected. Exported tests call this.

    Args:
        stages: Your gates and tools, or Python files that define them.
        expected: The input and the expected result. A tool must be declared with `mutates=False`.
    """
    loaded, name = Stages(stages), expected.name
    gate, tool = loaded.gates.get(name), loaded.tools.get(name)
    if expected.kind == "gate" and gate:
        result = check_gate(gate, expected)
    elif expected.kind == "tool" and tool and tool.mutates is False:
        result = check_tool(tool, expected, Call("regression test", "regression test", None, None))
    else:
        safe = " declared with mutates=False" if expected.kind == "tool" else ""
        raise AssertionError(f"the stages have no {expected.kind} {name}{safe}")
    if result.differences:
        lines = [f"the {expected.kind} {name} did not do what was expected"]
        lines += (f"{field}: expected {a!r}, got {b!r}" for field, a, b in result.differences)
        raise AssertionError("\n".join([*lines, result.detail or ""]))


def _fail_on(defects: Iterable[Defect]) -> None:
    if lines := [f"{each.code} {each.field}: {each.message}" for each in defects]:
        raise AssertionError("\n".join(lines))
