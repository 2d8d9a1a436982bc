"""Python values as payloads, and payloads as the values that a function's annotations ask for."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any, TypeGuard, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from oag_forensics.files import explain
from oag_forensics.ledger.canonical import canonical


def is_model(annotation: object) -> TypeGuard[type[BaseModel]]:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def annotation_of(function: Callable[..., Any], parameter: int | None) -> Any:
    """The annotation of the parameter at this place, or with None that of the result."""
    names = list(inspect.signature(function).parameters)
    name = "return" if parameter is None else names[parameter]
    while isinstance(function, partial):
        function = function.func
    return get_type_hints(function if inspect.isroutine(function) else type(function).__call__).get(
        name
    )


def plain(value: object) -> Any:
    """Bytes as they are; anything else as JSON data."""
    if isinstance(value, bytes):
        return value
    return to_jsonable_python(value, by_alias=True, round_trip=True)


def to_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else canonical(plain(value))


def from_bytes(payload: bytes, annotation: Any = None) -> Any:
    """A pydantic model if one is asked for, with unknown fields refused; otherwise the JSON."""
    if is_model(annotation):
        try:
            return annotation.model_validate_json(payload, extra="forbid")
        except ValidationError as error:
            # Not pydantic's own text, which quotes the input.
            raise ValueError(
                f"not a {annotation.__name__}: {explain(error, annotation, 'field')}"
            ) from None
    if annotation is bytes:
        return payload
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return payload


def describe(error: BaseException) -> str:
    text = str(error).encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
