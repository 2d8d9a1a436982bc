"""Running one gate or tool on a recorded input, and comparing the result with the record."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from oag_forensics.investigate.differences import Difference, MaskFunction, field_differences
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import redact, redact_certain
from oag_forensics.recording.values import from_bytes, to_bytes
from oag_forensics.runtime.failures import Failure
from oag_forensics.runtime.stages import Call, Gate, Tool


@dataclass(frozen=True)
class Recorded:
    """A recorded call of a gate or a tool. Exported regression tests hold a list of these.

    Attributes:
        succeeded: Whether the gate passed, or the tool completed.
        output: The tool's output. It is None for a gate, and for an output that is withheld.
        error_type: The type of the recorded error. Raising it again does not count as a crash.
    """

    sequence: int
    kind: Literal["gate", "tool"]
    name: str
    input: bytes
    succeeded: bool
    output_digest: str | None = None
    output: bytes | None = None
    error_type: str | None = None


@dataclass(frozen=True)
class StageResult:
    """One replayed stage. If it ran, `recorded` is set, and the last two fields say what it did."""

    sequence: int
    kind: Literal["gate", "tool"]
    name: str
    result: str  # same, diverged, refused, no_payload or no_stage
    detail: str | None = None
    differences: list[Difference] = field(default_factory=list)
    recorded: Recorded | None = None
    succeeded: bool = False
    output: bytes | None = None


def check_gate(gate: Gate, recorded: Recorded, mask: MaskFunction = redact) -> StageResult:
    failure = gate.failure(recorded.input)
    return _result(recorded, _outcome_differences(recorded, failure, mask), failure)


def check_tool(
    tool: Tool[Any], recorded: Recorded, call: Call, mask: MaskFunction = redact
) -> StageResult:
    try:
        returned = tool.run(from_bytes(recorded.input, tool.input_type), call, tool.timeout)
        output = to_bytes(returned)
    except Exception as error:
        failure = Failure.raised(error, tool.function)
        return _result(recorded, _outcome_differences(recorded, failure, mask), failure)
    if not recorded.succeeded:
        found = _outcome_differences(recorded, None, mask)
    elif recorded.output_digest in {digest_of(form) for form in _stored_forms(tool, output)}:
        found = []
    elif recorded.output is None:
        digests = mask(recorded.output_digest), digest_of(output)
        found = [Difference("(digest only: withheld)", *digests)]
    else:
        actual = from_bytes(output)
        is_same_text = isinstance(actual, str) and actual.encode() == recorded.output
        found = [] if is_same_text else field_differences(from_bytes(recorded.output), actual, mask)
    return _result(recorded, found, None, output)


def _outcome_differences(
    recorded: Recorded, failure: Failure | None, mask: MaskFunction
) -> list[Difference]:
    name, success = ("verdict", "passed") if recorded.kind == "gate" else ("outcome", "completed")
    was, now = success if recorded.succeeded else "failed", "failed" if failure else success
    if was != now:
        return [Difference(name, was, now)]
    # A stage with a bug fails too, but that is not the failure that was recorded.
    if failure and failure.crash not in (None, recorded.error_type):
        return [Difference("failure", mask(recorded.error_type) or "a refusal", failure.crash)]
    return []


def _stored_forms(tool: Tool[Any], output: bytes) -> Iterator[bytes]:
    """Each form in which a runtime may have stored the output: as is, validated or redacted."""
    forms = [output]
    with suppress(Exception):  # the user's own validators can raise anything
        forms.append(to_bytes(tool.read_output(output)))
    for form in forms:
        yield form
        yield from (to_bytes(remove(from_bytes(form))) for remove in (redact_certain, redact))


def _result(
    recorded: Recorded,
    differences: list[Difference],
    failure: Failure | None,
    output: bytes | None = None,
) -> StageResult:
    stage = (recorded.sequence, recorded.kind, recorded.name)
    result, detail = "diverged" if differences else "same", str(failure) if failure else None
    return StageResult(*stage, result, detail, differences, recorded, not failure, output)
