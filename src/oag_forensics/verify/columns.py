"""An event's known fields as typed columns. A field of the wrong type reads as missing."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import orjson
from arro3.core import Array, DataType

from oag_forensics.ledger.canonical import encode
from oag_forensics.ledger.events import FIELD_KINDS, MODELS, MONEY_PATTERN, Event, Kind
from oag_forensics.ledger.signed import MAX_SEQUENCE, Fields
from oag_forensics.ledger.times import parse_time

_FIRST, _LAST = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6  # the years 1 to 9999, in UTC
_MONEY = re.compile(MONEY_PATTERN)
_MOST_MONEY = 10**15


def _as_signed(value: Any) -> Any:
    """17.0 is signed as 17."""
    return orjson.loads(encode(value))


def _json(value: Any) -> str:
    return encode(value).decode()


def _version(value: Any) -> str | None:
    return _json(value) if type(_as_signed(value)) in (int, float) else None


def _count(value: Any) -> int | None:
    number = value if type(value) is int else _as_signed(value)
    return number if type(number) is int and 0 <= number <= MAX_SEQUENCE else None


def _number(value: Any) -> float | None:
    number = value if type(value) is int else _as_signed(value)
    return float(number) if type(number) in (int, float) else None


def _money(value: Any) -> str | None:
    text = value if type(value) is str else _json(value)
    is_money = _MONEY.fullmatch(text) and abs(float(text)) < _MOST_MONEY
    return f"{Decimal(text) if float(text) else 0:.12f}" if is_money else None


def _time(value: Any) -> int | None:
    if (moment := parse_time(value)) is None:
        return None
    microseconds = round(moment.timestamp() * 1e6)
    return (
        microseconds if _FIRST <= microseconds <= _LAST else max(_FIRST, min(microseconds, _LAST))
    )


def _names(value: Any) -> str | None:
    return _json(value) if type(value) is list and set(map(type, value)) <= {str} else None


def _digests(value: Any) -> str | None:
    return _json(value) if type(value) is dict and set(map(type, value.values())) <= {str} else None


class _Column(NamedTuple):
    stored_as: DataType
    as_is: type | None  # values of this type need no reading
    read: Callable[[Any], Any]  # for the others; None if the type is wrong
    sql: str = "{}"  # from what is stored to the column's own type


_TEXT = DataType.string()
_COLUMNS = {
    Kind.TEXT: _Column(_TEXT, str, lambda _: None),
    Kind.VERSION: _Column(_TEXT, str, _version),
    Kind.COUNT: _Column(DataType.int64(), None, _count),
    Kind.NUMBER: _Column(DataType.float64(), None, _number),
    Kind.MONEY: _Column(_TEXT, None, _money, "{}::decimal(28, 12)"),
    Kind.FLAG: _Column(DataType.bool(), bool, lambda _: None),
    Kind.TIME: _Column(DataType.int64(), None, _time, "make_timestamptz({})"),
    Kind.NAMES: _Column(_TEXT, None, _names, """from_json({}, '["text"]')"""),
    Kind.DIGESTS: _Column(_TEXT, None, _digests, "{}::json::map(text, text)"),
    Kind.ANY: _Column(_TEXT, None, _json, "{}::json"),
}


class TypedColumns:
    """A column `_NAME` for each known field, and `invalid_fields`."""

    def __init__(self, rows: int) -> None:
        self._values: dict[str, list[Any]] = {name: [None] * rows for name in FIELD_KINDS}
        self._invalid: list[str | None] = [None] * rows
        self._slots = {
            name: (self._values[name], _COLUMNS[kind].as_is, _COLUMNS[kind].read)
            for name, kind in FIELD_KINDS.items()
        }

    def fill(self, first_row: int, events: Iterable[Fields]) -> None:
        slot_of = self._slots.get
        for row, event in enumerate(events, first_row):
            for name, value in event.items():
                if slot := slot_of(name):
                    column, as_is, read = slot
                    if type(value) is as_is or value is None or (value := read(value)) is not None:
                        column[row] = value
                    # On another type of event the name is an unknown field, free to hold anything.
                    elif name in MODELS.get(event["type"], Event).model_fields:
                        others = self._invalid[row]
                        names = [*others.split(", "), name] if others else [name]
                        self._invalid[row] = ", ".join(sorted(names))

    def arrays(self) -> dict[str, Array]:
        typed = {
            f"_{name}": Array(self._values[name], _COLUMNS[kind].stored_as)
            for name, kind in FIELD_KINDS.items()
        }
        return typed | {"invalid_fields": Array(self._invalid, _TEXT)}


def select_list() -> str:
    """The SQL that gives those columns their own names and types."""
    typed = (
        f'{_COLUMNS[kind].sql.format(f"_{name}")} as "{name}"' for name, kind in FIELD_KINDS.items()
    )
    return ", ".join([*typed, "invalid_fields"])
