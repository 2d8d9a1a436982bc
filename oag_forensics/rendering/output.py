"""Writes a report so that it appears whole or not at all, and never replaces a user's file."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from oag_forensics._util.files import StrPath, replacing
from oag_forensics.errors import InputError

if TYPE_CHECKING:
    from oag_forensics.ledger.inputs import Inputs

_OUR_PAGE = b'<meta name="generator" content="oag-forensics">'


def checked_output(inputs: "Inputs", to: StrPath, *suffixes: str) -> Path:
    """The path to write a report to. Raises `InputError` if it must not be written there.

    Only an HTML page that we wrote is replaced. Even our workbooks may hold an auditor's notes.
    """
    path = inputs.output_path(to)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    if path.exists():
        with path.open("rb") as file:
            if _OUR_PAGE not in file.read(300):
                raise InputError(
                    f"{path} exists already and will not be overwritten; choose another name"
                )
    return path


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    try:
        # This temporary file has no name, so nothing is left behind if the process is killed.
        with tempfile.TemporaryFile(dir=path.parent) as draft:
            yield draft
            draft.seek(0)
            with replacing(path) as file:
                shutil.copyfileobj(draft, file)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
