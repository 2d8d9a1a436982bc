"""A workflow engine that enforces a policy and records each run in a signed ledger."""

from oag_forensics.runtime.agents import Agent
from oag_forensics.runtime.approver import Approver
from oag_forensics.runtime.commands import command_gate
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    GateFailedError,
    InvalidOutputError,
    ModelFailedError,
    OutcomeUnknownError,
    RefusedError,
    RunError,
    ToolError,
    TransientProviderError,
)
from oag_forensics.runtime.providers import (
    ModelReply,
    ModelRequest,
    Provider,
    RecordedProvider,
    ScriptedProvider,
    ToolCall,
)
from oag_forensics.runtime.request import Request
from oag_forensics.runtime.run import Run
from oag_forensics.runtime.runtime import Outcome, Runtime
from oag_forensics.runtime.stages import Call

__all__ = [
    "Agent",
    "ApprovalDeniedError",
    "Approver",
    "Call",
    "GateFailedError",
    "InvalidOutputError",
    "ModelFailedError",
    "ModelReply",
    "ModelRequest",
    "Outcome",
    "OutcomeUnknownError",
    "Provider",
    "RecordedProvider",
    "RefusedError",
    "Request",
    "Run",
    "RunError",
    "Runtime",
    "ScriptedProvider",
    "ToolCall",
    "ToolError",
    "TransientProviderError",
    "command_gate",
]
