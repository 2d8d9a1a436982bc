"""Choosing each new run's writer id and run number, so that a removed run or file leaves a gap.

A folder has one count for each writer name. Each new file continues the count, so removing an older
file leaves a gap. If an older file starts more runs after that, it counts them under a side id,
which no other file continues. Each file's numbers are then unbroken too, and it verifies alone.
"""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from oag_forensics.errors import WriteError
from oag_forensics.ledger.folder_count import CountFile, LastRun, survey_files_beside
from oag_forensics.ledger.journal import Journal
from oag_forensics.ledger.standing import read_signed
from oag_forensics.ledger.trust import LiveTrust


class RunNumber(NamedTuple):
    writer_id: str
    run_number: int

    def next(self) -> "RunNumber":
        return RunNumber(self.writer_id, self.run_number + 1)


class Numbering:
    """Used only while both the writer's file and its folder are locked."""

    def __init__(
        self, journal: Journal, trust: LiveTrust, name: str | None, first: int | None, fsync: bool
    ) -> None:
        self._journal, self._trust, self._name, self._first = journal, trust, name, first
        self._prefix = f"{name}/" if name else "writer-"
        self._side_prefix = f"{self._prefix}side-"
        self._count_file = CountFile(journal.path.parent, self._prefix, fsync)

    @contextmanager
    def next_number(self) -> Iterator[RunNumber]:
        """The block writes the run. If it fails or is killed, the number is used again."""
        number = self._from_the_caller() or self._in_a_side_count() or self._in_the_folders_count()
        if not _is_made_from(self._prefix, number.writer_id):
            yield number
            return
        path = self._journal.path
        status = path.stat()
        noted = LastRun(
            **number._asdict(),
            file=path.name,
            inode=status.st_ino,
            size=status.st_size,
            is_confirmed=False,
        )
        self._count_file.write(noted)
        yield number
        with suppress(OSError):  # the run is stored, and the next writer will look for it
            self._count_file.write(noted.model_copy(update={"is_confirmed": True}))

    def _from_the_caller(self) -> RunNumber | None:
        """For a `writer_id` with no suffix, the caller keeps the count, even across folders."""
        index, name = self._journal.index, self._name
        if name is None:
            return None
        if name not in index.highest:
            is_given = self._first is not None and index.damage_offset < 0
            return RunNumber(name, self._first or 0) if is_given else None
        if last := self._last_in_own_file(name):
            # The caller's count may have gone on in another file meanwhile.
            return RunNumber(name, max(last.run_number + 1, self._first or 0))
        return None

    def _in_a_side_count(self) -> RunNumber | None:
        if (writer_id := self._latest_id(self._side_prefix)) is None:
            return None
        last = self._last_in_own_file(writer_id)
        return last.next() if last else _new_count(self._side_prefix)

    def _in_the_folders_count(self) -> RunNumber:
        """Where the last number is in doubt, a new id is safer than a false gap or fork."""
        if (last := self._last_in_folder()) is None:
            return _new_count(self._prefix)
        if last.writer_id not in self._journal.index.highest:
            return last.next()
        if (own := self._last_in_own_file(last.writer_id)) is None:
            return _new_count(self._prefix)
        return own.next() if own.run_number >= last.run_number else _new_count(self._side_prefix)

    def _last_in_folder(self) -> RunNumber | None:
        if (noted := self._count_file.read()) is None:
            return self._last_in_the_files()
        last = RunNumber(noted.writer_id, noted.run_number)
        own_highest, _ = self._journal.index.highest.get(last.writer_id, (0, 0))
        if own_highest >= last.run_number or (own_highest and noted.is_confirmed):
            return last
        # The noted run may not have been written, and files that changed since may hold later ones.
        since = self._count_file.written_at()
        survey = survey_files_beside(
            self._journal.path,
            lambda path: path.name == noted.file or path.stat().st_mtime_ns >= since,
        )
        found = survey.highest.get(last.writer_id)
        if found and found.run_number > last.run_number:
            return RunNumber(last.writer_id, found.run_number) if self._counts(found.line) else None
        if noted.is_confirmed or (found and found.run_number == last.run_number):
            return last
        if survey.is_complete and noted.is_still_at(self._journal.path.with_name(noted.file)):
            return RunNumber(last.writer_id, last.run_number - 1)
        return None

    def _last_in_the_files(self) -> RunNumber | None:
        """With nothing noted, the count is that of our own file, or else of the latest run."""
        survey = survey_files_beside(self._journal.path, lambda _: True)
        starts = {
            writer_id: start
            for writer_id, start in survey.highest.items()
            if _is_made_from(self._prefix, writer_id)
        }
        latest = max(starts, key=lambda each: starts[each].timestamp, default=None)
        writer_id = self._latest_id(self._prefix) or latest
        if writer_id is None or not survey.is_complete:
            return None
        if (start := starts.get(writer_id)) is None:
            return self._last_in_own_file(writer_id)
        return RunNumber(writer_id, start.run_number) if self._counts(start.line) else None

    def _latest_id(self, prefix: str) -> str | None:
        ids = reversed(self._journal.index.highest)
        return next((each for each in ids if _is_made_from(prefix, each)), None)

    def _last_in_own_file(self, writer_id: str) -> RunNumber | None:
        """None if it does not verify, or if a damaged line after it may have started a run."""
        index = self._journal.index
        number, offset = index.highest[writer_id]
        [line] = self._journal.lines_at([offset])
        is_sure = index.damage_offset < offset and self._counts(line)
        return RunNumber(writer_id, number) if is_sure else None

    def _counts(self, line: bytes) -> bool:
        try:
            return read_signed(line, self._trust.current, "the last run").problem is None
        except WriteError:
            return False


def _new_count(prefix: str) -> RunNumber:
    """Add a random suffix, since the bare name may already have runs in a file we cannot see."""
    return RunNumber(prefix + uuid.uuid4().hex, 1)


def _is_made_from(prefix: str, writer_id: str) -> bool:
    return re.fullmatch(f"{re.escape(prefix)}[0-9a-f]{{32}}", writer_id) is not None
