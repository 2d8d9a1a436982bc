"""Finding the spans in each export format: OTLP, Jaeger and flat dumps. `spans` interprets them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from oag_forensics.importers.values import (
    SPAN_ID_BYTES,
    TRACE_ID_BYTES,
    JsonObject,
    as_object,
    attributes_of,
    first_of,
    hex_id,
    objects_in,
    quoted,
    time_of,
    whole_number,
)

EXPECTED_FORMATS = (
    "expected OTLP JSON (`resourceSpans` or `batches`), Jaeger JSON (`data` with `spans`),"
    " or spans that each have a trace id and a span id"
)

# Each tuple lists the spellings that exporters use for one key.
_RESOURCE_SPANS = ("resourceSpans", "resource_spans", "batches")
_SCOPE_SPANS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_RESOURCE_LOGS = ("resourceLogs", "resource_logs")
_SCOPE = ("scope", "instrumentationLibrary", "instrumentation_scope")
_TRACE_ID = ("traceId", "trace_id", "traceID")
_SPAN_ID = ("spanId", "span_id", "spanID")
_EVENT_TIME = ("timeUnixNano", "time_unix_nano", "timestamp")
# The keys under which trace stores and query services wrap their spans.
_ENVELOPES = ("spans", "data", "trace", "traces", "result", "raw_otel_json")
_CHILDREN = ("spans", "children", "child_spans")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parent")
_ONLY_IN_SPANS = {"attributes", "startTimeUnixNano", "start_time_unix_nano", "start_time"}
_IS_ERROR = {"0": False, "unset": False, "1": False, "ok": False, "2": True, "error": True}
_EARLIEST_YEAR = 1971  # seconds or milliseconds, read as nanoseconds, fall in 1970


class SpanEvent(NamedTuple):
    name: object
    time: datetime | None
    attributes: JsonObject


class LogRecord(NamedTuple):
    trace_id: str | None
    span_id: str | None
    event: SpanEvent


@dataclass(slots=True)
class RawSpan:
    trace_id: str
    span_id: str
    parent_id: str | None
    name: object
    start: datetime | None
    end: datetime | None
    attributes: JsonObject
    has_error_status: bool
    status_message: object
    scope: object
    resource: JsonObject
    events: list[SpanEvent] = field(default_factory=list)


def records_in(document: object) -> Iterator[RawSpan | LogRecord]:
    # Each item is paired with its Jaeger trace's `processes` table, which names the services.
    waiting: list[tuple[object, JsonObject]] = [(document, {})]
    while waiting:
        item, processes = waiting.pop()
        if isinstance(item, list):
            waiting += [(each, processes) for each in reversed(item)]
        elif not isinstance(item, dict):
            raise ValueError(EXPECTED_FORMATS)
        elif item.keys() & {*_RESOURCE_SPANS, *_RESOURCE_LOGS, "resourceMetrics"}:
            yield from _otlp_spans(item)
            yield from _otlp_logs(item)
        elif "spanID" in item and "operationName" in item:
            yield _jaeger_span(item, processes)
        elif _is_flat_span(item):
            yield (span := _span(item, _resource(item), item))
            waiting.append((_children(item, span), processes))
        elif inner := [
            item[name] for name in _ENVELOPES if isinstance(item.get(name), list | dict)
        ]:
            waiting.append((inner[0], as_object(item.get("processes"), "processes")))
        else:
            raise ValueError(EXPECTED_FORMATS)


def _is_flat_span(item: JsonObject) -> bool:
    """A wrapper around `spans` may have a span id too, but no start time or attributes."""
    if "spans" not in item:
        return bool(item.keys() & {*_SPAN_ID, "context"})
    ids = item["context"] | item if isinstance(item.get("context"), dict) else item
    return bool(ids.keys() & _SPAN_ID and item.keys() & _ONLY_IN_SPANS)


def _children(item: JsonObject, parent: RawSpan) -> list[JsonObject]:
    """The spans nested in `item`. A missing trace id or parent id is taken from the parent."""
    children = []
    for nested in (item[name] for name in _CHILDREN if isinstance(item.get(name), list)):
        for child in (each for each in nested if isinstance(each, dict)):  # not a list of ids
            ids = as_object(child.get("context"), "context") | child
            implied = {
                "trace_id": first_of(ids, *_TRACE_ID) or parent.trace_id,
                "parent_id": first_of(child, *_PARENT_ID) or parent.span_id,
            }
            children.append(child | implied)
    return children


def _otlp_spans(request: JsonObject) -> Iterator[RawSpan]:
    for batch in objects_in(request, *_RESOURCE_SPANS):
        resource = _resource(batch)
        for group in objects_in(batch, *_SCOPE_SPANS):
            yield from (_span(span, resource, group) for span in objects_in(group, "spans"))


def _otlp_logs(request: JsonObject) -> Iterator[LogRecord]:
    for batch in objects_in(request, *_RESOURCE_LOGS):
        for group in objects_in(batch, "scopeLogs", "scope_logs"):
            for record in objects_in(group, "logRecords", "log_records"):
                yield LogRecord(
                    hex_id(first_of(record, *_TRACE_ID), TRACE_ID_BYTES),
                    hex_id(first_of(record, *_SPAN_ID), SPAN_ID_BYTES),
                    _event(record),
                )


def _resource(holder: JsonObject) -> JsonObject:
    return attributes_of(as_object(holder.get("resource"), "resource"), "attributes")


def _span(span: JsonObject, resource: JsonObject, scope_holder: JsonObject) -> RawSpan:
    """Read an OTLP span or a flat one. The two differ only in the names of their keys."""
    parent = first_of(span, *_PARENT_ID)
    status = span.get("status")
    if not isinstance(status, dict):
        code = status or span.get("status_code")
        status = {"code": code, "message": span.get("status_message")}
    return RawSpan(
        *_ids(as_object(span.get("context"), "context") | span),
        parent_id=hex_id(
            first_of(parent, *_SPAN_ID) if isinstance(parent, dict) else parent, SPAN_ID_BYTES
        ),
        name=span.get("name"),
        start=_time(span, "start"),
        end=_time(span, "end"),
        attributes=attributes_of(span, "attributes"),
        has_error_status=_is_error(first_of(status, "code", "status_code")),
        status_message=first_of(status, "message", "description"),
        scope=as_object(first_of(scope_holder, *_SCOPE), "scope").get("name"),
        resource=resource,
        events=[_event(event) for event in objects_in(span, "events", "span_events")],
    )


def _time(span: JsonObject, edge: str) -> datetime | None:
    """`edge` is "start" or "end". A key like `start_time` names no unit, so its year is checked."""
    if (stated := first_of(span, f"{edge}TimeUnixNano", f"{edge}_time_unix_nano")) is not None:
        return time_of(stated)
    time = time_of(written := first_of(span, f"{edge}_time"))
    if time is None or time.year >= _EARLIEST_YEAR:
        return time
    if edge == "end" and isinstance(written, str) and whole_number(written) is None:
        return None  # some exporters write 1970-01-01 for a span that never ended
    raise ValueError(f"`{edge}_time` is not in nanoseconds since 1970")


def _event(event: JsonObject) -> SpanEvent:
    attributes = attributes_of(event, "attributes")
    name = first_of(event, "name", "eventName", "event_name") or attributes.get("event.name")
    return SpanEvent(name, time_of(first_of(event, *_EVENT_TIME)), attributes)


def _jaeger_span(span: JsonObject, processes: JsonObject) -> RawSpan:
    trace_id, span_id = _ids(span)
    tags = attributes_of(span, "tags")
    # Only CHILD_OF names a parent. FOLLOWS_FROM is a link to another span.
    references = objects_in(span, "references")
    parents = (each.get("spanID") for each in references if each.get("refType") == "CHILD_OF")
    process = span.get("process") or processes.get(str(span.get("processID")))
    start, duration = time_of(span.get("startTime"), 1000), whole_number(span.get("duration"))
    try:
        end = start + timedelta(microseconds=duration) if start and duration is not None else None
    except OverflowError:
        raise ValueError("`duration` is not in microseconds") from None
    logs = [(log, attributes_of(log, "fields")) for log in objects_in(span, "logs")]
    return RawSpan(
        trace_id,
        span_id,
        parent_id=hex_id(next(parents, span.get("parentSpanID")), SPAN_ID_BYTES),
        name=span["operationName"],
        start=start,
        end=end,
        attributes=tags,
        has_error_status=_is_error(tags.get("otel.status_code"))
        or tags.get("error") in (True, "true"),
        status_message=tags.get("otel.status_description"),
        scope=first_of(tags, "otel.scope.name", "otel.library.name"),
        resource={"service.name": as_object(process, "process").get("serviceName")},
        events=[
            SpanEvent(fields.get("event"), time_of(log.get("timestamp"), 1000), fields)
            for log, fields in logs
        ],
    )


def _ids(span: JsonObject) -> tuple[str, str]:
    trace_id = hex_id(first_of(span, *_TRACE_ID), TRACE_ID_BYTES)
    span_id = hex_id(first_of(span, *_SPAN_ID), SPAN_ID_BYTES)
    if not (trace_id and span_id):
        raise ValueError(f"a span lacks an id; {EXPECTED_FORMATS}")
    return trace_id, span_id


def _is_error(code: object) -> bool:
    """An unknown status code is refused, because it might mean a failure."""
    name = str(whole_number(code) or code or 0).strip().lower()
    name = name.removeprefix("status_code_").removeprefix("statuscode.")
    if name not in _IS_ERROR:
        raise ValueError(f"the status {quoted(code)} is not UNSET, OK or ERROR")
    return _IS_ERROR[name]
