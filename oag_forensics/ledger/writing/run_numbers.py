"""Choosing each new run's writer id and run number, so that a removed run or file leaves a gap.

A count is the series of run numbers under one writer id. A folder has one count for each writer
name, and each new file continues it. If an older file starts more runs after that, it numbers them
in a "side" count of its own. Each file's numbers therefore have no gaps, and it verifies alone.

Whenever the last number is uncertain, a new count starts under a new id. Guessing could skip or
repeat a number, and `verify` would then accuse an honest ledger.
"""

import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.writing.other_files import highest_runs_in_other_files
from oag_forensics.ledger.writing.run_index import RunIndex
from oag_forensics.ledger.writing.trust import LiveTrust
from oag_forensics.ledger.writing.verified_chain import read_signed_event

logger = logging.getLogger(__name__)


class RunNumber(NamedTuple):
    writer_id: str
    run_number: int

    def next(self) -> "RunNumber":
        return RunNumber(self.writer_id, self.run_number + 1)


class _LastRun(BaseModel, frozen=True, strict=True, defer_build=True):
    """A folder's last run number. It is kept in a small file, since the run may be moved away.

    It is saved before the run is written to the ledger file `file`, and confirmed afterwards.
    """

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


class RunNumbering:
    """Use it only while both the writer's file and its folder are locked.

    `name` and `first` are the writer's arguments `writer_id` and `first_run_number`.
    """

    def __init__(
        self, index: RunIndex, trust: LiveTrust, name: str | None, first: int | None, fsync: bool
    ) -> None:
        self._index, self._trust, self._name, self._first = index, trust, name, first
        self._prefix = f"{name}/" if name else "writer-"
        self._side_prefix = f"{self._prefix}side-"
        self._fsync = fsync
        # The name ends in .lock because readers skip such files, even where a glob matches them.
        prefix_hash = digest_of(self._prefix.encode())[7:23]
        self._last_run_file = index.path.with_name(f".last-run-{prefix_hash}.lock")

    @contextmanager
    def next_number(self) -> Iterator[RunNumber]:
        """Write the run inside the block. If that fails or is killed, the number is used again."""
        number = (
            self._next_in_callers_count() or self._next_in_side_count() or self._next_in_folder()
        )
        if not _is_generated_id(number.writer_id, self._prefix):
            yield number
            return
        status = self._index.path.stat()
        saved = _LastRun(
            **number._asdict(),
            file=self._index.path.name,
            inode=status.st_ino,
            size=status.st_size,
            is_confirmed=False,
        )
        self._save(saved)
        yield number
        with suppress(OSError):  # the run is stored, and the next writer will find it in the ledger
            self._save(saved.model_copy(update={"is_confirmed": True}))

    def _save(self, last: _LastRun) -> None:
        # Written in place, because replacing a file costs many times as much as signing an event.
        with self._last_run_file.open("r+b" if self._last_run_file.exists() else "wb") as file:
            file.write(last.model_dump_json().encode())
            file.truncate()
            # A lost confirmation is recovered by reading the ledger, so it needs no fsync.
            if self._fsync and not last.is_confirmed:
                os.fsync(file.fileno())

    def _next_in_callers_count(self) -> RunNumber | None:
        """The name is the whole writer id if the caller gave `first`, or the file has that id."""
        index, name = self._index, self._name
        if name is None:
            return None
        if name not in index.highest:
            is_usable = self._first is not None and index.damage_offset < 0
            return RunNumber(name, self._first or 0) if is_usable else None
        if last := self._last_in_own_file(name):
            # The caller may have continued the count in another file meanwhile.
            return RunNumber(name, max(last.run_number + 1, self._first or 0))
        return None

    def _next_in_side_count(self) -> RunNumber | None:
        if (writer_id := self._latest_id_in_own_file(self._side_prefix)) is None:
            return None
        last = self._last_in_own_file(writer_id)
        return last.next() if last else _new_count(self._side_prefix)

    def _next_in_folder(self) -> RunNumber:
        saved = None
        with suppress(FileNotFoundError, ValidationError):  # the file is absent or half written
            saved = _LastRun.model_validate_json(self._last_run_file.read_bytes())
        if (last := self._last_since(saved) if saved else self._last_in_all_files()) is None:
            return _new_count(self._prefix)
        if last.writer_id not in self._index.highest:
            return last.next()
        if (own := self._last_in_own_file(last.writer_id)) is None:
            return _new_count(self._prefix)
        is_taken_over = own.run_number < last.run_number
        return _new_count(self._side_prefix) if is_taken_over else own.next()

    def _last_since(self, saved: _LastRun) -> RunNumber | None:
        """The last number in the saved run's count, or None if it is uncertain."""
        last, own_file = RunNumber(saved.writer_id, saved.run_number), self._index.path
        own_highest, _ = self._index.highest.get(last.writer_id, (0, 0))
        if own_highest >= last.run_number or (own_highest and saved.is_confirmed):
            return last
        # The saved run may not have been written, and files that changed since may hold later ones.
        since = self._last_run_file.stat().st_mtime_ns
        highest, all_readable = highest_runs_in_other_files(
            own_file, lambda path: path.name == saved.file or path.stat().st_mtime_ns >= since
        )
        found = highest.get(last.writer_id)
        if found and found.run_number > last.run_number:
            return self._if_verified(last.writer_id, found.run_number, found.line)
        if saved.is_confirmed or (found and found.run_number == last.run_number):
            return last
        if all_readable and saved.is_same_file(own_file.with_name(saved.file)):
            return RunNumber(last.writer_id, last.run_number - 1)  # the saved run was never written
        return None

    def _last_in_all_files(self) -> RunNumber | None:
        """Prefer the count that our own file uses, or else the count of the most recent run."""
        highest, all_readable = highest_runs_in_other_files(self._index.path)
        starts = {each: highest[each] for each in highest if _is_generated_id(each, self._prefix)}
        most_recent = max(starts, key=lambda each: starts[each].timestamp, default=None)
        writer_id = self._latest_id_in_own_file(self._prefix) or most_recent
        if writer_id is None or not all_readable:
            return None
        if (start := starts.get(writer_id)) is None:
            return self._last_in_own_file(writer_id)
        return self._if_verified(writer_id, start.run_number, start.line)

    def _latest_id_in_own_file(self, prefix: str) -> str | None:
        ids = reversed(self._index.highest)
        return next((each for each in ids if _is_generated_id(each, prefix)), None)

    def _last_in_own_file(self, writer_id: str) -> RunNumber | None:
        """None if that run does not verify, or if a damaged line after it may have started one."""
        number, offset = self._index.highest[writer_id]
        [line] = self._index.lines_at([offset])
        is_damaged = self._index.damage_offset >= offset
        return None if is_damaged else self._if_verified(writer_id, number, line)

    def _if_verified(self, writer_id: str, number: int, line: bytes) -> RunNumber | None:
        with suppress(WriteError):
            if read_signed_event(line, self._trust.current).problem is None:
                return RunNumber(writer_id, number)
        return None


def _new_count(prefix: str) -> RunNumber:
    """The id gets a random suffix, since the bare name may have runs in a file we cannot see."""
    logger.debug("Numbering runs from 1 under a new writer id")
    return RunNumber(prefix + uuid.uuid4().hex, 1)


def _is_generated_id(writer_id: str, prefix: str) -> bool:
    return re.fullmatch(f"{re.escape(prefix)}[0-9a-f]{{32}}", writer_id) is not None
