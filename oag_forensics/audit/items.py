"""The rows of an audit's lists. Each class names the table of the audit that it is read from."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar


@dataclass(frozen=True)
class AuditItem:
    """An item in one of an audit's lists. Pass it to `Audit.evidence` to see its events."""

    table: ClassVar[str]
    position: int  # in the whole list, counted from 0
    run_id: str | None  # None if the item is a row of an export
    sequence: int | None


@dataclass(frozen=True)
class ControlException(AuditItem):
    """An item that failed the control `code`."""

    table = "findings"
    code: str
    message: str
    evidence: list[int]  # the sequence numbers of the events that show the exception
    file: str | None
    line: int | None


@dataclass(frozen=True)
class UntestedItem(AuditItem):
    """An item that the control `code` could not test. `lacks` says what evidence is missing."""

    table = "untested"
    code: str
    expected: str | None
    lacks: str
    file: str | None
    line: int | None


@dataclass(frozen=True)
class BlockedAttempt(AuditItem):
    """Something that a person, the runtime or a gate stopped. `guard` says which of them."""

    table = "blocked"
    timestamp: datetime | None
    guard: str
    subject: str | None  # the tool or the gate
    reason: str | None


@dataclass(frozen=True)
class QuickApproval(AuditItem):
    """An approval that came only `seconds` after its request."""

    table = "quick_approvals"
    timestamp: datetime
    approver: str
    tool: str | None
    seconds: float


@dataclass(frozen=True)
class SampledAction(AuditItem):
    """An action that was drawn for manual inspection."""

    table = "sample"
    timestamp: datetime | None
    tool: str | None
    actor: str
    operation_id: str | None
    approved_by: str | None
