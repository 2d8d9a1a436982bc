"""Reading a payload that may be missing, and showing it with its credentials masked."""

import json
from typing import Any, NamedTuple

from oag_forensics._util.text import counted
from oag_forensics.errors import InputError
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.recording.values import from_bytes
from oag_forensics.store.masking import Mask

MAX_SHOWN_BYTES = 2 * 2**20
_MAX_SHOWN_CHARACTERS = 4000


class Payload(NamedTuple):
    """A payload's exact bytes in `data`, or the reason why there are none in `problem`."""

    data: bytes | None
    problem: str | None = None

    @property
    def value(self) -> Any:
        """The parsed JSON, or the bytes if they are not JSON. Nothing is masked."""
        return None if self.data is None else from_bytes(self.data)


def read_payload(
    store: PayloadStore | None, digest: str | None, max_bytes: int | None = None
) -> Payload:
    """Read a payload and check it against its digest."""
    if digest is None:
        return Payload(None, "the event names no payload")
    if store is None:
        return Payload(None, "no payload folder was given")
    try:
        if max_bytes and (path := store.path_of(digest)) and path.stat().st_size > max_bytes:
            return Payload(None, f"{path.stat().st_size:,} bytes, too large to show: {path}")
        data = store.get(digest)
    except (InputError, OSError) as error:
        return Payload(None, str(error))
    return Payload(data, "the payload is withheld" if data is None else None)


def payload_text(payload: Payload, mask: Mask) -> str:
    """The start of a payload. It is masked first, since cutting it could split a credential."""
    if payload.data is None:
        return f"({mask(payload.problem)})"
    value, size = payload.value, counted(len(payload.data), "byte")
    if isinstance(value, bytes):
        start = value[: 4 * _MAX_SHOWN_CHARACTERS].decode(errors="replace")
        if "\0" in start or start.count("\ufffd") > 1:
            return f"({size} that are not text)"
        text: str = mask(value).decode(errors="replace")
    else:
        text = json.dumps(mask(value), indent=2, ensure_ascii=False)
        text = text.encode(errors="backslashreplace").decode()
    if len(text) <= _MAX_SHOWN_CHARACTERS:
        return text
    return f"{text[:_MAX_SHOWN_CHARACTERS]}\n… ({size} in all)"
