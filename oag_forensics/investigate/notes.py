"""An investigator's notes and tags. They are kept outside the ledger, in an append-only file."""

import getpass
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError

from oag_forensics._util.files import read_bytes
from oag_forensics._util.settings import explain
from oag_forensics.errors import InputError
from oag_forensics.ledger.canonical import is_cut_short
from oag_forensics.ledger.times import now
from oag_forensics.ledger.writing.shared_file import SharedFile

_MAX_FILE_BYTES = 64 * 2**20


class Note(BaseModel):
    run_id: str
    sequence: int
    text: str
    tags: list[str] = []
    author: str
    written_at: AwareDatetime


def read_notes(path: Path) -> list[Note]:
    text = read_bytes(path, "notes", _MAX_FILE_BYTES) if path.exists() else b""
    last_line = text.rpartition(b"\n")[2]
    if is_cut_short(last_line):  # a write was interrupted, so that note was not saved
        text = text.removesuffix(last_line)
    notes = []
    for number, line in enumerate(text.removeprefix(BOM_UTF8).splitlines(), 1):
        if line.strip():
            try:
                notes.append(Note.model_validate_json(line))
            except ValidationError as error:
                raise InputError(f"{path}, line {number}: {explain(error, Note)}") from None
    return notes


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
    # SharedFile locks the file and moves a half-written last line aside, as for a ledger.
    with closing(SharedFile(path, lambda: None, fsync=True)) as shared_file, shared_file.locked():
        shared_file.append(note.model_dump_json().encode() + b"\n")
