"""Turning one trace into the events of one run. What the trace does not record is left out."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from oag_forensics.importers.calls import model_calls, tool_calls
from oag_forensics.importers.conventions import SpanRole
from oag_forensics.importers.report import ImportNote, NoteCounts
from oag_forensics.importers.span_tree import SpanNode, build_tree
from oag_forensics.importers.spans import UNDATED, Span
from oag_forensics.importers.supplied_outcomes import GATE, SuppliedOutcome, choose_outcome
from oag_forensics.importers.traces import Trace
from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import format_time

NO_ACTOR = "not recorded"  # every event must name an actor


def run_events(
    trace_id: str,
    trace: Trace,
    supplied: SuppliedOutcome | None,
    imported_at: datetime,
    notes: NoteCounts,
) -> list[Fields]:
    nodes = build_tree(trace.spans, notes)
    spans = [node.span for node in nodes]
    models = model_calls(nodes, notes)
    calls = sorted(models + tool_calls(nodes, notes), key=lambda call: call.order)
    notes[ImportNote.OTHER_SPANS] += sum(not span.is_call for span in spans)
    notes[ImportNote.CALLS_WITHOUT_USAGE] += sum(not call.usage.has_tokens for call in models)

    times = [time for span in spans for time in (span.start, span.end) if time]
    last = max(times, default=None)
    agents = [n.span for n in nodes if n.span.role is SpanRole.AGENT and not n.is_in_agent]
    root = _root_span(nodes)
    started = {
        "type": "run.started",
        "timestamp": min(times, default=None),
        "workflow": _workflow(spans, agents, root),
        "imported_from": {
            "format": "otel",
            "files": sorted(trace.files.values(), key=lambda file: file["digest"]),
            "imported_at": format_time(imported_at),
            "spans": len(spans),
        },
        "span_fingerprints": sorted(trace.fingerprints),
    }
    error = _run_error(root, agents)
    outcome = choose_outcome(supplied, trace.evaluations, error is not None, notes)
    notes[ImportNote.RUNS_WITHOUT_OUTCOME] += outcome is None
    events: list[Fields] = [
        started,
        *map(_call_event, calls),
        *(_outcome_events(trace_id, outcome, last) if outcome else ()),
        {"type": "run.failed" if error else "run.completed", "timestamp": last, "reason": error},
    ]
    users = {span.user for span in spans if span.user}
    actor = users.pop() if len(users) == 1 else NO_ACTOR
    return [{"run_id": trace_id, "actor": actor, **event} for event in events]


def _root_span(nodes: list[SpanNode]) -> Span:
    """The root or, if it is missing, the longest of the spans whose parent is missing."""
    return max(
        (node.span for node in nodes if node.parent is None),
        key=lambda span: (span.parent_id is None, _duration(span) or timedelta(), span.order),
    )


def _workflow(spans: list[Span], agents: list[Span], root: Span) -> str | None:
    def earliest(span: Span) -> tuple[datetime, str]:
        return span.start or UNDATED, span.id

    if named := [span for span in spans if span.workflow]:
        return min(named, key=earliest).workflow
    if agents:
        return min(agents, key=earliest).agent
    # OpenTelemetry's SDKs write "unknown_service" when the service was given no name.
    has_service = root.service and not root.service.startswith("unknown_service")
    return root.service if has_service else root.name


def _run_error(root: Span, agents: list[Span]) -> str | None:
    """Only the root or the last outermost agent fails a run. Other errors may have been handled."""
    is_orphaned_call = root.parent_id and root.is_call
    last_agent = max(agents, key=lambda span: span.order, default=None)
    return (last_agent.error if last_agent else None) or (None if is_orphaned_call else root.error)


def _duration(span: Span) -> timedelta | None:
    return span.end - span.start if span.start and span.end and span.end >= span.start else None


def _call_event(span: Span) -> Fields:
    duration = _duration(span)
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
    if span.role is SpanRole.TOOL:
        # Models reuse call ids, and two calls under one action id would look like a repeat.
        return event | {"tool": span.tool, "action_id": span.id, "call_id": span.call_id}
    return event | {
        "provider": span.provider,
        "model": span.model,
        "prompt_version": span.prompt_version,
        "usage_span_id": span.usage_span_id,
        **span.usage._asdict(),
    }


def _outcome_events(
    trace_id: str, outcome: SuppliedOutcome, time: datetime | None
) -> Iterator[Fields]:
    artifact = {
        "timestamp": time,
        "artifact_type": GATE,
        # A trace records no artifact, so the trace itself is the artifact that is judged.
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
