"""Parses TOML files of settings into pydantic models, with errors that name the faulty key."""

import tomllib
from typing import Annotated, Any, TypeVar

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, ValidationError

from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError


class Settings(BaseModel):
    """A table in a TOML file. An unknown key is an error: a misspelt rule must not be dropped."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _refuse_number(value: object) -> object:
    # pydantic would take 2027 or "20270101" for seconds since 1970.
    if isinstance(value, int | float) or (isinstance(value, str) and "-" not in value):
        raise ValueError("write a date, a time and an offset, such as 2026-01-01T00:00:00Z")
    return value


Moment = Annotated[AwareDatetime, BeforeValidator(_refuse_number)]
Model = TypeVar("Model", bound=BaseModel)


def parse_toml(text: str, model: type[Model], source: str) -> Model:
    try:
        return model.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error, model)}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}") from None


def explain(error: ValidationError, model: type[BaseModel] | None, noun: str = "setting") -> str:
    """One of pydantic's errors, as one line that names the key."""
    # An unknown key comes first, because a misspelling also causes a "missing" error.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    where = "".join(
        f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]
    ).lstrip(".")
    match problem["type"]:
        case "extra_forbidden":
            hint = did_you_mean(str(problem["loc"][-1]), _field_names(model))
            return f"unknown {noun} {where}{hint}"
        case "missing":
            return f"{where} is missing"
        case kind if kind == "timezone_aware" or kind.startswith("datetime"):
            return f"{where} needs a date, a time and an offset, such as 2026-01-01T00:00:00Z"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


def _field_names(model: type[BaseModel] | None) -> set[str]:
    schema: dict[str, Any] = model.model_json_schema() if model else {}
    tables = [schema, *schema.get("$defs", {}).values()]
    return {name for table in tables for name in table.get("properties", ())}
