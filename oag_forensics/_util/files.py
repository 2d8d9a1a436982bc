"""Reading the small files that users name, and creating files that must not be half written."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, ValidationError

from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError, LimitError

StrPath = str | os.PathLike[str]
MAX_SETTINGS_BYTES = 16 * 2**20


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


def read_bytes(path: Path, what: str, limit: int = MAX_SETTINGS_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > limit:
        raise LimitError(f"the {what} {path} is larger than the limit of {limit >> 20} MiB")
    return data


def read_text(path: Path, what: str) -> str:
    try:
        return read_bytes(path, what).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise InputError(f"the {what} {path} is not UTF-8 text; save it as UTF-8") from None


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
            return f"unknown {noun} {where}" + did_you_mean(
                str(problem["loc"][-1]), _field_names(model)
            )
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


@contextmanager
def new_file(path: Path, mode: int = 0o666, durable: bool = True) -> Iterator[BinaryIO]:
    """Create `path`, which must not exist. If the block fails, nothing is left."""
    try:
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    except FileExistsError:
        raise InputError(
            f"{path} exists already and will not be overwritten; choose another name"
        ) from None
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}") from None
    try:
        with file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except BaseException as error:
        path.unlink()
        if isinstance(error, OSError):
            error.filename = error.filename or str(path)  # the error for a full disk names no file
        raise


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path` and move into place, so that readers see all of it or none."""
    draft = path.with_name(f".{os.urandom(8).hex()}.part")
    with new_file(draft, durable=durable) as file:
        yield file
    try:
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Flush a folder to disk, so that a new file in it survives a crash. Windows cannot do this."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
