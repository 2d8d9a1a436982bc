"""Reading the small files that users name, and creating files that must not be half written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oag_forensics.errors import InputError, LimitError

StrPath = str | os.PathLike[str]
MAX_SETTINGS_BYTES = 16 * 2**20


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


@contextmanager
def new_file(path: Path, mode: int = 0o666, durable: bool = True) -> Iterator[BinaryIO]:
    """Create `path`, which must not exist. If the block fails, nothing is left."""
    try:
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    except FileExistsError:
        problem = f"{path} exists already and will not be overwritten"
        raise InputError(f"{problem}; choose another name") from None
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
