"""What a step can raise. A workflow may catch a `RunError`; uncaught, it ends the run."""

from typing import Any

from oag_forensics.errors import ForensicsError


class RunError(ForensicsError):
    """A step did not succeed."""

    @property
    def reason(self) -> str:
        """As much of the message as may enter the ledger."""
        return str(self)


class RefusedError(RunError):
    """The policy or a tool's contract forbids the step. Nothing ran."""


class ApprovalDeniedError(RefusedError):
    """A person rejected the action, or its approval ran out. Uncaught, it abandons the run."""


class ToolError(RunError):
    """A tool failed and had no effect. A tool raises it to say so; `retry` asks for another try."""

    def __init__(self, message: str, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry


class OutcomeUnknownError(RunError):
    """A mutation may or may not have taken effect, and trying again is not safe."""


class InvalidOutputError(OutcomeUnknownError):
    """A mutation took effect, but its output does not fit its type or could not be stored."""

    def __init__(self, message: str = "", operation_id: str | None = None) -> None:
        super().__init__(message)
        self.operation_id = operation_id


class TransientProviderError(Exception):
    """A provider raises this for an error that may pass, such as a rate limit, to be asked again.

    `retry_after` is the number of seconds that its server asked us to wait.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelFailedError(RunError):
    """No provider gave a usable answer."""


class GateFailedError(RunError):
    """The artifact was not delivered. `output` is what the gates' commands printed."""

    def __init__(self, reason: str = "", output: str = "") -> None:
        super().__init__(f"{reason}\n{output}" if output else reason)
        self._reason, self.output = str(reason), output

    @property
    def reason(self) -> str:
        return self._reason


class Stop(BaseException):
    """Leaves the workflow. It is no `Exception`, so that the workflow's handlers let it through."""


class Waiting(Stop):
    """An action needs a person."""


class OutOfTime(Stop):
    """The run is past its `max_seconds`."""


class Diverged(Stop):
    """The workflow takes another path than its record shows.

    At a tool call, `recorded` is the event there, and `called` has the `tool` and `input` now.
    """

    def __init__(
        self,
        message: str,
        recorded: dict[str, Any] | None = None,
        called: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.recorded, self.called = recorded, called


class Unrecorded(Stop):
    """The evidence could not be stored or read, so nothing more may happen."""
