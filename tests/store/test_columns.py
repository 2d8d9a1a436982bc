"""The quick ways of typing whole columns agree with reading one value at a time."""

from hypothesis import given
from hypothesis import strategies as st

from oag_forensics.ledger.times import TIME_PATTERN
from oag_forensics.store.columns import TypedColumns, _time

ORDINARY = r"20[0-9]{2}-(0[1-9]|1[0-3])-[0-3][0-9]" + TIME_PATTERN[TIME_PATTERN.index("[Tt ]") :]


def columns_of(events, rows=None, first_row=0):
    columns = TypedColumns(rows or len(events))
    columns.fill(first_row, events)
    return {name: array.to_pylist() for name, array in columns.arrays().items()}


@given(st.from_regex(ORDINARY, fullmatch=True) | st.from_regex(TIME_PATTERN, fullmatch=True))
def test_arrow_and_python_read_a_time_alike(text):
    assert columns_of([{"type": "note", "timestamp": text}])["_timestamp"] == [_time(text)]


def test_each_value_stays_in_the_row_of_its_event():
    events = [
        {"type": "tool.started", "tool": "a", "attempt": 1},
        {"tool": "b", "type": "tool.started"},
        {"type": "tool.started", "tool": 7, "attempt": "2"},
        {"type": "note", "tool": 7, "attempt": None},
        {"tool": "c", "type": "tool.started"},
    ]
    columns = columns_of(events, rows=7, first_row=1)
    assert columns["_tool"] == [None, "a", "b", None, None, "c", None]
    assert columns["_attempt"] == [None, 1, *[None] * 5]
    assert columns["invalid_fields"] == [None, None, None, "attempt, tool", None, None, None]
