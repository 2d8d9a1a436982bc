"""Keeping credentials out of payloads, and both out of the ledger."""

import copy
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self
from urllib.parse import quote

from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.ledger.credentials import redact, redact_certain, shorten_redacted
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.policy import Policy
from oag_forensics.recording.values import from_bytes, plain, to_bytes
from oag_forensics.runtime.errors import Unrecorded

_LONGEST_MESSAGE = 2000
# By its text, since a ValidationError is often quoted in the message of another error.
_PYDANTIC_INPUT = re.compile(r", input_value=.{0,200}?, input_type=[^\]\n]*(?=\])", re.DOTALL)


def holds_credential(payload: bytes, known: Sequence[str] = ()) -> bool:
    """Whether a payload, JSON or not, may have a credential, or has one of `known`."""
    value = from_bytes(payload)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
        with suppress(InputError):  # each run's policy is among the payloads
            return Policy.parse(value, "a payload").line_with_credential(known) is not None
    return bool(redact(value, known) != value)


class Vault:
    """The payload store and the ledger's fields, with credentials kept out of both."""

    def __init__(self, store: PayloadStore, secrets: Sequence[str] = ()) -> None:
        self.store = store
        spellings = {
            each for s in secrets if s for each in (s, json.dumps(s)[1:-1], quote(s, safe=""))
        }
        self.secrets = sorted(spellings, key=len, reverse=True)
        self._redact: Callable[[Any, Sequence[str]], Any] = redact_certain

    def with_guesses(self) -> Self:
        """For recognising stored values: older ledgers also redacted what only might be secret."""
        older = copy.copy(self)
        older._redact = redact
        return older

    def clean(self, value: object) -> bytes:
        """The bytes that would be stored. Raises ValueError for what JSON cannot hold."""
        try:
            return to_bytes(self._redact(plain(value), self.secrets))
        except (RecursionError, ForensicsError):
            raise ValueError("it is nested too deeply to be stored") from None

    def clean_text(self, text: str) -> str:
        cleaned: str = self._redact(text, self.secrets)
        return cleaned

    def clean_fields(self, fields: Fields) -> Fields:
        cleaned = {}
        for name, value in fields.items():
            is_message = name in ("error", "reason") and value
            value = self._redact(value, self.secrets)
            if is_message:
                value = _PYDANTIC_INPUT.sub("", value)
            # Replacing text changes what stands next to what. The audit searches the result.
            value = redact_certain(value)
            cleaned[name] = shorten_redacted(value, _LONGEST_MESSAGE) if is_message else value
        return cleaned

    def put(self, payload: bytes) -> str:
        try:
            return self.store.put(payload)
        except (OSError, ForensicsError) as error:
            raise Unrecorded(f"cannot store a payload: {error}") from error

    def get(self, digest: str) -> bytes:
        try:
            payload = self.store.get(digest)
        except (OSError, ForensicsError) as error:
            raise Unrecorded(str(error)) from error
        if payload is None:
            raise Unrecorded(f"the payload {digest} is not in {self.store.folder}")
        return payload
