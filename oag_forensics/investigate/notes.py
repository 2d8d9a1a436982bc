"""An investigator's notes and tags, in a file of their own. It is only ever appended to."""

import getpass
import os
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from pydantic import AwareDatetime, BaseModel, ValidationError

from oag_forensics._util.files import explain, read_bytes
from oag_forensics.errors import InputError
from oag_forensics.ledger.canonical import is_cut_short
from oag_forensics.ledger.times import now

MAX_NOTES_BYTES = 64 * 2**20


class Note(BaseModel):
    run_id: str
    sequence: int
    text: str
    tags: list[str] = []
    author: str
    written_at: AwareDatetime


def read_notes(path: Path) -> list[Note]:
    notes = []
    for number, line in enumerate(_acknowledged(path).removeprefix(BOM_UTF8).splitlines(), 1):
        if line.strip():
            try:
                notes.append(Note.model_validate_json(line))
            except ValidationError as error:
                raise InputError(f"{path}, line {number}: {explain(error, Note)}") from None
    return notes


def _acknowledged(path: Path) -> bytes:
    """All but a last line that an interrupted write cut short."""
    text = read_bytes(path, "notes", MAX_NOTES_BYTES) if path.exists() else b""
    last = text.rpartition(b"\n")[2]
    return text.removesuffix(last) if is_cut_short(last) else text


def add_note(
    path: Path, run_id: str, sequence: int, text: str, tags: Sequence[str], author: str | None
) -> None:
    if not (text.strip() or tags):
        raise InputError("a note needs some text or a tag")
    note = Note(
        run_id=run_id,
        sequence=sequence,
        text=text,
        tags=list(tags),
        author=author or getpass.getuser(),
        written_at=now(),
    )
    with FileLock(f"{path}.lock"), path.open("a+b") as file:
        end = file.seek(len(_acknowledged(path)))
        if torn := file.read():
            with Path(f"{path}.torn").open("ab") as aside:
                aside.write(torn + b"\n")
            file.truncate(end)
        file.seek(max(0, end - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(start + note.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
