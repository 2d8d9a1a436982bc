"""The tables of a loaded `Case`."""

import json
from contextlib import closing
from decimal import Decimal

import duckdb
import pandas as pd
import pytest

import oag_forensics as oag
from oag_forensics.ledger.times import parse_time
from oag_forensics.store.database import Database
from tests.forge import body, chain, run


def test_columns_are_typed_and_read_from_the_signed_body(forge):
    fields = {
        "type": "model.completed",
        "timestamp": "2026-07-01T01:30:00.123456789+02:00",
        "input_tokens": 17.0,
        "cost_usd": "0.1",
        "prompt_version": 3,
        "tools": ["a"],
        "fallback": True,
        "model": 'a\0"b',
        "Model": "other",
        "own": {"deep": 1},
    }
    events = chain("r", [fields, {"type": "state.changed", "inputs": {'a"': "b"}}])
    case = forge.load(events)
    row, second = (row for _, row in case.sql("from events").iterrows())
    assert row.timestamp == pd.Timestamp("2026-06-30T23:30:00.123456Z")
    assert (row.input_tokens, row.cost_usd, row.prompt_version) == (17, Decimal("0.1"), "3")
    assert (list(row.tools), row.fallback, row.model) == (["a"], True, 'a\0"b')
    assert (row.body, row.line, second.inputs) == (body(events[0]).decode(), 1, {'a"': "b"})
    assert pd.isna(row.invalid_fields)
    assert case.sql("select body ->> '$.own.deep' as deep from events").deep[0] == "1"
    assert json.loads(case.raw("r", 1)) == events[1]


def test_a_field_of_the_wrong_type_reads_as_missing(forge):
    wrong = [
        ("model.completed", "input_tokens", ["17", 1.5, -1, True]),
        ("model.completed", "cost_usd", ["free", "NaN", True, "1_0", [1]]),
        ("model.completed", "duration_ms", ["5", {}]),
        ("model.completed", "tools", ["a", [1], ["a", None], {}]),
        ("model.completed", "fallback", ["true", 1]),
        ("model.completed", "model", [1, ["a"]]),
        ("state.changed", "inputs", [[], {"a": 1}, "a"]),
        ("note", "timestamp", ["2026-07-01", "2026-07-01T00:00:00", "2026-02-30T00:00:00Z", 5]),
    ]
    steps = [{"type": kind, name: value} for kind, name, values in wrong for value in values]
    case = forge.load(chain("r", [*steps, {"type": "run.completed", "tools": 3, "reason": None}]))
    assert case.verdict == "intact"
    *rows, last = case._ledger.tables.events.rows("from events")
    for row, step in zip(rows, steps, strict=True):
        name = list(step)[1]
        assert (row[name], row["invalid_fields"]) == (None, name), step
    assert last["invalid_fields"] is None


def test_python_and_sql_read_times_alike():
    texts = [
        "2026-07-01t00:00:00.999999999z",
        "2026-07-01 00:00:00-00:00",
        "2016-12-31T23:59:60.5+05:45",
        "2026-07-01T00:00:00+23:59",
        "9999-12-31T23:59:59Z",
        "2026-07-01T24:00:00Z",
        "2026-13-01T00:00:00Z",
        "0000-01-01T00:00:00Z",
        "2026-07-01T00:00:00Z\n",
    ]
    with closing(Database()) as database:
        in_sql = [database.value("select as_time(?)", [text]) for text in texts]
    assert in_sql == list(map(parse_time, texts))


def test_money_and_large_sums_stay_exact(forge):
    steps = [{"type": "model.completed", "cost_usd": 0.1, "input_tokens": 2**53 - 1}] * 3
    sums = forge.load(chain("r", steps)).sql(
        "select sum(cost_usd) a, sum(input_tokens) b from events"
    )
    assert (sums.a[0], sums.b[0]) == (Decimal("0.3"), 3 * (2**53 - 1))


def test_sql_fetches_no_extension(forge):
    with pytest.raises(duckdb.Error, match="httpfs"):
        forge.load(run(1)).sql("from read_csv('http://127.0.0.1:9/a.csv')")


def test_text_from_the_ledger_is_escaped_in_html_and_on_a_terminal(forge):
    hostile = "<img src=x onerror=alert(1)>\x1b[2J\u202e\nINTACT"
    case = forge.load(run(1, run_id=hostile, key_id=hostile))
    assert "<img" not in case._repr_html_()
    assert "&lt;img" in case._repr_html_()
    assert not any(mark in repr(case) for mark in ("\x1b", "\u202e", "\nINTACT"))


def test_cases_share_a_ledger_without_touching_it(forge):
    forge.write(run(1))
    before = {path: path.stat().st_mtime_ns for path in [forge.ledger, *forge.ledger.iterdir()]}
    one, other = forge.load(), forge.load()
    scratch = one._ledger.database.scratch
    one.close()
    assert len(other.sql("from events")) == 5
    assert not scratch.exists()
    assert before == {
        path: path.stat().st_mtime_ns for path in [forge.ledger, *forge.ledger.iterdir()]
    }


def test_a_closed_case_refuses_queries(forge):
    with forge.load(run(1)) as case:
        pass
    with pytest.raises(oag.InputError, match="closed"):
        case.sql("select 1")
