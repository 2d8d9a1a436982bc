"""Turns the known fields of events into typed columns. A value of the wrong type becomes null.

This is done in Python because DuckDB's own casts would accept the text "17" as the number 17.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import orjson
from arro3.core import Array, DataType

from oag_forensics.ledger.canonical import encode
from oag_forensics.ledger.events import FIELD_KINDS, MODELS, MONEY_PATTERN, Event, FieldKind
from oag_forensics.ledger.signed import MAX_SEQUENCE, Fields
from oag_forensics.ledger.times import TIME_PATTERN, parse_time

_EARLIEST, _LATEST = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6  # the years 1 and 9999
# Arrow reads times far faster than Python does, but differs on leap seconds and extreme years.
_ORDINARY_TIME = re.compile(rf"(?=(?:19|2[01]).{{15}}[0-5]){TIME_PATTERN}")
_UTC = DataType.timestamp("us", tz="+00:00")
_MONEY = re.compile(MONEY_PATTERN)
_MAX_MONEY = 10**15


def _as_signed(value: Any) -> Any:
    """The value as its signature covers it. Canonical JSON writes 17.0 as 17, for example."""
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
    is_money = _MONEY.fullmatch(text) and abs(float(text)) < _MAX_MONEY
    return f"{Decimal(text) if float(text) else 0:.12f}" if is_money else None


def _time(value: Any) -> int | None:
    if (moment := parse_time(value)) is None:
        return None
    microseconds = round(moment.timestamp() * 1e6)
    return max(_EARLIEST, min(microseconds, _LATEST))


def _names(value: Any) -> str | None:
    return _json(value) if type(value) is list and set(map(type, value)) <= {str} else None


def _digests(value: Any) -> str | None:
    return _json(value) if type(value) is dict and set(map(type, value.values())) <= {str} else None


class _Column(NamedTuple):
    stored_as: DataType
    as_is: type | None  # values of this type are stored unchanged
    read: Callable[[Any], Any]  # converts any other value, or returns None if its type is wrong
    sql: str = "{}"  # converts the stored value to the column's SQL type


_TEXT = DataType.string()
_COLUMNS = {
    FieldKind.TEXT: _Column(_TEXT, str, lambda _: None),
    FieldKind.VERSION: _Column(_TEXT, str, _version),
    FieldKind.COUNT: _Column(DataType.int64(), None, _count),
    FieldKind.NUMBER: _Column(DataType.float64(), None, _number),
    FieldKind.MONEY: _Column(_TEXT, None, _money, "{}::decimal(28, 12)"),
    FieldKind.FLAG: _Column(DataType.bool(), bool, lambda _: None),
    FieldKind.TIME: _Column(DataType.int64(), None, _time, "make_timestamptz({})"),
    FieldKind.NAMES: _Column(_TEXT, None, _names, """from_json({}, '["text"]')"""),
    FieldKind.DIGESTS: _Column(_TEXT, None, _digests, "{}::json::map(text, text)"),
    FieldKind.ANY: _Column(_TEXT, None, _json, "{}::json"),
}


class _Group(NamedTuple):
    """Events that have the same fields in the same order."""

    rows: list[int]
    values: list[Any]  # all the values of the first event, then those of the second, and so on


class _Field(NamedTuple):
    """The values that events have for one field. Most events do not have most fields."""

    values: list[Any]  # values[0] is None, and is shared by every event that lacks the field
    indexes: "array[int]"  # the index into `values` of each event, with events in group order


class TypedColumns:
    """Builds a column `_NAME` for each known field, and the column `invalid_fields`.

    Events are grouped by the fields that they have. Whole columns can then be cut out of a group
    at once, which is quicker than looking at each value in Python.
    """

    def __init__(self, rows: int) -> None:
        self._size = rows
        self._groups: dict[tuple[str, ...], _Group] = defaultdict(lambda: _Group([], []))

    def fill(self, first_row: int, events: Iterable[Fields]) -> None:
        groups = self._groups
        for row, event in enumerate(events, first_row):
            rows, values = groups[tuple(event)]
            rows.append(row)
            values += event.values()

    def arrays(self) -> dict[str, Array]:
        # Events are numbered from 1, group by group. Position 0 stands for a line with no event.
        zeros, counting = array("i", [0]) * (self._size + 1), array("i", range(self._size + 1))
        fields = {name: _Field([None], zeros[:]) for name in FIELD_KINDS}
        position_of_row, start = zeros[:], 1
        invalid: dict[int, list[str]] = defaultdict(list)
        for names, group in self._groups.items():
            count = len(group.rows)
            for position, row in enumerate(group.rows, start):
                position_of_row[row] = position
            for name, values in _known_columns(names, group, invalid):
                known, indexes = fields[name]
                indexes[start : start + count] = counting[len(known) : len(known) + count]
                known += values
            start += count

        # The buffer has one spare element until here, because Arrow refuses an empty buffer.
        in_row_order = Array.from_buffer(position_of_row).slice(0, self._size)
        typed = {
            f"_{name}": Array(values, _COLUMNS[FIELD_KINDS[name]].stored_as).take(
                Array.from_buffer(indexes).take(in_row_order)
            )
            for name, (values, indexes) in fields.items()
        }
        listed: list[str | None] = [None] * self._size
        for row, invalid_names in invalid.items():
            listed[row] = ", ".join(sorted(invalid_names))
        return typed | {"invalid_fields": Array(listed, _TEXT)}


def _known_columns(
    names: tuple[str, ...], group: _Group, invalid: dict[int, list[str]]
) -> Iterator[tuple[str, list[Any]]]:
    """The typed values of each known field. A field of the wrong type is added to `invalid`."""
    for offset, name in enumerate(names):
        if name not in FIELD_KINDS:
            continue
        given = group.values[offset :: len(names)]
        typed = _typed(given, FIELD_KINDS[name])
        if typed is not given and None in typed:
            types = group.values[names.index("type") :: len(names)]
            for row, kind, before, after in zip(group.rows, types, given, typed, strict=True):
                # An event type that does not define this field may use the name for anything.
                is_wrong = after is None and before is not None
                if is_wrong and name in MODELS.get(kind, Event).model_fields:
                    invalid[row].append(name)
        yield name, typed


def _typed(values: list[Any], kind: FieldKind) -> list[Any]:
    _, as_is, read, _ = _COLUMNS[kind]
    types = set(map(type, values))
    if types == {as_is}:
        return values
    if kind is FieldKind.TIME and types == {str} and all(map(_ORDINARY_TIME.fullmatch, values)):
        return list(Array(values, _TEXT).cast(_UTC).cast(DataType.int64()).to_pylist())
    return [each if each is None or type(each) is as_is else read(each) for each in values]


def select_list() -> str:
    """The SQL select list that gives each `_NAME` column its field's name and SQL type."""
    typed = (
        f'{_COLUMNS[kind].sql.format(f"_{name}")} as "{name}"' for name, kind in FIELD_KINDS.items()
    )
    return ", ".join([*typed, "invalid_fields"])
