"""Where a report goes. It appears whole or not at all, and replaces nothing of the user's."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oag_forensics._util.files import StrPath, replacing
from oag_forensics.errors import InputError
from oag_forensics.ledger.inputs import Inputs

_OUR_PAGE = b'<meta name="generator" content="oag-forensics">'


def checked_output(inputs: Inputs, to: StrPath, *suffixes: str) -> Path:
    """Only a page of ours is replaced: a workbook may hold an auditor's dispositions."""
    path = inputs.output_path(to)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    if path.exists():
        with path.open("rb") as file:
            if _OUR_PAGE not in file.read(300):
                raise InputError(f"{path} exists already and is never overwritten")
    return path


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    try:
        # Composed in a file with no name, so that a kill on the way leaves nothing.
        with tempfile.TemporaryFile(dir=path.parent) as composed:
            yield composed
            composed.seek(0)
            with replacing(path) as file:
                shutil.copyfileobj(composed, file)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
