"""The fields in which two values or two payloads differ."""

from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from oag_forensics.investigate.payloads import Payload
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import REDACTED

MaskFunction = Callable[[Any], Any]
_MAX_FIELDS = 50
_ABSENT = object()


class Difference(NamedTuple):
    field: str
    expected: Any
    actual: Any


def field_differences(expected: Any, actual: Any, mask: MaskFunction) -> list[Difference]:
    """Compare the exact values, and describe how they differ with credentials masked."""
    if not (exact := _first_differences(expected, actual)):
        return []
    # Mask before splitting into fields, since often only a field's name reveals a credential.
    masked = (value if isinstance(value, bytes) else mask(value) for value in (expected, actual))
    shown = _first_differences(*masked)
    if len(shown) < len(exact):
        shown.append(Difference("(masked credentials)", REDACTED, REDACTED))
    return shown


def payload_differences(
    payloads: tuple[Payload, Payload], digests: tuple[Any, Any], mask: MaskFunction
) -> list[Difference]:
    """How two payloads with different digests differ. The list is never empty."""
    one, other = payloads
    if problem := one.problem or other.problem:
        return [Difference(f"(digest only: {mask(problem)})", *map(mask, digests))]
    found = field_differences(one.value, other.value, mask)
    return found or [Difference("(formatting only)", *digests)]


def _first_differences(expected: Any, actual: Any) -> list[Difference]:
    found = list(islice(_differences(expected, actual, ""), _MAX_FIELDS + 1))
    if len(found) > _MAX_FIELDS:
        found[-1] = Difference("(more fields differ)", "…", "…")
    return found


def _differences(expected: Any, actual: Any, path: str) -> Iterator[Difference]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected | actual:
            inner = f"{path}.{name}" if path else name
            yield from _differences(expected.get(name, _ABSENT), actual.get(name, _ABSENT), inner)
    elif isinstance(expected, list) and isinstance(actual, list):
        for index, (one, other) in enumerate(zip_longest(expected, actual, fillvalue=_ABSENT)):
            yield from _differences(one, other, f"{path}[{index}]")
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield Difference(path or "(the whole value)", _shown(expected), _shown(actual))


def _shown(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"({len(value):,} bytes, {digest_of(value)})"
    return "(absent)" if value is _ABSENT else value
