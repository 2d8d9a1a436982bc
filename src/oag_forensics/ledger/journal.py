"""The file that writers share: locked, appended to durably, and repaired after a crash."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from oag_forensics.errors import WriteError
from oag_forensics.files import sync_folder
from oag_forensics.ledger.canonical import is_cut_short
from oag_forensics.ledger.records import is_document
from oag_forensics.ledger.signed import MAX_LINE_BYTES


class Journal:
    """Calls `on_line(offset, line)` for every line, whoever appended it."""

    def __init__(self, path: Path, on_line: Callable[[int, bytes], None], fsync: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path.resolve()  # two names for one file must share one lock
        self._on_line = on_line
        self._fsync = fsync
        self._thread_lock = threading.RLock()
        self._process_lock = FileLock(f"{self.path}.lock", thread_local=False)
        self._is_held = False
        self._end = 0
        self._file = self.path.open("a+b", buffering=0)
        self._identity = os.fstat(self._file.fileno())
        sync_folder(self.path.parent)
        sync_folder(self.path.parent.parent)

    def close(self) -> None:
        with self._thread_lock:
            self._file.close()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes out, having read all that they wrote. Re-entrant."""
        with self._thread_lock:
            if self._is_held:
                if os.fstat(self._file.fileno()).st_size != self._end:  # an append was interrupted
                    self._catch_up()
                yield
                return
            if self._file.closed:
                raise WriteError(f"the writer of {self.path} is closed")
            with self._process_lock.acquire(poll_interval=0.002):
                self._is_held = True
                try:
                    self._catch_up()
                    yield
                finally:
                    self._is_held = False

    def append(self, line: bytes) -> None:
        """Store `line` whole or not at all."""
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
            self._sync()
        except BaseException as error:
            self._file.truncate(self._end)
            if isinstance(error, OSError):
                raise WriteError(f"cannot write to {self.path}: {error.strerror}") from error
            raise
        self._pass(line)

    def lines_at(self, offsets: list[int]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield file.readline(MAX_LINE_BYTES + 2)

    def _catch_up(self) -> None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            status = None
        if not status or not os.path.samestat(status, self._identity) or status.st_size < self._end:
            raise WriteError(f"{self.path} was moved, replaced or cut while it was being written")
        if status.st_size == self._end:
            return
        with self.path.open("rb") as file:
            if self._end == 0:
                _check_is_lines(self.path, file.read(2**16))
            file.seek(self._end)
            while line := file.readline(MAX_LINE_BYTES + 2):
                if line.endswith(b"\n"):
                    self._pass(line)
                else:
                    self._mend(line)
                    break

    def _mend(self, last: bytes) -> None:
        """Deal with a last line that has no line end."""
        if len(last) > MAX_LINE_BYTES:
            raise WriteError(f"{self.path} has a line longer than {MAX_LINE_BYTES >> 20} MiB")
        if last.strip() and is_cut_short(last):
            with Path(f"{self.path}.torn").open("ab") as aside:
                aside.write(last + b"\n")
                aside.flush()
                os.fsync(aside.fileno())
            sync_folder(self.path.parent)
            self._file.truncate(self._end)
            self._sync()
        else:
            self._file.write(b"\n")
            self._sync()
            self._pass(last + b"\n")

    def _pass(self, line: bytes) -> None:
        # In this order, an interrupt between the two shows a line twice and never skips one.
        self._on_line(self._end, line)
        self._end += len(line)

    def _sync(self) -> None:
        if self._fsync:
            os.fsync(self._file.fileno())


def _check_is_lines(path: Path, start: bytes) -> None:
    if is_document(start) or re.search(rb"\r[^\r\n]|\0[^\0]", start):
        raise WriteError(f"{path} is not UTF-8 with one event on each LF-ended line")
