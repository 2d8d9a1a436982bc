"""Why a gate, a rule or a tool did not succeed, and whether it said no or broke."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self

from oag_forensics.ledger.credentials import redact
from oag_forensics.recording.values import underlying
from oag_forensics.runtime.errors import GateFailedError, RunError

_REFUSALS = (ValueError, AssertionError, RunError)  # a pydantic ValidationError is a ValueError
_PLAIN_BASES = RuntimeError.__mro__
_INSTALLED = {"site-packages", "dist-packages"}
_ERROR_TYPE = re.compile(r"(?:\w+\.)*(\w+)(?::|$)|(returned \w+, not True or False)")
_KEPT_OUTPUT = 1500


@dataclass(frozen=True)
class Failure:
    """`reason` may enter the ledger. `output`, what a command printed, may quote a payload.

    `crash` is None for a refusal, and otherwise what `error_type_in` finds in the reason.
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
        """Only True passes: a forgotten `return`, or an error message, must not."""
        if type(answer).__name__ == "bool":  # numpy's too
            return None if answer else cls("returned False")
        reason = f"returned {type(answer).__name__}, not True or False"
        return cls(reason, reason)

    def excerpt(self, clean: Callable[[str], str] = redact) -> str:
        """The output's last lines. Cleaned first, as redaction would not know half a credential."""
        text = clean(self.output)
        return "\n".join(text[-_KEPT_OUTPUT:].splitlines()[len(text) > _KEPT_OUTPUT :])

    def __str__(self) -> str:
        return f"{self.reason}\n{self.excerpt()}".rstrip()


def describe(error: BaseException) -> str:
    text = error.reason if isinstance(error, RunError) else str(error)
    text = text.encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def error_type_in(reason: str | None) -> str | None:
    """The type that a recorded reason starts with, as in `KeyError: 'total'`."""
    found = _ERROR_TYPE.match(reason or "")
    return (found[1] or found[2]) if found else None


def _is_own_refusal(kind: type, stage: Callable[..., Any]) -> bool:
    """A class of the user's own says no, unless it extends an error such as OSError."""
    home = _package_of(underlying(stage))
    return kind not in _PLAIN_BASES and all(
        base in _PLAIN_BASES or _package_of(base) == home or not _is_library(_package_of(base))
        for base in kind.__mro__
    )


def _package_of(defined: object) -> str:
    return str(getattr(defined, "__module__", "")).partition(".")[0]


def _is_library(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in sys.stdlib_module_names or not _INSTALLED.isdisjoint(PurePath(file).parts)
