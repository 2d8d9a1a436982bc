"""Checks what a tool returned, and turns a finished action into a value or an error."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.redaction import RedactingStore
from oag_forensics.recording.values import from_bytes
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    InvalidOutputError,
    OutcomeUnknownError,
    RefusedError,
    ToolError,
)
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.progress import ActionHistory
from oag_forensics.runtime.proposals import Proposal
from oag_forensics.runtime.stages import Tool


@dataclass(frozen=True)
class ToolOutput:
    """`problem` says why the output is unusable, if it is. Only a mutation has `operation_id`."""

    payload: bytes | None
    operation_id: str | None
    problem: str | None
    duration_ms: int


# Results of mutations whose `tool.completed` could not be written, keyed by the ledger's path and
# the `previous_digest` of their `tool.started`. They are kept only in memory, because anyone
# who could edit a file of them could make the runtime sign a false result.
UNRECORDED_OUTPUTS: dict[tuple[Path, str], ToolOutput] = {}


def checked_output(
    store: RedactingStore, tool: Tool[Any], returned: object, is_mutation: bool, duration_ms: int
) -> ToolOutput:
    payload = problem = None
    try:
        payload = store.encode(returned)
        returned = tool.read_output(payload)
        payload = store.encode(returned)
    except Exception as error:
        problem = describe(error)
    operation_id = _operation_id(returned) if is_mutation else None
    if is_mutation and not operation_id:
        problem = problem or "the mutation returned no operation_id"
    return ToolOutput(payload, operation_id, problem, duration_ms)


def result_of(
    end: Fields, history: ActionHistory, proposal: Proposal, store: RedactingStore
) -> Any:
    """Return the output of a finished action, or raise the error that its events show."""
    why = f"{proposal.name}: {end.get('error') or end.get('reason') or 'no reason given'}"
    if end["type"] == "tool.completed":
        if "error" in end:
            raise InvalidOutputError(why, end.get("operation_id"))
        payload = store.get(end["output_digest"])
        return proposal.tool.read_output(payload) if proposal.tool else from_bytes(payload)
    if history.is_unknown:
        raise OutcomeUnknownError(f"the outcome is unknown for {why}")
    if end["type"] == "approval.rejected":
        raise ApprovalDeniedError(f"{end['actor']} rejected {why}")
    if end["type"] == "tool.rejected":
        raise (ApprovalDeniedError if end.get("not_approved") else RefusedError)(why)
    raise ToolError(why)


def _operation_id(output: object) -> str | None:
    """Read the id even from an output that does not fit the tool's type."""
    if isinstance(output, dict):
        found = output.get("operation_id")
    else:
        found = getattr(output, "operation_id", None)
    return None if found is None else str(found).encode(errors="backslashreplace").decode()
