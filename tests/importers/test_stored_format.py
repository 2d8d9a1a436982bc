"""What an import writes must stay the same, or existing ledgers would refuse their own traces."""

import hashlib
import json

from tests.importers.builders import (
    OTHER,
    START,
    TRACE,
    agent,
    chat,
    events_in,
    import_spans,
    outcomes_file,
    span,
    tool,
)

# Taken from the output of the first release.
EVENTS_DIGEST = "cdb0ac466b42547d17956050f917373d940b51a3745770946f3b324b801a27ac"


def test_an_import_writes_the_same_events_as_the_first_release(tmp_path):
    label = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.label": "fail"}
    evaluation = {"name": "gen_ai.evaluation.result", "timestamp": START, "attributes": label}
    arguments = {"gen_ai.tool.call.arguments": '{"city": "Oslo", "cookie": "oatmeal"}'}
    spans = [
        span(1, None, agent(30, 3) | {"operation.cost": 0.25}, events=[evaluation]),
        span(2, 1, chat(30, 3) | {"gen_ai.prompt.0.content": "Weather?"}),
        span(3, 1, tool() | arguments, status={"code": "ERROR"}),
    ]
    spans += [each | {"trace_id": OTHER} for each in spans]
    import_spans(tmp_path, spans, outcomes=outcomes_file(tmp_path, f"trace,accepted\n{TRACE},1"))
    varying = ("signature", "previous_digest", "imported_from", "writer_id")
    events = [
        {name: value for name, value in event.items() if name not in varying}
        for event in events_in(tmp_path / "out")
    ]
    assert hashlib.sha256(json.dumps(events).encode()).hexdigest() == EVENTS_DIGEST
