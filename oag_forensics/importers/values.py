"""Ids, times and attribute values, in each spelling that exporters use.

An unreadable value raises ValueError, to which `traces` adds the file name and the line.
"""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from oag_forensics._util.text import shortened
from oag_forensics.ledger.credentials import redact, shorten_redacted
from oag_forensics.ledger.times import parse_time

TRACE_ID_BYTES, SPAN_ID_BYTES = 16, 8
MAX_VALUE_NESTING = 32
MAX_TEXT = 500

JsonObject = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEX = re.compile(r"(?:0x)?([0-9a-f]+)")
_DIGITS = re.compile(r"[0-9]{1,40}")


def safe_text(value: object) -> str | None:
    """Text that may enter a ledger: no credential, no lone surrogate, and of bounded length."""
    if type(value) not in (str, int, float) or value == "":
        return None
    return shorten_redacted(redact(str(value).encode(errors="replace").decode()), MAX_TEXT)


def quoted(value: object) -> str:
    return repr(shortened(safe_text(value) or type(value).__name__, 60))


def first_of(source: JsonObject, *names: str) -> Any:
    """The value under the first of these names that has one."""
    for name in names:
        if (value := source.get(name)) is not None and value != "":
            return value
    return None


def as_object(value: object, what: str) -> JsonObject:
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"`{what}` is not an object")
    return value or {}


def objects_in(source: JsonObject, *names: str) -> list[JsonObject]:
    items = first_of(source, *names) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"`{names[0]}` is not a list of objects")
    return items


def whole_number(value: object) -> int | None:
    """OTLP writes 64-bit integers as strings, and some stores turn them into floats."""
    if isinstance(value, str):
        return int(value) if _DIGITS.fullmatch(value) else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and value >= 0 else None


def hex_id(value: object, size: int) -> str | None:
    """An id of `size` bytes as lower-case hex. An empty or all-zero id gives None."""
    if value is None or value == "":
        return None
    number = _id_number(value, size) if isinstance(value, str) else value
    if type(number) is not int or not 0 <= number < 256**size:
        raise ValueError(f"{quoted(value)} is not an id of {size} bytes in hex, base64 or decimal")
    return f"{number:0{2 * size}x}" if number else None


def _id_number(text: str, size: int) -> int | None:
    # Jaeger drops leading zeros, and some stores write a trace id as a UUID.
    if (match := _HEX.fullmatch(text.lower().replace("-", ""))) and len(match[1]) <= 2 * size:
        return int(match[1], 16)
    with suppress(ValueError):
        if len(raw := base64.b64decode(text, altchars=b"-_", validate=True)) == size:
            return int.from_bytes(raw)
    return whole_number(text)


def time_of(value: object, nanoseconds_per_unit: int = 1) -> datetime | None:
    """Read a Unix timestamp or RFC 3339 text. OTLP writes a missing time as 0."""
    if value is None:
        return None
    with suppress(OverflowError):
        if (count := whole_number(value)) is not None:
            return _EPOCH + timedelta(0, 0, count * nanoseconds_per_unit // 1000) if count else None
        if parsed := parse_time(value):
            return parsed.astimezone(UTC)
    raise ValueError(
        f"the time {quoted(value)} is neither a Unix timestamp nor RFC 3339 with an offset"
    )


def attributes_of(source: JsonObject, *names: str) -> JsonObject:
    """A plain map, from a map, OTLP's typed pairs or Jaeger's tags."""
    found = first_of(source, *names)
    return found if isinstance(found, dict) else _pairs(objects_in(source, *names), 0)


def _pairs(pairs: list[JsonObject], depth: int) -> JsonObject:
    if not all(isinstance(pair.get("key"), str) for pair in pairs):
        raise ValueError("an attribute has no `key`")
    return {pair["key"]: _unwrapped(pair.get("value"), depth) for pair in pairs}


def _unwrapped(value: object, depth: int) -> object:
    if not isinstance(value, dict):
        return value
    if depth > MAX_VALUE_NESTING:
        raise ValueError(f"an attribute is nested deeper than the limit of {MAX_VALUE_NESTING}")
    kind, inner = next(iter(value.items()), ("", None))
    if kind in ("arrayValue", "array_value"):
        items = objects_in(as_object(inner, kind), "values")
        return [_unwrapped(item, depth + 1) for item in items]
    if kind in ("kvlistValue", "kvlist_value"):
        return _pairs(objects_in(as_object(inner, kind), "values"), depth + 1)
    return inner
