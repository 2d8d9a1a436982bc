"""What the writer writes, and what it refuses."""

import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest

import oag_forensics as oag
from tests.forge import private
from tests.ledger.writers import finish


def test_written_events_verify_and_fit_the_schema(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus", workflow="refund")
    writer.append("r", "model.completed", actor="gus", cost_usd=Decimal("0.10"), own={"é": 1.0})
    writer.append("r", "approval.granted", actor="ana", key=oag.SigningKey(private("ana")))
    finish(writer)
    case = forge.load()
    assert case.verdict == "intact"
    assert list(case.sql("select key_id from events").key_id) == [
        "runtime",
        "runtime",
        "ana",
        "runtime",
    ]
    assert writer.history("r")[1]["cost_usd"] == "0.10"
    schema = jsonschema.Draft202012Validator(oag.event_schema())
    for line in writer.path.read_bytes().splitlines():
        schema.validate(json.loads(line))


REFUSED = [
    ("model.completed", {"input_tokens": "many"}, "input_tokens"),
    ("note", {"sequence": 9}, "sets sequence itself"),
    ("note", {"value": float("nan")}, "not JSON data"),
    ("note", {"value": 2**53 + 1}, "would be signed as"),
    ("note", {"value": "\ud800"}, "not valid JSON"),
    ("note", {"value": "x" * 2**24}, "limit"),
    ("note", {"timestamp": datetime(2026, 1, 1)}, "time zone"),  # noqa: DTZ001
    ("note", {"key": oag.SigningKey(private("ana"))}, "may not sign note"),
    ("approval.granted", {"key": oag.SigningKey(private("ana"))}, "may not sign for gus"),
    ("approval.granted", {"key": oag.SigningKey(private("nobody"))}, "keyring lacks"),
    ("run.started", {}, "start_run"),
]


def test_a_refused_event_writes_nothing(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    for kind, fields, cause in REFUSED:
        with pytest.raises(oag.WriteError, match=cause):
            writer.append("r", kind, actor="gus", **fields)
    finish(writer)
    case = forge.load()
    assert (case.verdict, case.integrity.lines.read) == ("intact", 2)


def test_a_run_starts_once_and_ends_once(open_writer):
    first, second = open_writer(), open_writer()
    first.start_run("r", actor="gus")
    with pytest.raises(oag.WriteError, match="exists"):
        second.start_run("r", actor="gus")
    finish(second)
    with pytest.raises(oag.WriteError, match="has ended"):
        finish(first)


@pytest.mark.parametrize("form", [str, Path])
@pytest.mark.parametrize(
    "url", ["memory://ledger", "s3://bucket/a.jsonl", "file:///ledger", "simplecache::s3://bucket"]
)
def test_a_url_never_becomes_a_local_folder(tmp_path, monkeypatch, url, form):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(oag.WriteError, match="cannot be a URL"):
        oag.Writer(form(url), oag.SigningKey.generate())
    with pytest.raises(oag.InputError, match="cannot be a URL"):
        oag.PayloadStore(form(url))
    assert list(tmp_path.iterdir()) == []
