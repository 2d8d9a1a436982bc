"""Every export format gives the same run, and bad input raises one of our own errors."""

import base64
import copy
import gzip
import json
import random

import pytest

import oag_forensics as oag
from tests.importers.builders import (
    KEY,
    START,
    TRACE,
    agent,
    chat,
    events_in,
    import_spans,
    span,
    tool,
)

FLAT = [
    span(1, None, agent()),
    span(2, 1, chat(10, 2) | {"gen_ai.input.messages": '[{"role": "user"}]'}),
    span(3, 1, tool(), status={"code": "ERROR"}),
]


def otlp(spell=str, outer="resourceSpans", inner="scopeSpans"):
    spans = [
        {
            "traceId": spell(TRACE),
            "spanId": spell(each["span_id"]),
            "parentSpanId": spell(each["parent_span_id"] or ""),
            "startTimeUnixNano": str(each["start_time"]),
            "endTimeUnixNano": str(each["end_time"]),
            "status": {"code": 2} if "status" in each else {},
            "attributes": [
                {"key": k, "value": {"intValue" if type(v) is int else "stringValue": str(v)}}
                for k, v in each["attributes"].items()
            ],
        }
        for each in FLAT
    ]
    return {outer: [{"resource": {"attributes": []}, inner: [{"spans": spans}]}]}


