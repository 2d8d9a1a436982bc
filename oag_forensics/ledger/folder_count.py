"""The run counter that a folder's ledger files share."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from oag_forensics.errors import InputError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.discovery import LedgerFile, is_ledger_name
from oag_forensics.ledger.heads import skim
from oag_forensics.ledger.index import run_number_in
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Records


class LastRun(BaseModel, frozen=True, strict=True, defer_build=True):
    """A number is noted before its run is written to `file`, and confirmed afterwards."""

    writer_id: str
    run_number: int
    file: str
    inode: int
    size: int
    is_confirmed: bool

    def is_still_at(self, path: Path) -> bool:
        """Whether `path` is the noted file, and not a new one that took its name in a rotation."""
        try:
            status = path.stat()
        except FileNotFoundError:
            return False
        return status.st_ino == self.inode and status.st_size >= self.size


class CountFile:
    """Remembers the last run of the count, even after the file that holds it was moved away."""

    def __init__(self, folder: Path, prefix: str, fsync: bool) -> None:
        # Readers of a ledger pass over names that end in .lock, even where a glob matches them.
        self._path = folder / f".last-run-{digest_of(prefix.encode())[7:23]}.lock"
        self._fsync = fsync

    def read(self) -> LastRun | None:
        """None if the file is absent or torn. The ledger's files then say where the count is."""
        try:
            return LastRun.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def written_at(self) -> int:
        return self._path.stat().st_mtime_ns

    def write(self, last: LastRun) -> None:
        """In place, since replacing a file costs many times as much as signing an event."""
        with self._path.open("r+b" if self._path.exists() else "wb") as file:
            file.write(last.model_dump_json().encode())
            file.truncate()
            # A lost confirmation is recovered by reading the ledger, so it needs no fsync.
            if self._fsync and not last.is_confirmed:
                os.fsync(file.fileno())


class RunStart(NamedTuple):
    """What a `run.started` line claims."""

    run_number: int
    timestamp: str
    line: bytes


class Survey(NamedTuple):
    """The highest run of each writer id in some files, and whether all of them could be read."""

    highest: dict[str, RunStart]
    is_complete: bool


def survey_files_beside(own: Path, is_wanted: Callable[[Path], bool]) -> Survey:
    highest: dict[str, RunStart] = {}
    is_complete = True
    for path in own.parent.iterdir():
        try:
            if is_ledger_name(path.name) and is_wanted(path) and not path.samefile(own):
                for writer_id, start in _starts_in(path):
                    highest[writer_id] = max(start, highest.get(writer_id, start))
        except (InputError, OSError):
            is_complete = False  # that is for `verify` to report, and must not stop new runs
    return Survey(highest, is_complete)


def _starts_in(path: Path) -> Iterator[tuple[str, RunStart]]:
    for found in FileReader(LedgerFile.at(path)).records():
        if isinstance(found, Records):
            for line in found.texts:
                fields = skim(line) if b'"run_number"' in line else None
                if fields and (numbered := run_number_in(fields)):
                    yield numbered[0], RunStart(numbered[1], str(fields.get("timestamp")), line)
        elif found.code == "malformed":
            raise InputError(found.message)
