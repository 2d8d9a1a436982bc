"""Keeps credentials out of the payloads and events that are recorded."""

import copy
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, Self
from urllib.parse import quote

from oag_forensics.errors import ForensicsError, InputError, WriteError
from oag_forensics.ledger.credentials import redact, redact_certain, shorten_redacted
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.values import plain, to_bytes

_LONGEST_MESSAGE = 2000
# Pydantic quotes the rejected input in its errors. We match the text, not the exception, because
# other errors often quote that text. If the quotation has no end, all that follows is removed.
_PYDANTIC_INPUT = re.compile(
    r", input_value=(?:.{0,200}?, input_type=[^\]\n]*(?=\])|.*)", re.DOTALL
)


class RedactingStore:
    """Redacts credentials from payloads and event fields, and stores and reads the payloads.

    Args:
        payloads: Where the payloads are kept.
        secrets: Values to redact, in addition to those that are recognised as credentials.
    """

    def __init__(self, payloads: PayloadStore, secrets: Sequence[str] = ()) -> None:
        self.payloads = payloads
        spellings = {
            spelling
            for secret in filter(None, secrets)
            for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe=""))
        }
        self.secrets = sorted(spellings, key=len, reverse=True)
        self._redact: Callable[[Any, Sequence[str]], Any] = redact_certain

    def with_legacy_redaction(self) -> Self:
        """A copy that also redacts values that only might be credentials, as earlier versions did.

        Use it only to recognise the values in a run that one of those versions recorded.
        """
        legacy = copy.copy(self)
        legacy._redact = redact  # noqa: SLF001 (a copy of this object)
        return legacy

    def encode(self, value: object) -> bytes:
        """The value as a redacted payload. Raises `ValueError` if JSON cannot represent it."""
        try:
            return to_bytes(self._redact(plain(value), self.secrets))
        except (RecursionError, ForensicsError):
            raise ValueError("it is nested too deeply to be stored") from None

    def redact_text(self, text: str) -> str:
        redacted: str = self._redact(text, self.secrets)
        return redacted

    def redact_fields(self, fields: Fields) -> Fields:
        """An event's fields without credentials. `error` and `reason` are also shortened."""
        redacted = {}
        for name, value in fields.items():
            is_message = name in ("error", "reason") and value
            value = self._redact(value, self.secrets)
            if is_message:
                value = _PYDANTIC_INPUT.sub("", value)
            # Removing text can leave something that the audit would report as a credential.
            value = redact_certain(value)
            redacted[name] = shorten_redacted(value, _LONGEST_MESSAGE) if is_message else value
        return redacted

    def put(self, payload: bytes) -> str:
        """Store bytes that are already redacted, and return their digest. Raises `WriteError`."""
        try:
            return self.payloads.put(payload)
        except (OSError, ForensicsError) as error:
            raise WriteError(f"cannot store a payload: {error}") from error

    def get(self, digest: str) -> bytes:
        """The payload with this digest. Raises `InputError` if it is missing or unreadable."""
        try:
            payload = self.payloads.get(digest)
        except (OSError, ForensicsError) as error:
            raise InputError(str(error)) from error
        if payload is None:
            raise InputError(f"the payload {digest} is not in {self.payloads.folder}")
        return payload
