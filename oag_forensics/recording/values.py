"""Converts Python values to payloads, and payloads to the types that functions declare."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, TypeGuard, get_args, get_type_hints

import jiter
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from oag_forensics._util.settings import explain
from oag_forensics.ledger.canonical import canonical
from oag_forensics.ledger.signed import MAX_SEQUENCE

_STRICT_OPTIONS: dict[str, Any] = {"extra": "forbid", "by_alias": True, "by_name": True}


def is_model(annotation: object) -> TypeGuard[type[BaseModel]]:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


@lru_cache(maxsize=256)
def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Cached, because pydantic takes about a millisecond for each. Do not change the result."""
    return model.model_json_schema()


def _holds_model(annotation: object) -> bool:
    return is_model(annotation) or any(map(_holds_model, get_args(annotation)))


def permits_unknown_fields(annotation: object, seen: frozenset[type] = frozenset()) -> bool:
    """Whether any pydantic model within this type sets `extra` to "allow" or "ignore"."""
    if not is_model(annotation):
        return any(permits_unknown_fields(part, seen) for part in get_args(annotation))
    if annotation in seen:
        return False
    return annotation.model_config.get("extra") in ("allow", "ignore") or any(
        permits_unknown_fields(field.annotation, seen | {annotation})
        for field in annotation.model_fields.values()
    )


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function behind a partial or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def annotation_of(function: Callable[..., Any], parameter: int | None) -> Any:
    """The annotation of the parameter at this position, or of the result if `parameter` is None."""
    names = dict(enumerate(inspect.signature(function).parameters))
    name = "return" if parameter is None else names.get(parameter, "")
    return get_type_hints(unwrapped(function)).get(name)


def plain(value: object) -> Any:
    """The value as JSON data that is the same in every process. Bytes are returned unchanged."""
    if isinstance(value, bytes):
        return value
    data = to_jsonable_python(value, by_alias=True, round_trip=True)
    if isinstance(value, BaseModel):
        try:
            value.model_validate_json(json.dumps(data), **_STRICT_OPTIONS)
        except ValidationError:  # the model cannot read back its own serialization aliases
            data = to_jsonable_python(value, by_alias=False, round_trip=True)
    return _made_reproducible(value, data)


def _made_reproducible(value: object, data: Any) -> Any:
    """Sort the lists that were sets, and turn integers that RFC 8785 would round into text."""
    if type(data) is int and abs(data) > MAX_SEQUENCE:
        return str(data)
    if not isinstance(data, dict | list):
        return data
    if isinstance(value, BaseModel):
        value = value.model_dump(round_trip=True)
    parts = list(data.values()) if isinstance(data, dict) else data
    sources: Any = value.values() if isinstance(value, dict) else value
    if not isinstance(value, dict | list | tuple) or len(sources) != len(parts):
        sources = parts
    parts = list(map(_made_reproducible, sources, parts))
    if isinstance(data, dict):
        return dict(zip(data, parts, strict=True))
    return sorted(parts, key=canonical) if isinstance(value, set | frozenset) else parts


def to_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else canonical(plain(value))


def from_bytes(
    payload: bytes, annotation: Any = None, *, models_decide_extras: bool = False
) -> Any:
    """Read a payload as the annotated type if that holds a pydantic model, else as JSON or bytes.

    Unknown fields are refused, unless `models_decide_extras` leaves that to each model's settings.

    Raises:
        ValueError: The payload does not fit the type. The message does not quote the payload.
    """
    if _holds_model(annotation):
        options = _STRICT_OPTIONS | {"extra": None} if models_decide_extras else _STRICT_OPTIONS
        try:
            return TypeAdapter(annotation).validate_json(payload, **options)
        except ValidationError as error:
            model = annotation if is_model(annotation) else None
            name = getattr(annotation, "__name__", annotation)
            raise ValueError(f"not a {name}: {explain(error, model, 'field')}") from None
    if annotation is not bytes:
        with suppress(ValueError):
            return jiter.from_json(payload)  # jiter refuses nesting that would overflow the stack
    return payload


def parse_model_answer(text: str) -> Any:
    """Parse a model's answer as JSON, or return it unchanged if it is not JSON.

    A number that a float would round stays text, so that a `Decimal` field gets every digit.
    """

    def number(written: str) -> float | str:
        return float(written) if Decimal(repr(float(written))) == Decimal(written) else written

    try:
        return json.loads(text, parse_float=number)
    except (ValueError, RecursionError):
        return text


def as_type(value: object, annotation: Any) -> Any:
    """Convert `value` to the annotated type and fill in its defaults. Raises `ValueError`."""
    result = from_bytes(to_bytes(value), annotation)
    # A resumed run reads the stored bytes, so they must give back the same value.
    again = from_bytes(to_bytes(result), annotation)
    if is_model(annotation) and again != (value if type(value) is annotation else result):
        raise ValueError(
            f"a {annotation.__name__} that changes when it is stored, as a SecretStr does"
        )
    return result
