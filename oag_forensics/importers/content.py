"""A call's prompt, arguments or result, as the bytes of a redacted payload."""

import json
from contextlib import suppress

import orjson

from oag_forensics.errors import LimitError
from oag_forensics.importers.containers import RawSpan
from oag_forensics.importers.conventions import MESSAGE_EVENTS, NAMES, Role
from oag_forensics.importers.values import Json, first
from oag_forensics.ledger.canonical import MalformedError, canonical, encode, parse
from oag_forensics.ledger.credentials import redact


def content_of(span: RawSpan, role: Role, side: str) -> bytes | None:
    """`side` is "input" or "output". A tool has one value; a prompt may be in many attributes."""
    names = NAMES[f"{role}_{side}"]
    found = first(span.attributes, *names) if role is Role.TOOL else _named(span.attributes, names)
    if found is None:
        found = [
            {"event": event.name, **{name: _opened(v) for name, v in event.attributes.items()}}
            for event in span.events
            if event.name in MESSAGE_EVENTS[side]
        ] or None
    return None if found is None else _redacted(_opened(found))


def _named(attributes: Json, names: tuple[str, ...]) -> Json | None:
    families = tuple(name for name in names if name.endswith("."))
    return {
        name: _opened(value)
        for name, value in attributes.items()
        if name in names or name.startswith(families)
    } or None


def _opened(value: object) -> object:
    """Attributes carry structures as JSON text, in which a secret's field name would be missed."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(MalformedError, LimitError, UnicodeEncodeError):
            return orjson.loads(encode(parse(value.encode())))
    return value


def _redacted(value: object) -> bytes:
    value = redact(value)
    try:
        return canonical(value)
    except (MalformedError, LimitError):  # NaN, a huge integer or half a character: kept as text
        return canonical(json.dumps(value))
