"""Python values as payloads, and payloads as the values that a function's annotations ask for."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, TypeGuard, get_args, get_type_hints

import jiter
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from oag_forensics._util.files import explain
from oag_forensics.ledger.canonical import canonical
from oag_forensics.ledger.signed import MAX_SEQUENCE

_STRICTLY: dict[str, Any] = {"extra": "forbid", "by_alias": True, "by_name": True}


def is_model(annotation: object) -> TypeGuard[type[BaseModel]]:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _holds_model(annotation: object) -> bool:
    return is_model(annotation) or any(map(_holds_model, get_args(annotation)))


def sets_own_extras(annotation: object, seen: frozenset[type] = frozenset()) -> bool:
    """Whether a model in this type says that unknown fields are allowed or ignored."""
    if not is_model(annotation):
        return any(sets_own_extras(part, seen) for part in get_args(annotation))
    if annotation in seen:
        return False
    return annotation.model_config.get("extra") in ("allow", "ignore") or any(
        sets_own_extras(field.annotation, seen | {annotation})
        for field in annotation.model_fields.values()
    )


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function behind a partial or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def annotation_of(function: Callable[..., Any], parameter: int | None) -> Any:
    """The annotation of the parameter at this place, or with None that of the result."""
    names = dict(enumerate(inspect.signature(function).parameters))
    name = "return" if parameter is None else names.get(parameter, "")
    return get_type_hints(underlying(function)).get(name)


def plain(value: object) -> Any:
    """Bytes as they are; anything else as JSON data that is the same in every process."""
    if isinstance(value, bytes):
        return value
    data = to_jsonable_python(value, by_alias=True, round_trip=True)
    if isinstance(value, BaseModel):
        try:
            value.model_validate_json(json.dumps(data), **_STRICTLY)
        except ValidationError:  # it writes under aliases that it does not read
            data = to_jsonable_python(value, by_alias=False, round_trip=True)
    return _steady(value, data)


def _steady(value: object, data: Any) -> Any:
    """Sort what were sets, and keep as text the integers that RFC 8785 would round."""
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
    parts = list(map(_steady, sources, parts))
    if isinstance(data, dict):
        return dict(zip(data, parts, strict=True))
    return sorted(parts, key=canonical) if isinstance(value, set | frozenset) else parts


def to_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else canonical(plain(value))


def from_bytes(payload: bytes, annotation: Any = None, *, own_extras: bool = False) -> Any:
    """Pydantic models where they are asked for; else the JSON.

    Unknown fields are refused, unless `own_extras` leaves that to each model.
    """
    if _holds_model(annotation):
        options = _STRICTLY | {"extra": None} if own_extras else _STRICTLY
        try:
            return TypeAdapter(annotation).validate_json(payload, **options)
        except ValidationError as error:
            # Not pydantic's own text, which quotes the input.
            model = annotation if is_model(annotation) else None
            name = getattr(annotation, "__name__", annotation)
            raise ValueError(f"not a {name}: {explain(error, model, 'field')}") from None
    if annotation is not bytes:
        with suppress(ValueError):
            return jiter.from_json(payload)  # it refuses nesting that would overflow the stack
    return payload


def from_model_text(text: str) -> Any:
    """A number that a double would round is kept as text, from which a Decimal reads it whole."""

    def number(written: str) -> float | str:
        return float(written) if Decimal(repr(float(written))) == Decimal(written) else written

    try:
        return json.loads(text, parse_float=number)
    except (ValueError, RecursionError):
        return text


def typed(value: object, annotation: Any) -> Any:
    """`value` as the annotation's type, with its defaults filled in."""
    result = from_bytes(to_bytes(value), annotation)
    # What is stored must give the same value again, or a resumed run would differ.
    again = from_bytes(to_bytes(result), annotation)
    if is_model(annotation) and again != (value if type(value) is annotation else result):
        raise ValueError(
            f"a {annotation.__name__} that changes when it is stored, as a SecretStr does"
        )
    return result
