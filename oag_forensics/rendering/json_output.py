"""Results as JSON. The output is pure ASCII, so ledger text cannot send codes to a terminal."""

import json
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from itertools import islice

from oag_forensics.ledger.times import format_time


def json_pieces(data: Mapping[str, object]) -> Iterator[str]:
    """One JSON object, piece by piece. An iterator is streamed as an array, to save memory."""
    for index, (name, value) in enumerate(data.items()):
        yield f"{',' if index else '{'}\n{_dumps(name)}: "
        if isinstance(value, Iterator):
            yield "["
            separator = ""
            while batch := list(islice(value, 1000)):
                yield separator + _dumps(batch)[1:-1]
                separator = ",\n"
            yield "]"
        else:
            yield _dumps(value)
    yield "\n}\n"


def _dumps(value: object) -> str:
    return json.dumps(value, default=_plain, allow_nan=False)


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
