"""Interpreting a raw span by the conventions. Only the fields of `Span` are kept in memory."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from oag_forensics.importers import conventions
from oag_forensics.importers.call_payloads import payload_of
from oag_forensics.importers.conventions import ATTRIBUTE_NAMES, SpanRole
from oag_forensics.importers.raw_spans import RawSpan, SpanEvent
from oag_forensics.importers.report import NoteCounts
from oag_forensics.importers.usage import SpanUsage, usage_of
from oag_forensics.importers.values import JsonObject, first_of, safe_text
from oag_forensics.ledger.canonical import canonical, digest_of

UNDATED = datetime.min.replace(tzinfo=UTC)


class Evaluation(NamedTuple):
    span_id: str | None
    name: str | None
    passed: bool | None
    time: datetime

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self.span_id, self.name, self.passed, self.time.isoformat())


@dataclass(slots=True)
class Span:
    id: str
    parent_id: str | None
    role: SpanRole | None
    start: datetime | None
    end: datetime | None
    usage: SpanUsage
    error: str | None
    name: str | None = None
    scope: str | None = None
    service: str | None = None
    workflow: str | None = None
    user: str | None = None
    agent: str | None = None
    provider: str | None = None
    model: str | None = None
    prompt_version: str | None = None
    tool: str | None = None
    call_id: str | None = None
    input_digest: str | None = None
    output_digest: str | None = None
    is_retrieval: bool = False
    usage_span_id: str | None = None  # set when a call's tokens were taken from an outer span

    @property
    def is_call(self) -> bool:
        return self.role in (SpanRole.MODEL, SpanRole.TOOL)

    @property
    def order(self) -> tuple[datetime, datetime, str]:
        """A sort key by end time, because a ledger records a call when it ends."""
        return self.end or self.start or UNDATED, self.start or UNDATED, self.id

    @property
    def fingerprint(self) -> str:
        """A hash of what the metrics use from this span, the same in every export format.

        Do not change it: a later import compares it with the value that the ledger holds.
        """
        facts = (self.parent_id, self.role, self.model, self.tool, self.error is not None)
        return _fingerprint(self.id, *facts, *map(str, self.usage))

    @property
    def affects_figures(self) -> bool:
        is_failed_root = self.error is not None and self.parent_id is None
        return self.role not in (None, SpanRole.STEP) or self.usage.has_tokens or is_failed_root


def _fingerprint(*facts: object) -> str:
    return digest_of(canonical(facts))[-16:]


def interpret_span(raw: RawSpan, notes: NoteCounts, payloads: dict[str, bytes] | None) -> Span:
    """Read a span, and add a call's input and output to `payloads` unless that is None."""
    attributes = raw.attributes
    is_excluded = _is_excluded(attributes)
    usage = SpanUsage() if is_excluded else usage_of(attributes, notes)
    role = SpanRole.STEP if is_excluded else _role(attributes, usage)
    span = Span(raw.span_id, raw.parent_id, role, raw.start, raw.end, usage, _error(raw))
    span.service, span.user = _text(raw.resource, "service"), _text(attributes, "user")
    span.name = safe_text(raw.name)
    if role is None:
        return span
    span.scope = safe_text(raw.scope)
    for fact in ("workflow", "agent", "provider", "model", "prompt_version", "call_id"):
        setattr(span, fact, _text(attributes, fact))
    if span.provider and span.provider.lower() in conventions.NOT_PROVIDERS:
        span.provider = None
    own_name = _text(attributes, "entity") or span.name
    if role is SpanRole.MODEL:
        kinds = (str(attributes.get(name)).lower() for name in conventions.ROLE_ATTRIBUTES)
        span.is_retrieval = any(kind in conventions.RETRIEVAL_KINDS for kind in kinds)
    if role is SpanRole.AGENT:
        span.agent = span.agent or own_name
    if role is SpanRole.TOOL:
        span.tool = _text(attributes, "tool") or own_name
    if span.is_call:
        span.input_digest = _keep_payload(payload_of(raw, role, "input"), payloads)
        span.output_digest = _keep_payload(payload_of(raw, role, "output"), payloads)
    return span


def evaluation_in(event: SpanEvent, span_id: str | None) -> Evaluation | None:
    if event.name != conventions.EVALUATION_EVENT:
        return None
    label = (_text(event.attributes, "evaluation_label") or "").strip().lower()
    passed = conventions.EVALUATION_LABELS.get(label)
    return Evaluation(span_id, _text(event.attributes, "evaluation"), passed, event.time or UNDATED)


def _text(attributes: JsonObject, fact: str) -> str | None:
    return safe_text(first_of(attributes, *ATTRIBUTE_NAMES[fact]))


def _is_excluded(attributes: JsonObject) -> bool:
    return any(
        name in attributes and (values is None or attributes[name] in values)
        for name, values in conventions.NOT_CALLS.items()
    )


def _role(attributes: JsonObject, usage: SpanUsage) -> SpanRole | None:
    stated = {
        name: kind.lower()
        for name in conventions.ROLE_ATTRIBUTES
        if isinstance(kind := attributes.get(name), str)
    }
    for name, kind in stated.items():
        for role, kinds in conventions.ROLE_ATTRIBUTES[name].items():
            if kind in kinds:
                return role
    if stated:
        return SpanRole.STEP
    # Older libraries do not state a role, so it is inferred from the other attributes.
    if _text(attributes, "tool"):
        return SpanRole.TOOL
    if _text(attributes, "model") and (usage.has_tokens or _text(attributes, "provider")):
        return SpanRole.MODEL
    return SpanRole.STEP if usage.has_tokens else None


def _error(raw: RawSpan) -> str | None:
    """An exception event alone is not a failure, because it may have been handled."""
    error_type, status = _text(raw.attributes, "error_type"), _text(raw.attributes, "tool_status")
    has_failed_status = (status or "").lower() in conventions.FAILED_TOOL_STATUSES
    if not (raw.has_error_status or error_type or has_failed_status):
        return None
    thrown = [each.attributes for each in raw.events if each.name == conventions.EXCEPTION_EVENT]
    exception = _text(thrown[-1], "exception") if thrown else None
    return safe_text(raw.status_message) or exception or error_type or "error"


def _keep_payload(content: bytes | None, payloads: dict[str, bytes] | None) -> str | None:
    if content is None:
        return None
    digest = digest_of(content)
    if payloads is not None:
        payloads[digest] = content
    return digest
