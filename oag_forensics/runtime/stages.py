"""Tools and gates, together called stages: the functions that the runtime and replay call."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar, get_args

from oag_forensics.errors import InputError
from oag_forensics.recording.values import (
    annotation_of,
    from_bytes,
    is_model,
    json_schema,
    permits_unknown_fields,
)
from oag_forensics.runtime.failures import Failure
from oag_forensics.runtime.timeouts import call_with_timeout

Output = TypeVar("Output", covariant=True)


@dataclass(frozen=True)
class Call:
    """What a tool can know about its call. `idempotency_key` is None unless the tool mutates."""

    run_id: str
    actor: str
    tenant: str | None
    idempotency_key: str | None
    attempt: int = 1


def _invoke(function: Callable[..., Any], request: object, call: Call) -> Any:
    """Pass `call` to the parameter that asks for it, or else to a second one without a default.

    Any other parameter keeps its default: a `dry_run=False` must never receive a `Call`.
    """
    _, *others = inspect.signature(function).parameters.values()
    named = [each for each in others if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    second = next((each for each in named if each.kind is not each.KEYWORD_ONLY), None)
    asking = next(filter(_asks_for_call, named), None)
    if second and (second is asking or (not asking and second.default is second.empty)):
        return function(request, call)
    return function(request, **{asking.name: call}) if asking else function(request)


def _asks_for_call(parameter: inspect.Parameter) -> bool:
    hint = parameter.annotation
    if isinstance(hint, str):  # under `from __future__ import annotations`
        hint = Call if re.search(r"\bCall\b", hint) else None
    return parameter.name == "call" or Call in (hint, *get_args(hint))


@dataclass(frozen=True, eq=False)
class Tool(Generic[Output]):
    """A function declared with `@oag.tool`."""

    name: str
    function: Callable[..., Output]
    mutates: bool | None
    idempotent: bool
    rules: Sequence[Callable[..., bool]]
    destination: Callable[[Any], str] | str | None
    timeout: float

    def __call__(self, *arguments: Any) -> Output:
        """Call the plain function, as in a unit test. Nothing is checked or recorded."""
        return self.function(*arguments)

    @cached_property
    def input_type(self) -> Any:
        return annotation_of(self.function, 0)

    @cached_property
    def output_type(self) -> Any:
        return annotation_of(self.function, None)

    def read_output(self, payload: bytes) -> Any:
        return from_bytes(
            payload, self.output_type, models_decide_extras=self._permits_unknown_fields
        )

    @cached_property
    def _permits_unknown_fields(self) -> bool:
        return permits_unknown_fields(self.output_type)

    def check_is_typed(self) -> None:
        if not (is_model(self.input_type) and is_model(self.output_type)):
            raise InputError(f"the tool {self.name} must take and return pydantic models")

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The description of the tool that a model is given."""
        return {
            "name": self.name,
            "description": inspect.getdoc(self.function) or "",
            "input": json_schema(self.input_type),
            "output": json_schema(self.output_type),
        }

    def run(self, request: object, call: Call, seconds: float) -> Any:
        return call_with_timeout(
            min(self.timeout, seconds), lambda: _invoke(self.function, request, call)
        )

    def failed_rule(self, request: object, call: Call, seconds: float) -> str | None:
        for rule in self.rules:
            ask = partial(_invoke, rule, request, call)
            if failure := _failure(rule, ask, min(self.timeout, seconds)):
                return f"the rule {getattr(rule, '__name__', rule)} failed: {failure.reason}"
        return None


@dataclass(frozen=True, eq=False)
class Gate:
    """A function declared with `@oag.gate`."""

    name: str
    function: Callable[[Any], bool]
    timeout: float

    def __call__(self, artifact: Any) -> bool:
        return self.function(artifact)

    @cached_property
    def input_type(self) -> Any:
        return annotation_of(self.function, 0)

    def failure(self, payload: bytes, seconds: float = float("inf")) -> Failure | None:
        """Why the artifact fails the gate, or None if it passes."""

        def ask() -> bool:
            return self.function(from_bytes(payload, self.input_type))

        return _failure(self.function, ask, min(self.timeout, seconds))


def _failure(
    function: Callable[..., Any], ask: Callable[[], object], seconds: float
) -> Failure | None:
    try:
        return Failure.answered(call_with_timeout(seconds, ask))
    except Exception as error:
        return Failure.raised(error, function)


def tool(
    name: str,
    *,
    mutates: bool | None = None,
    idempotent: bool = False,
    rules: Sequence[Callable[..., bool]] = (),
    destination: Callable[[Any], str] | str | None = None,
    timeout: float = 300,
) -> Callable[[Callable[..., Output]], Tool[Output]]:
    """Declare a function as a tool. It must take a pydantic model and return one.

    Args:
        name: The tool's name in the policy.
        mutates: Whether it changes anything outside. By default the policy decides, and without a
            policy it is taken to mutate. A mutation's output needs an `operation_id`.
        idempotent: Whether the outside system honours `Call.idempotency_key`. If so, an attempt
            with an unknown outcome is retried.
        rules: Functions of the input that must each return True before the tool runs.
        destination: What the action affects, shown to the approver: text, or a function of the
            input.
        timeout: The seconds allowed for one attempt.

    Raises:
        InputError: The decorator was used without a name.
    """
    _check_name(name, "tool")
    return lambda function: Tool(name, function, mutates, idempotent, rules, destination, timeout)


def gate(name: str, *, timeout: float = 300) -> Callable[[Callable[[Any], bool]], Gate]:
    """Declare a function as a gate. An artifact passes only if the function returns True.

    Args:
        name: The gate's name in the policy.
        timeout: The seconds after which the artifact fails.

    Raises:
        InputError: The decorator was used without a name.
    """
    _check_name(name, "gate")
    return lambda function: Gate(name, function, timeout)


def _check_name(name: object, kind: str) -> None:
    if not isinstance(name, str):
        raise InputError(f'write @oag.{kind}("name"), with the name that the policy uses')