def jaeger():
    spans = [
        {
            "traceID": TRACE.lstrip("0"),
            "spanID": each["span_id"].lstrip("0"),
            "operationName": each["name"],
            "references": [{"refType": "CHILD_OF", "spanID": "1"}] * bool(each["parent_span_id"]),
            "startTime": each["start_time"] // 1000,
            "duration": 500,
            "processID": "p1",
            "logs": [{"timestamp": START // 1000, "fields": [{"key": "event", "value": "note"}]}],
            "tags": [
                {"key": key, "value": value}
                for key, value in (each["attributes"] | {"error": "status" in each}).items()
            ],
        }
        for each in FLAT
    ]
    return {"data": [{"spans": spans, "processes": {"p1": {"serviceName": "shop"}}}]}


def with_integer_ids():
    return [
        {key: value for key, value in each.items() if not key.endswith("_id")}
        | {
            "context": {"trace_id": int(TRACE, 16), "span_id": int(each["span_id"], 16)},
            "parent": each["parent_span_id"] and {"span_id": 1},
        }
        for each in FLAT
    ]


FORMS = {
    "otlp": json.dumps(otlp()),
    "base64 in an array": json.dumps([otlp(lambda h: base64.b64encode(bytes.fromhex(h)).decode())]),
    "upper case": json.dumps(otlp(str.upper)),
    "tempo": json.dumps(otlp(str, "batches", "instrumentationLibrarySpans")),
    "numbers with a point": json.dumps(otlp()).replace('"code": 2', '"code": 2.0'),
    "jaeger": json.dumps(jaeger()),
    "numbers": json.dumps({"spans": with_integer_ids()}),
    "lines from Windows": "\ufeff" + "\r\n\r\n".join(map(json.dumps, FLAT)),
    "indented, in a row": "\n".join(json.dumps(each, indent=2) for each in FLAT),
}


def facts(ledger):
    varying = ("signature", "previous_digest", "imported_from", "writer_id")
    return [{k: v for k, v in event.items() if k not in varying} for event in events_in(ledger)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_run(tmp_path, form):
    import_spans(tmp_path, FLAT)
    (tmp_path / "form.json.gz").write_bytes(gzip.compress(FORMS[form].encode()))
    oag.import_otel(tmp_path / "form.json.gz", tmp_path / "other", key=KEY)
    assert len(facts(tmp_path / "other")) == 4
    assert facts(tmp_path / "other") == facts(tmp_path / "out")


def nested(depth):
    value = {"stringValue": "x"}
    for _ in range(depth):
        value = {"arrayValue": {"values": [value]}}
    return [{"key": "deep", "value": value}]


BAD = {
    "expected OTLP JSON": '{"hello": 1}',
    "is empty": " \n",
    "line 2: expected": json.dumps(FLAT) + "\n[3]",
    "not valid JSON": json.dumps(FLAT)[:-9],
    "repeats a key": '{"spans": [], "spans": []}',
    "nested too deeply": "[" * 200_000,
    "limit of 32": json.dumps(span(1, None, nested(40))),
    "not an id of 16 bytes": json.dumps(span(1, trace_id=2.7e38)),
    "not in nanoseconds": json.dumps(span(1, start_time=1_780_000_000)),
    "with an offset": json.dumps(span(1, end_time="2026-01-01 10:00")),
    "not UNSET, OK or ERROR": json.dumps(span(1, status={"code": "BROKE"})),
    "two different spans": json.dumps([span(1, None, chat(1, 1)), span(1, None, chat(2, 1))]),
    "no span has gen_ai": json.dumps([span(1)]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_says_why_and_leaves_nothing(tmp_path, message):
    (tmp_path / "bad.json").write_text(BAD[message])
    with pytest.raises(oag.InputError, match=message):
        oag.import_otel(tmp_path / "bad.json", tmp_path / "out", key=KEY, payloads=tmp_path / "p")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]


def test_a_gzip_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("oag_forensics.importers.trace_files.MAX_FILE_BYTES", 2**20)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b" " * 2**22))
    with pytest.raises(oag.LimitError, match="unpacks to more than"):
        oag.import_otel(tmp_path / "bomb.gz", tmp_path / "out", key=KEY)


ODD = [None, True, -1, 0, 10**40, 1e308, float("nan"), "", "x", "\ud800", "1", "9" * 30, [], {}]
ODD += [[1], [{}], [[]], {"a": None}, {"arrayValue": 1}, "0001-01-01T00:00:00+23:00", '["\ud800']


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_damaged_input_is_imported_whole_or_refused_with_our_error(tmp_path):
    chance, refused, rounds = random.Random(7), 0, 600
    rich = chat(5, 1) | {"llm.cost.total": 0.1, "gen_ai.usage.cache_read_input_tokens": 1}
    event = {"name": "gen_ai.choice", "timestamp": START, "attributes": {"message": "hi"}}
    seeds = [FLAT, otlp(), jaeger(), with_integer_ids(), [span(1, None, rich, events=[event])]]
    for number in range(rounds):
        document = copy.deepcopy(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            holder, key = chance.choice(list(places(document)))
            holder[key] = copy.deepcopy(chance.choice(ODD))
        (folder := tmp_path / str(number)).mkdir()
        try:
            report = import_spans(folder, document)
        except oag.ForensicsError:
            refused += 1
            assert not (folder / "out").exists()
        else:
            assert len(events_in(folder / "out", "run.")) == 2 * report.runs > 0
    assert 0 < refused < rounds


@pytest.mark.parametrize("name", ["spans", "children"])
def test_a_span_keeps_the_spans_that_are_nested_in_it(tmp_path, name):
    inner = {key: value for key, value in span(3, None, chat(10, 2)).items() if key != "trace_id"}
    wrapper = span(2, 1, chat(10, 2), **{name: [inner]})
    report = import_spans(tmp_path, span(1, None, tool(), **{name: [wrapper]}))
    assert (report.tool_calls, report.model_calls, report.input_tokens) == (1, 1, 10)


def test_an_envelope_with_its_roots_id_is_not_read_as_a_span(tmp_path):
    report = import_spans(tmp_path, {"trace_id": TRACE, "span_id": f"{1:016x}", "spans": FLAT})
    assert (report.tool_calls, report.model_calls) == (1, 1)


@pytest.mark.parametrize("name", ["start_time", "end_time"])
def test_a_time_in_milliseconds_is_refused(tmp_path, name):
    with pytest.raises(oag.InputError, match=f"`{name}` is not in nanoseconds"):
        import_spans(tmp_path, [span(1, None, chat(1, 1), **{name: START // 10**6})])


def test_an_end_time_of_1970_means_that_the_span_never_ended(tmp_path):
    import_spans(tmp_path, [span(1, None, chat(1, 1), end_time="1970-01-01T00:00:00Z")])
    assert {event["timestamp"][:4] for event in events_in(tmp_path / "out")} == {"2026"}


def test_a_time_past_the_year_9999_is_refused(tmp_path):
    with pytest.raises(oag.InputError, match="the time"):
        import_spans(tmp_path, [span(1, None, chat(1, 1), end_time="9999-12-31T23:59:59-05:00")])
