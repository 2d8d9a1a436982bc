"""The small file that remembers a folder's last run number, even after that run was moved away."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from oag_forensics.ledger.canonical import digest_of


class LastRun(BaseModel, frozen=True, strict=True, defer_build=True):
    """A run number is saved before its run is written to `file`, and confirmed afterwards."""

    writer_id: str
    run_number: int
    file: str
    inode: int
    size: int
    is_confirmed: bool

    def is_same_file(self, path: Path) -> bool:
        """Whether `path` is still that file, and not a new one that took its name in a rotation."""
        try:
            status = path.stat()
        except FileNotFoundError:
            return False
        return status.st_ino == self.inode and status.st_size >= self.size


class LastRunFile:
    def __init__(self, folder: Path, id_prefix: str, fsync: bool) -> None:
        # The name ends in .lock because readers skip such files, even where a glob matches them.
        self._path = folder / f".last-run-{digest_of(id_prefix.encode())[7:23]}.lock"
        self._fsync = fsync

    def read(self) -> LastRun | None:
        """Returns None if the file is absent or half written."""
        try:
            return LastRun.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def modified_ns(self) -> int:
        return self._path.stat().st_mtime_ns

    def write(self, last: LastRun) -> None:
        # Written in place, because replacing a file costs many times as much as signing an event.
        with self._path.open("r+b" if self._path.exists() else "wb") as file:
            file.write(last.model_dump_json().encode())
            file.truncate()
            # A lost confirmation is recovered by reading the ledger, so it needs no fsync.
            if self._fsync and not last.is_confirmed:
                os.fsync(file.fileno())
