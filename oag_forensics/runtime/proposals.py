"""A tool call that a workflow or a model asks for, and the checks of its input."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from oag_forensics._util.text import printable, shortened
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import REDACTED
from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.redaction import RedactingStore
from oag_forensics.recording.values import as_type, from_bytes, to_bytes
from oag_forensics.runtime.errors import RefusedError
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.stages import Call, Tool
from oag_forensics.runtime.timeouts import call_with_timeout


@dataclass(frozen=True)
class CheckedCall:
    tool: Tool[Any]
    request: Any
    destination: str | None


class Proposal:
    """A tool call that has not been checked yet.

    Attributes:
        given: The input as the caller gave it, redacted.
        payload: The same input with its defaults filled in. This is what a person approves.
        key: The caller's own idempotency key, if any.
    """

    def __init__(
        self,
        store: RedactingStore,
        name: str,
        tool: Tool[Any] | None,
        request: object,
        key: object = None,
    ) -> None:
        self.name = printable(shortened(name, 200))  # a model can invent any name
        self.tool, self.key = tool, None if key is None else str(key)
        self._store, self._problem, self._arguments = store, None, (name, tool, request, key)
        self._request: Any = None
        self.given = self.payload = b""
        try:
            self.given = self.payload = store.encode(request)
            if tool is not None:
                self._request = as_type(request, tool.input_type)
                self.payload = store.encode(self._request)
        except ValueError as error:
            self._problem = f"the input is {error}"

    @property
    def fields(self) -> Fields:
        given = None if self.given == self.payload else digest_of(self.given)
        return {"tool": self.name, "input_digest": digest_of(self.payload), "given_digest": given}

    def store_input(self) -> None:
        for payload in {self.given, self.payload}:
            self._store.put(payload)

    def as_recorded(self, recorded: Fields) -> "Proposal | None":
        """This proposal as the event recorded it, or None if the event is about another call."""
        if self._adopt(recorded):
            return self
        legacy = Proposal(self._store.with_legacy_redaction(), *self._arguments)
        return legacy if legacy._adopt(recorded) else None

    def _adopt(self, recorded: Fields) -> bool:
        """If the event records this same call, reuse the defaults that were filled in then."""
        given = recorded.get("given_digest", recorded["input_digest"])
        tool = self._store.redact_fields(self.fields)["tool"]
        if recorded["tool"] != tool or given != digest_of(self.given):
            return False
        if self.tool and not self._problem and recorded["input_digest"] != digest_of(self.payload):
            payload = self._store.get(recorded["input_digest"])
            try:
                request = from_bytes(payload, self.tool.input_type)
            except ValueError:
                return False
            if to_bytes(request) != payload:  # the input type has gained a field since then
                return False
            if not self._holds_credential():
                self._request = request
            self.payload = payload
        return True

    def check(self, call: Call, needs_approval: bool, seconds: float) -> CheckedCall:
        """Check the input's type, the runtime's rules and the tool's. Raises `RefusedError`."""
        if self.tool is None or self._problem:
            raise RefusedError(self._problem or f"the runtime was not given the tool {self.name}")
        if problem := self._runtime_refusal(self.tool, call, needs_approval):
            raise RefusedError(problem)
        copy = self._request.model_copy(deep=True)  # a rule must not change what runs
        if failure := self.tool.failed_rule(copy, call, seconds):
            raise RefusedError(failure)
        destination = self.tool.destination if needs_approval else None
        if callable(destination):
            timeout = min(self.tool.timeout, seconds)
            try:
                destination = str(call_with_timeout(timeout, partial(destination, copy)))
            except Exception as error:
                raise RefusedError(f"its destination is unknown: {describe(error)}") from None
        shown = destination and self._store.redact_text(destination)
        return CheckedCall(self.tool, self._request, shown)

    def _runtime_refusal(self, tool: Tool[Any], call: Call, needs_approval: bool) -> str | None:
        tenant, key = getattr(self._request, "tenant", None), call.idempotency_key
        if tenant is not None and str(getattr(tenant, "value", tenant)) != call.tenant:
            return "the input names another tenant than the run's"
        if needs_approval and self._holds_credential():
            return "the input holds a credential, which an approver may not be shown"
        if key is None:
            return None
        if REDACTED.encode() in to_bytes(self._request):
            return f"the input holds {REDACTED} where a credential was, so it is not what was meant"
        if self.key is not None and not tool.idempotent:
            return "an idempotency key of your own needs a tool with idempotent=True"
        if not key or self._store.encode(key) != to_bytes(key):
            return "the idempotency key is empty or looks like a credential, so it cannot be stored"
        return None

    def _holds_credential(self) -> bool:
        return self._store.encode(self._request) != to_bytes(self._request)
