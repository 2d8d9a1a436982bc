"""What a workflow or a model asks a tool to do, and whether that input may run at all."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from oag_forensics._util.text import printable, shortened
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import REDACTED
from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.redaction import Vault
from oag_forensics.recording.values import from_bytes, to_bytes, typed
from oag_forensics.runtime.errors import RefusedError
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.stages import Call, Tool
from oag_forensics.runtime.timeouts import within


@dataclass(frozen=True)
class Cleared:
    tool: Tool[Any]
    request: Any
    destination: str | None


class Proposal:
    """`payload` is the input with its defaults filled in: what is approved, and what runs."""

    def __init__(
        self, vault: Vault, name: str, tool: Tool[Any] | None, request: object, key: object = None
    ) -> None:
        self.name = printable(shortened(name, 200))  # a model may name anything
        self.tool, self.key = tool, None if key is None else str(key)
        self._vault, self._problem, self._asked = vault, None, (name, tool, request, key)
        self._request: Any = None
        self.given = self.payload = b""
        try:
            self.given = self.payload = vault.clean(request)
            if tool is not None:
                self._request = typed(request, tool.input_type)
                self.payload = vault.clean(self._request)
        except ValueError as error:
            self._problem = f"the input is {error}"

    @property
    def fields(self) -> Fields:
        given = None if self.given == self.payload else digest_of(self.given)
        return {"tool": self.name, "input_digest": digest_of(self.payload), "given_digest": given}

    def store(self) -> None:
        for payload in {self.given, self.payload}:
            self._vault.put(payload)

    def as_recorded(self, recorded: Fields) -> "Proposal | None":
        """This proposal in the form that the event has, or None if the event is of another."""
        if self._adopt(recorded):
            return self
        older = Proposal(self._vault.with_guesses(), *self._asked)
        return older if older._adopt(recorded) else None

    def _adopt(self, recorded: Fields) -> bool:
        """If the same was asked before, take on the defaults that were filled in then."""
        given = recorded.get("given_digest", recorded["input_digest"])
        if (recorded["tool"], given) != (
            self._vault.clean_fields(self.fields)["tool"],
            digest_of(self.given),
        ):
            return False
        if self.tool and not self._problem and recorded["input_digest"] != digest_of(self.payload):
            payload = self._vault.get(recorded["input_digest"])
            try:
                request = from_bytes(payload, self.tool.input_type)
            except ValueError:
                return False
            if to_bytes(request) != payload:  # the type has gained a field since
                return False
            if not self._holds_credential():
                self._request = request
            self.payload = payload
        return True

    def cleared(self, call: Call, needs_approval: bool, seconds: float) -> Cleared:
        """Shape first, then the runtime's own rules, then the tool's."""
        if self.tool is None or self._problem:
            raise RefusedError(self._problem or f"the runtime was not given the tool {self.name}")
        if problem := self._objection(self.tool, call, needs_approval):
            raise RefusedError(problem)
        copy = self._request.model_copy(deep=True)  # a rule must not change what runs
        if broken := self.tool.broken_rule(copy, call, seconds):
            raise RefusedError(broken)
        where = self.tool.destination if needs_approval else None
        if callable(where):
            try:
                where = str(within(min(self.tool.timeout, seconds), partial(where, copy)))
            except Exception as error:
                raise RefusedError(f"its destination is unknown: {describe(error)}") from None
        return Cleared(self.tool, self._request, where and self._vault.clean_text(where))

    def _objection(self, tool: Tool[Any], call: Call, needs_approval: bool) -> str | None:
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
        if not key or self._vault.clean(key) != to_bytes(key):
            return "the idempotency key is empty or looks like a credential, so it cannot be stored"
        return None

    def _holds_credential(self) -> bool:
        return self._vault.clean(self._request) != to_bytes(self._request)
