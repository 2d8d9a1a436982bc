"""A call's prompt, arguments or result, as the bytes of a redacted payload."""

import json
from contextlib import suppress

import orjson

from oag_forensics.errors import LimitError
from oag_forensics.importers.conventions import ATTRIBUTE_NAMES, MESSAGE_EVENTS, SpanRole
from oag_forensics.importers.raw_spans import RawSpan
from oag_forensics.importers.values import JsonObject, first_of
from oag_forensics.ledger.canonical import MalformedError, canonical, encode, parse
from oag_forensics.ledger.credentials import redact


def payload_of(span: RawSpan, role: SpanRole, side: str) -> bytes | None:
    """`side` is "input" or "output". A tool has one value; a prompt may be in many attributes."""
    names = ATTRIBUTE_NAMES[f"{role}_{side}"]
    if role is SpanRole.TOOL:
        found = first_of(span.attributes, *names)
    else:
        found = _matching_attributes(span.attributes, names)
    if found is None:
        found = [
            {
                "event": event.name,
                **{name: _parse_if_json(v) for name, v in event.attributes.items()},
            }
            for event in span.events
            if event.name in MESSAGE_EVENTS[side]
        ] or None
    return None if found is None else _redacted(_parse_if_json(found))


def _matching_attributes(attributes: JsonObject, names: tuple[str, ...]) -> JsonObject | None:
    prefixes = tuple(name for name in names if name.endswith("."))
    return {
        name: _parse_if_json(value)
        for name, value in attributes.items()
        if name in names or name.startswith(prefixes)
    } or None


def _parse_if_json(value: object) -> object:
    """Attributes hold objects as JSON text. Redaction needs them parsed, to see the field names."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(MalformedError, LimitError, UnicodeEncodeError):
            return orjson.loads(encode(parse(value.encode())))
    return value


def _redacted(value: object) -> bytes:
    value = redact(value)
    try:
        return canonical(value)
    except (MalformedError, LimitError):  # NaN, a huge integer or a lone surrogate
        return canonical(json.dumps(value))
