"""What a step can raise. A workflow may catch a `RunError`; one that is not caught ends the run.

Do not reword the message of a `RunError` that the runtime raises, or a `reason` or `error` that it
records. Replay compares these texts with the recorded ones, and a workflow may have passed one to
a later step, which a resumed run compares too.
"""

from typing import Any

from oag_forensics.errors import ForensicsError


class RunError(ForensicsError):
    """A step did not succeed."""

    @property
    def reason(self) -> str:
        """The part of the message that may be written to the ledger."""
        return str(self)


class RefusedError(RunError):
    """The policy or a tool's contract forbids the step. Nothing ran."""


class ApprovalDeniedError(RefusedError):
    """A person rejected the action, or its approval expired. If not caught, it abandons the run."""


class ToolError(RunError):
    """A tool raises this to say that it failed and had no effect. `retry` asks to try again."""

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
    """A provider raises this for a temporary error, such as a rate limit, so that it is retried.

    `retry_after` is the number of seconds that the server asked us to wait.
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
    """Stops the workflow. It is not an `Exception`, so `except Exception` does not catch it."""


class Waiting(Stop):
    """The run needs a person: to approve an action, or to repair the policy or the clock."""


class OutOfTime(Stop):
    """The run is past its `max_seconds`."""


class Diverged(Stop):
    """The workflow does something other than what the run's events show.

    For a tool call, `recorded` is the recorded event, and `called` has the new `tool` and `input`.
    """

    def __init__(
        self,
        message: str,
        recorded: dict[str, Any] | None = None,
        called: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.recorded, self.called = recorded, called


class CannotRecord(Stop):
    """The ledger, a payload or the policy cannot be written or read, so the run must not go on."""
