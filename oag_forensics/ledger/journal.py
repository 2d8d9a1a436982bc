"""The file that writers share: locked, appended to durably, and repaired after a crash."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from filelock import FileLock

from oag_forensics._util.files import sync_folder
from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import is_cut_short
from oag_forensics.ledger.index import RunIndex
from oag_forensics.ledger.records import is_document
from oag_forensics.ledger.signed import MAX_LINE_BYTES

TAIL_BYTES = 256
"""Bytes compared at a file's end to detect truncation or rewriting. Enough to hold a signature."""


class Journal:
    """`index` covers every line, whoever appended it. `on_lock` runs whenever the file is taken."""

    def __init__(self, path: Path, on_lock: Callable[[], None], fsync: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path.resolve()  # two names for one file must share one lock
        self._on_lock = on_lock
        self._fsync = fsync
        self._make_locks()
        self._forget_lines()
        self._file = self.path.open("a+b", buffering=0)
        self._identity = os.fstat(self._file.fileno())
        sync_folder(self.path.parent)
        sync_folder(self.path.parent.parent)
        _JOURNALS.add(self)

    def _make_locks(self) -> None:
        self._thread_lock = threading.RLock()
        self._process_lock = FileLock(f"{self.path}.lock", thread_local=False)
        self._is_held = False

    def _forget_lines(self) -> None:
        self.index = RunIndex()
        self._end, self._tail = 0, b""

    def restart_in_child(self) -> None:
        """After a fork, the locks belong to the parent, and so do the threads that held them."""
        if self._is_held:  # the index may have been copied halfway through a change
            self._forget_lines()
        _PARENTS_LOCKS.append(self._process_lock)
        self._make_locks()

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
                    self._on_lock()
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
        if not status or not os.path.samestat(status, self._identity) or not self._has_its_tail():
            raise WriteError(
                f"{self.path} was moved, replaced or cut while it was being written. Open a new"
                " writer, and rotate a file only when no writer has it open and its runs have ended"
            )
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

    def _has_its_tail(self) -> bool:
        """The size is not enough: a file that was truncated may have grown again since."""
        self._file.seek(self._end - len(self._tail))
        return self._file.read(len(self._tail)) == self._tail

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
        self.index.add(self._end, line)
        self._end, self._tail = self._end + len(line), (self._tail + line)[-TAIL_BYTES:]

    def _sync(self) -> None:
        if self._fsync:
            os.fsync(self._file.fileno())


_JOURNALS: WeakSet[Journal] = WeakSet()
# Kept for good, because collecting a lock in the child would release it for the parent too.
_PARENTS_LOCKS: list[object] = []


def _restart_all_in_child() -> None:
    for journal in _JOURNALS:
        journal.restart_in_child()


if os.name == "posix":
    os.register_at_fork(after_in_child=_restart_all_in_child)


def _check_is_lines(path: Path, start: bytes) -> None:
    if is_document(start) or re.search(rb"\r[^\r\n]|\0[^\0]", start):
        raise WriteError(f"{path} is not UTF-8 with one event on each LF-ended line")
