"""The event types. The writer's checks, the JSON Schema and the SQL columns all come from here."""

from datetime import datetime
from decimal import Decimal
from enum import Enum, auto
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, WithJsonSchema
from pydantic.json_schema import models_json_schema

from oag_forensics.ledger.signed import MAX_SEQUENCE
from oag_forensics.ledger.times import TIME_PATTERN, format_time, parse_time

MONEY_PATTERN = r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?"


class FieldKind(Enum):
    """The kind of value that a field holds, which decides the type of its SQL column."""

    TEXT = auto()
    VERSION = auto()
    COUNT = auto()
    NUMBER = auto()
    MONEY = auto()
    FLAG = auto()
    TIME = auto()
    NAMES = auto()
    DIGESTS = auto()
    ANY = auto()


def _time_as_text(value: object) -> object:
    if isinstance(value, datetime):
        return format_time(value)
    if parse_time(value) is None:
        raise ValueError("not an RFC 3339 time with an offset")
    return value


def _decimal_as_text(value: object) -> object:
    return f"{value:f}" if isinstance(value, Decimal) else value


WholeNumber = Annotated[int, Field(ge=0, le=MAX_SEQUENCE)]
TimeText = Annotated[
    str,
    BeforeValidator(_time_as_text),
    WithJsonSchema({"type": "string", "pattern": f"^{TIME_PATTERN}$"}),
]
DecimalText = Annotated[str, Field(pattern=f"^{MONEY_PATTERN}$")]

Text = Annotated[str | None, FieldKind.TEXT]
Version = Annotated[str | int | float | None, FieldKind.VERSION]
Count = Annotated[WholeNumber | None, FieldKind.COUNT]
Number = Annotated[float | None, FieldKind.NUMBER]
Money = Annotated[
    DecimalText | Annotated[float, Field(ge=0)] | None,
    BeforeValidator(_decimal_as_text),
    FieldKind.MONEY,
]
Flag = Annotated[bool | None, FieldKind.FLAG]
Time = Annotated[TimeText | None, FieldKind.TIME]
Names = Annotated[list[str] | None, FieldKind.NAMES]
Digests = Annotated[dict[str, str] | None, FieldKind.DIGESTS]
Anything = Annotated[JsonValue, FieldKind.ANY]


class Event(BaseModel):
    """The body of any event: all that the signature covers. Other fields and types are allowed."""

    model_config = ConfigDict(extra="allow", strict=True, frozen=True, defer_build=True)

    run_id: str
    sequence: WholeNumber
    type: str
    actor: Annotated[str, FieldKind.TEXT]
    previous_digest: str | None = None
    key_id: Text = None
    timestamp: Time = None
    agent: Text = None


class RunStarted(Event):
    type: Literal["run.started"]
    workflow: Text = None
    tenant: Text = None
    input_digest: Text = None
    tools: Names = None
    tool_registry_version: Version = None
    knowledge_sources: Anything = None
    policy_digest: Text = None
    writer_id: Text = None
    run_number: Count = None
    replay_of: Text = None
    imported_from: Anything = None


class StateChanged(Event):
    type: Literal["state.changed"]
    transition: Text = None
    from_state: Text = None
    to_state: Text = None
    inputs: Digests = None


class ModelCall(Event):
    type: Literal["model.completed", "model.failed"]
    provider: Text = None
    model: Text = None
    prompt_version: Version = None
    contract_digest: Text = None
    tools: Names = None
    advertised_tools: Names = None
    fallback: Flag = None
    input_digest: Text = None
    output_digest: Text = None
    input_tokens: Count = None
    cached_input_tokens: Count = None
    output_tokens: Count = None
    cost_usd: Money = None
    duration_ms: Number = None
    error: Text = None


class _ActionEvent(Event):
    action_id: Text = None
    tool: Text = None
    input_digest: Text = None


class ToolProposal(_ActionEvent):
    type: Literal["tool.proposed", "tool.rejected"]
    reason: Text = None


class _Attempt(_ActionEvent):
    tenant: Text = None
    attempt: Count = None
    idempotency_key: Text = None
    fixture: Flag = None


class ToolStarted(_Attempt):
    type: Literal["tool.started"]


class ToolResult(_Attempt):
    type: Literal["tool.completed", "tool.failed"]
    output_digest: Text = None
    operation_id: Text = None
    cost_usd: Money = None
    duration_ms: Number = None
    error: Text = None
    outcome_unknown: Flag = None


class Approval(_ActionEvent):
    type: Literal["approval.requested", "approval.granted", "approval.rejected"]
    expires_at: Time = None
    reason: Text = None


class _ArtifactEvent(Event):
    artifact_type: Text = None
    artifact_digest: Text = None


class Validation(_ArtifactEvent):
    type: Literal["validation.passed", "validation.failed"]
    gate: Text = None
    reason: Text = None


class ArtifactDelivered(_ArtifactEvent):
    type: Literal["artifact.delivered"]


class RunEnded(Event):
    type: Literal["run.completed", "run.failed", "run.abandoned"]
    reason: Text = None


_TYPED_MODELS: tuple[type[Event], ...] = (
    RunStarted,
    StateChanged,
    ModelCall,
    ToolProposal,
    ToolStarted,
    ToolResult,
    Approval,
    Validation,
    ArtifactDelivered,
    RunEnded,
)


def _types_of(model: type[Event]) -> list[str]:
    return list(get_args(model.model_fields["type"].annotation))


MODELS = {name: model for model in _TYPED_MODELS for name in _types_of(model)}
FIELD_KINDS = {
    name: mark
    for model in _TYPED_MODELS
    for name, field in model.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, FieldKind)
}


def event_schema() -> dict[str, Any]:
    """Return the JSON Schema (draft 2020-12) of one ledger line, for writers in other languages."""
    models: list[type[Event]] = [Event, *_TYPED_MODELS]
    _, schema = models_json_schema([(model, "validation") for model in models])
    by_type = [
        {
            "if": {"properties": {"type": {"enum": _types_of(model)}}},
            "then": {"$ref": f"#/$defs/{model.__name__}"},
        }
        for model in _TYPED_MODELS
    ]
    needs_link = {
        "if": {"properties": {"sequence": {"minimum": 2}}},
        "then": {
            "properties": {"previous_digest": {"type": "string"}},
            "required": ["previous_digest"],
        },
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A ledger event",
        "properties": {"signature": {"type": "string", "contentEncoding": "base64"}},
        "required": ["signature"],
        "allOf": [{"$ref": "#/$defs/Event"}, needs_link, *by_type],
        **schema,
    }
