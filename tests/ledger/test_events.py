"""The event types and their JSON Schema."""

import json

import jsonschema
import pytest

import oag_forensics as oag
from tests.conftest import ROOT, VECTORS


def test_the_schema_accepts_another_writer_and_refuses_wrong_events():
    schema = jsonschema.Draft202012Validator(oag.event_schema())
    text = (VECTORS / "integrity/untouched/ledger/events.jsonl").read_text()
    events = [json.loads(line) for line in text.splitlines()]
    assert all(map(schema.is_valid, events))
    for change in ({"input_tokens": "many"}, {"previous_digest": None}, {"timestamp": "today"}):
        assert not schema.is_valid(events[7] | change)


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/event.schema.json").read_text()) == oag.event_schema()


@pytest.mark.parametrize(
    ("kind", "hint"),
    [
        ("tool.complete", "did you mean 'tool.completed'"),
        ("Tool.Completed", "did you mean 'tool.completed'"),
        ("tools.completed", "did you mean 'tool.completed'"),
        ("toolCompleted", "did you mean 'tool.completed'"),
        ("run_failed", "did you mean 'run.failed'"),
        ("run.completed ", "did you mean 'run.completed'"),
        ("aproval.granted", "did you mean 'approval.granted'"),
        ("modle.failed", "did you mean 'model.failed'"),
        ("tool.succeeded", "such as 'acme.tool.succeeded'"),
        ("Approval.x", "a prefix of your own"),
    ],
)
def test_a_misspelt_event_type_is_refused(open_writer, kind, hint):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    with pytest.raises(oag.WriteError, match=hint):
        writer.append("r", kind, actor="gus")
    assert len(writer.history("r")) == 1


def test_event_types_of_your_own_are_written(open_writer):
    kinds = ["note", "job.completed", "stage.changed", "acme.tool.completed", "value.recorded"]
    writer = open_writer()
    writer.start_run("r", actor="gus")
    assert [writer.append("r", kind, actor="gus")["type"] for kind in kinds] == kinds
