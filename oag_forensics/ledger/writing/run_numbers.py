"""Choosing each new run's writer id and run number, so that a removed run or file leaves a gap.

A count is the series of run numbers under one writer id. A folder has one count for each writer
name, and each new file continues it. If an older file starts more runs after that, it numbers them
in a "side" count of its own. Each file's numbers therefore have no gaps, and it verifies alone.

Whenever the last number is uncertain, a new count starts under a new id. Guessing could skip or
repeat a number, and `verify` would then accuse an honest ledger.
"""

import logging
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from oag_forensics.errors import WriteError
from oag_forensics.ledger.writing.last_run import LastRun, LastRunFile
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
        self._last_run_file = LastRunFile(index.path.parent, self._prefix, fsync)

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
        saved = LastRun(
            **number._asdict(),
            file=self._index.path.name,
            inode=status.st_ino,
            size=status.st_size,
            is_confirmed=False,
        )
        self._last_run_file.write(saved)
        yield number
        with suppress(OSError):  # the run is stored, and the next writer will find it in the ledger
            self._last_run_file.write(saved.model_copy(update={"is_confirmed": True}))

    def _next_in_callers_count(self) -> RunNumber | None:
        """The name itself is the writer id if the caller gave `first`, or the file uses it so."""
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
        saved = self._last_run_file.read()
        if (last := self._last_since(saved) if saved else self._last_in_all_files()) is None:
            return _new_count(self._prefix)
        if last.writer_id not in self._index.highest:
            return last.next()
        if (own := self._last_in_own_file(last.writer_id)) is None:
            return _new_count(self._prefix)
        is_taken_over = own.run_number < last.run_number
        return _new_count(self._side_prefix) if is_taken_over else own.next()

    def _last_since(self, saved: LastRun) -> RunNumber | None:
        last, own_file = RunNumber(saved.writer_id, saved.run_number), self._index.path
        own_highest, _ = self._index.highest.get(last.writer_id, (0, 0))
        if own_highest >= last.run_number or (own_highest and saved.is_confirmed):
            return last
        # The saved run may not have been written, and files that changed since may hold later ones.
        since = self._last_run_file.modified_ns()
        highest, all_readable = highest_runs_in_other_files(
            own_file, lambda path: path.name == saved.file or path.stat().st_mtime_ns >= since
        )
        found = highest.get(last.writer_id)
        if found and found.run_number > last.run_number:
            return (
                RunNumber(last.writer_id, found.run_number) if self._verifies(found.line) else None
            )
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
        return RunNumber(writer_id, start.run_number) if self._verifies(start.line) else None

    def _latest_id_in_own_file(self, prefix: str) -> str | None:
        ids = reversed(self._index.highest)
        return next((each for each in ids if _is_generated_id(each, prefix)), None)

    def _last_in_own_file(self, writer_id: str) -> RunNumber | None:
        """None if that run does not verify, or if a damaged line after it may have started one."""
        number, offset = self._index.highest[writer_id]
        [line] = self._index.lines_at([offset])
        is_certain = self._index.damage_offset < offset and self._verifies(line)
        return RunNumber(writer_id, number) if is_certain else None

    def _verifies(self, line: bytes) -> bool:
        try:
            return read_signed_event(line, self._trust.current).problem is None
        except WriteError:
            return False


def _new_count(prefix: str) -> RunNumber:
    """Add a random suffix, since the bare name may already have runs in a file we cannot see."""
    logger.debug("Numbering runs from 1 under a new writer id")
    return RunNumber(prefix + uuid.uuid4().hex, 1)


def _is_generated_id(writer_id: str, prefix: str) -> bool:
    return re.fullmatch(f"{re.escape(prefix)}[0-9a-f]{{32}}", writer_id) is not None
