"""Describes why a gate, a rule or a tool failed, and tells a deliberate refusal from a crash."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from oag_forensics.ledger.credentials import redact
from oag_forensics.recording.values import unwrapped
from oag_forensics.runtime.errors import GateFailedError, RunError

_REFUSALS = (ValueError, AssertionError, RunError)  # a pydantic ValidationError is a ValueError
_GENERIC_ERRORS = RuntimeError.__mro__
_ERROR_TYPE = re.compile(r"(?:\w+\.)*(\w+)(?::|$)|(returned \w+, not True or False)")
_EXCERPT_LENGTH = 1500


@dataclass(frozen=True)
class Failure:
    """Why a gate, a rule or a tool did not succeed.

    Attributes:
        reason: The text for the ledger.
        crash: None for a refusal. For a crash, what `error_type_in` finds in `reason`.
        output: What a command printed. It may quote a payload, so it stays out of the ledger.
    """

    reason: str
    crash: str | None = None
    output: str = ""

    @classmethod
    def raised(cls, error: Exception, by: Callable[..., Any]) -> Self:
        is_refusal = isinstance(error, _REFUSALS) or _is_own_refusal(type(error), by)
        output = error.output if isinstance(error, GateFailedError) else ""
        return cls(describe(error), None if is_refusal else type(error).__name__, output)

    @classmethod
    def answered(cls, answer: object) -> Self | None:
        """None if the answer is True. A forgotten `return` or an error message must not pass."""
        if type(answer).__name__ == "bool":  # by name, so that numpy's bool counts too
            return None if answer else cls("returned False")
        reason = f"returned {type(answer).__name__}, not True or False"
        return cls(reason, reason)

    def excerpt(self, redact_text: Callable[[str], str] = redact) -> str:
        """The last whole lines of the output, redacted."""
        text = redact_text(self.output)  # before the cut, which could split a credential
        return "\n".join(text[-_EXCERPT_LENGTH:].splitlines()[len(text) > _EXCERPT_LENGTH :])

    def __str__(self) -> str:
        return f"{self.reason}\n{self.excerpt()}".rstrip()


def describe(error: BaseException) -> str:
    """The exception's type and message, in the form that the ledger records."""
    text = error.reason if isinstance(error, RunError) else str(error)
    text = text.encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def error_type_in(reason: str | None) -> str | None:
    """The type that a recorded reason starts with, as in `KeyError: 'total'`."""
    found = _ERROR_TYPE.match(reason or "")
    return (found[1] or found[2]) if found else None


def _is_own_refusal(kind: type, stage: Callable[..., Any]) -> bool:
    """Whether this is the user's own exception class, and extends no error such as `OSError`."""
    own_package = _package_of(unwrapped(stage))
    packages = {_package_of(base) for base in kind.__mro__ if base not in _GENERIC_ERRORS}
    return bool(packages) and not any(map(_is_library, packages - {own_package}))


def _package_of(defined: object) -> str:
    return str(getattr(defined, "__module__", "")).partition(".")[0]


def _is_library(package: str) -> bool:
    """Whether the package is part of Python, or was put in place by an installer such as pip."""
    if package in sys.stdlib_module_names:
        return True
    module = sys.modules.get(package)
    places = getattr(module, "__path__", None) or filter(None, [getattr(module, "__file__", None)])
    # An installer leaves a .dist-info folder beside what it installs, wherever that is.
    return any(any(Path(place).parent.glob("*.dist-info")) for place in places)
