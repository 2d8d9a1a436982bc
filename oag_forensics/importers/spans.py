"""What a span means, read through the conventions. Only this is kept of it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from oag_forensics.importers import conventions
from oag_forensics.importers.containers import RawSpan, SpanEvent
from oag_forensics.importers.content import content_of
from oag_forensics.importers.conventions import NAMES, Role
from oag_forensics.importers.notes import Notes
from oag_forensics.importers.usage import Usage, usage_of
from oag_forensics.importers.values import Json, first, safe_text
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
    role: Role | None
    start: datetime | None
    end: datetime | None
    usage: Usage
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

    @property
    def order(self) -> tuple[datetime, datetime, str]:
        """By end, as a ledger records results. No file's order has a say."""
        return self.end or self.start or UNDATED, self.start or UNDATED, self.id

    @property
    def fingerprint(self) -> str:
        """Stands for all that the figures take from the span, whichever export it came in."""
        facts = (self.parent_id, self.role, self.model, self.tool, self.error is not None)
        return _fingerprint(self.id, *facts, *map(str, self.usage))

    @property
    def affects_figures(self) -> bool:
        is_failed_root = self.error is not None and self.parent_id is None
        return self.role not in (None, Role.STEP) or self.usage.has_tokens or is_failed_root


def _fingerprint(*facts: object) -> str:
    return digest_of(canonical(facts))[-16:]


def interpret(raw: RawSpan, notes: Notes, payloads: dict[str, bytes] | None) -> Span:
    """The content of a call is added to `payloads`, if they are wanted."""
    attributes = raw.attributes
    is_no_call = _is_no_call(attributes)
    usage = Usage() if is_no_call else usage_of(attributes, notes)
    role = Role.STEP if is_no_call else _role(attributes, usage)
    span = Span(raw.span_id, raw.parent_id, role, raw.start, raw.end, usage, _error(raw))
    span.service, span.user = _text(raw.resource, "service"), _text(attributes, "user")
    span.name = safe_text(raw.name)
    if role is None:
        return span
    span.scope = safe_text(raw.scope)
    for fact in ("workflow", "agent", "provider", "model", "prompt_version", "call_id"):
        setattr(span, fact, _text(attributes, fact))
    if span.provider and span.provider.lower() in conventions.NO_PROVIDERS:
        span.provider = None
    own_name = _text(attributes, "entity") or span.name
    if role is Role.MODEL:
        kinds = (str(attributes.get(name)).lower() for name in conventions.ROLES)
        span.is_retrieval = any(kind in conventions.RETRIEVALS for kind in kinds)
    if role is Role.AGENT:
        span.agent = span.agent or own_name
    if role is Role.TOOL:
        span.tool = _text(attributes, "tool") or own_name
    if role in (Role.MODEL, Role.TOOL):
        span.input_digest = _kept(content_of(raw, role, "input"), payloads)
        span.output_digest = _kept(content_of(raw, role, "output"), payloads)
    return span


def evaluation_in(event: SpanEvent, span_id: str | None) -> Evaluation | None:
    if event.name != conventions.EVALUATION_EVENT:
        return None
    label = (_text(event.attributes, "evaluation_label") or "").strip().lower()
    passed = conventions.EVALUATION_LABELS.get(label)
    return Evaluation(span_id, _text(event.attributes, "evaluation"), passed, event.time or UNDATED)


def _text(attributes: Json, fact: str) -> str | None:
    return safe_text(first(attributes, *NAMES[fact]))


def _is_no_call(attributes: Json) -> bool:
    return any(
        name in attributes and (values is None or attributes[name] in values)
        for name, values in conventions.NO_CALLS.items()
    )


def _role(attributes: Json, usage: Usage) -> Role | None:
    stated = {
        name: kind.lower()
        for name in conventions.ROLES
        if isinstance(kind := attributes.get(name), str)
    }
    for name, kind in stated.items():
        for role, kinds in conventions.ROLES[name].items():
            if kind in kinds:
                return role
    if stated:
        return Role.STEP
    # Emitters from before operation names.
    if _text(attributes, "tool"):
        return Role.TOOL
    if _text(attributes, "model") and (usage.has_tokens or _text(attributes, "provider")):
        return Role.MODEL
    return Role.STEP if usage.has_tokens else None


def _error(raw: RawSpan) -> str | None:
    """An exception event alone is no failure: it may have been handled."""
    error_type, status = _text(raw.attributes, "error_type"), _text(raw.attributes, "tool_status")
    has_failed_status = (status or "").lower() in conventions.FAILED_TOOL_STATUSES
    if not (raw.has_error_status or error_type or has_failed_status):
        return None
    thrown = [each.attributes for each in raw.events if each.name == conventions.EXCEPTION_EVENT]
    exception = _text(thrown[-1], "exception") if thrown else None
    return safe_text(raw.status_message) or exception or error_type or "error"


def _kept(content: bytes | None, payloads: dict[str, bytes] | None) -> str | None:
    if content is None:
        return None
    digest = digest_of(content)
    if payloads is not None:
        payloads[digest] = content
    return digest
