"""One trace as the events of one run. What the trace does not record stays absent."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from oag_forensics.importers.calls import Call, model_calls, tool_calls
from oag_forensics.importers.conventions import Role
from oag_forensics.importers.notes import Note, Notes
from oag_forensics.importers.outcomes import GATE, Outcome, decide
from oag_forensics.importers.spans import UNDATED, Span
from oag_forensics.importers.traces import Trace
from oag_forensics.importers.tree import Node, arrange
from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import format_time

FORMAT = "otel"
NO_ACTOR = "not recorded"  # every event must name an actor


def events_of(
    trace_id: str, trace: Trace, supplied: Outcome | None, imported_at: datetime, notes: Notes
) -> list[Fields]:
    nodes = arrange(trace.spans, notes)
    spans = [node.span for node in nodes]
    models = model_calls(nodes, notes)
    calls = sorted(models + tool_calls(nodes, notes), key=lambda call: call.span.order)
    notes[Note.OTHER_SPANS] += sum(span.role not in (Role.MODEL, Role.TOOL) for span in spans)
    notes[Note.CALLS_WITHOUT_USAGE] += sum(not call.span.usage.has_tokens for call in models)

    times = [time for span in spans for time in (span.start, span.end) if time]
    last = max(times, default=None)
    agents = [n.span for n in nodes if n.span.role is Role.AGENT and not n.is_in_agent]
    top = _top(nodes)
    started = {
        "type": "run.started",
        "timestamp": min(times, default=None),
        "workflow": _workflow(spans, agents, top),
        "imported_from": {
            "format": FORMAT,
            "files": sorted(trace.files.values(), key=lambda file: file["digest"]),
            "imported_at": format_time(imported_at),
            "spans": len(spans),
        },
        "span_fingerprints": sorted(trace.fingerprints),
    }
    error = _run_error(top, agents)
    outcome = decide(supplied, trace.evaluations, error is not None, notes)
    notes[Note.RUNS_WITHOUT_OUTCOME] += outcome is None
    events: list[Fields] = [
        started,
        *map(_call_event, calls),
        *(_outcome_events(trace_id, outcome, last) if outcome else ()),
        {"type": "run.failed" if error else "run.completed", "timestamp": last, "reason": error},
    ]
    users = {span.user for span in spans if span.user}
    actor = users.pop() if len(users) == 1 else NO_ACTOR
    return [{"run_id": trace_id, "actor": actor, **event} for event in events]


def _top(nodes: list[Node]) -> Span:
    """The root; where that is absent, the orphan that lasted longest."""
    return max(
        (node.span for node in nodes if node.parent is None),
        key=lambda span: (span.parent_id is None, _duration(span) or timedelta(), span.order),
    )


def _workflow(spans: list[Span], agents: list[Span], top: Span) -> str | None:
    def earliest(span: Span) -> tuple[datetime, str]:
        return span.start or UNDATED, span.id

    if named := [span for span in spans if span.workflow]:
        return min(named, key=earliest).workflow
    if agents:
        return min(agents, key=earliest).agent
    # The SDKs' stand-in for a service with no name.
    has_service = top.service and not top.service.startswith("unknown_service")
    return top.service if has_service else top.name


def _run_error(top: Span, agents: list[Span]) -> str | None:
    """A failure further in may have been handled, and so may that of an orphaned call."""
    is_orphaned_call = top.parent_id and top.role in (Role.MODEL, Role.TOOL)
    last_agent = max(agents, key=lambda span: span.order, default=None)
    return (last_agent.error if last_agent else None) or (None if is_orphaned_call else top.error)


def _duration(span: Span) -> timedelta | None:
    return span.end - span.start if span.start and span.end and span.end >= span.start else None


def _call_event(call: Call) -> Fields:
    span, duration = call.span, _duration(call.span)
    event = {
        "type": f"{span.role}.{'failed' if span.error else 'completed'}",
        "timestamp": span.end or span.start,
        "span_id": span.id,
        "agent": span.agent,
        "input_digest": span.input_digest,
        "output_digest": span.output_digest,
        "duration_ms": None if duration is None else duration / timedelta(milliseconds=1),
        "error": span.error,
    }
    if span.role is Role.TOOL:
        # Models reuse call ids, and two calls under one action id would read as one done twice.
        return event | {"tool": span.tool, "action_id": span.id, "call_id": span.call_id}
    return event | {
        "provider": span.provider,
        "model": span.model,
        "prompt_version": span.prompt_version,
        "usage_span_id": call.usage_span_id,
        **span.usage._asdict(),
    }


def _outcome_events(trace_id: str, outcome: Outcome, time: datetime | None) -> Iterator[Fields]:
    artifact = {
        "timestamp": time,
        "artifact_type": GATE,
        # The verdict is on the trace as a whole: no artifact of its own was recorded.
        "artifact_digest": digest_of(canonical({"trace_id": trace_id})),
        "supplied_at_import": True,
    }
    yield artifact | {
        "type": "validation.passed" if outcome.accepted else "validation.failed",
        "gate": GATE,
        "reason": outcome.reason,
        "supplied_in": outcome.file,
    }
    if outcome.accepted:
        yield artifact | {"type": "artifact.delivered"}
