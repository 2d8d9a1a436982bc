"""The ledger file that writers share: locking, durable appends, and repair after a crash."""

import logging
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
from oag_forensics.ledger.records import is_document
from oag_forensics.ledger.signed import MAX_LINE_BYTES
from oag_forensics.ledger.writing.run_index import RunIndex

logger = logging.getLogger(__name__)


class SharedFile:
    """Taking the lock adds other writers' new lines to `index`, and then calls `on_lock`."""

    def __init__(self, path: Path, on_lock: Callable[[], None], fsync: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path.resolve()  # two names for one file must share one lock
        self.index = RunIndex(self.path)
        self._on_lock, self._fsync = on_lock, fsync
        self._make_locks()
        self._file = self.path.open("a+b", buffering=0)
        self._identity = os.fstat(self._file.fileno())
        sync_folder(self.path.parent)
        sync_folder(self.path.parent.parent)
        _SHARED_FILES.add(self)

    def _make_locks(self) -> None:
        self._thread_lock = threading.RLock()
        self._process_lock = FileLock(f"{self.path}.lock", thread_local=False)
        self._is_held = False

    def reset_after_fork(self) -> None:
        """Give a child process its own locks. Those that it inherited belong to the parent."""
        if self._is_held:  # the index may have been copied halfway through a change
            self.index.clear()
        _PARENTS_LOCKS.append(self._process_lock)
        self._make_locks()

    def close(self) -> None:
        with self._thread_lock:
            self._file.close()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock out other threads and processes, and index what they wrote. Calls may nest."""
        with self._thread_lock:
            if self._is_held:
                # The sizes differ only if an append was interrupted before it was indexed.
                if os.fstat(self._file.fileno()).st_size != self.index.end:
                    self._index_new_lines()
                yield
                return
            if self._file.closed:
                raise WriteError(f"the writer of {self.path} is closed")
            with self._process_lock.acquire(poll_interval=0.002):
                self._is_held = True
                try:
                    self._index_new_lines()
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
            self._file.truncate(self.index.end)
            if isinstance(error, OSError):
                raise WriteError(f"cannot write to {self.path}: {error.strerror}") from error
            raise
        self.index.add(line)

    def _index_new_lines(self) -> None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            status = None
        if not status or not os.path.samestat(status, self._identity) or not self._tail_is_intact():
            raise WriteError(
                f"{self.path} was moved, replaced or truncated while this writer had it open."
                " Open a new writer. Rotate a file only when its runs have ended and it is closed"
            )
        if status.st_size == self.index.end:
            return
        with self.path.open("rb") as file:
            if self.index.end == 0:
                _check_is_json_lines(self.path, file.read(2**16))
            file.seek(self.index.end)
            while line := file.readline(MAX_LINE_BYTES + 2):
                if not line.endswith(b"\n"):
                    self._repair_last_line(line)
                    break
                self.index.add(line)

    def _tail_is_intact(self) -> bool:
        """The size is not enough: a file that was truncated may have grown again since."""
        self._file.seek(self.index.end - len(self.index.tail))
        return self._file.read(len(self.index.tail)) == self.index.tail

    def _repair_last_line(self, last: bytes) -> None:
        """Move a half-written event to `NAME.torn`. Give any other last line its line end."""
        if len(last) > MAX_LINE_BYTES:
            raise WriteError(f"{self.path} has a line longer than {MAX_LINE_BYTES >> 20} MiB")
        if last.strip() and is_cut_short(last):
            with Path(f"{self.path}.torn").open("ab") as torn:
                torn.write(last + b"\n")
                torn.flush()
                os.fsync(torn.fileno())
            sync_folder(self.path.parent)
            self._file.truncate(self.index.end)
            self._sync()
            logger.debug("Moved a half-written last line to %s.torn", self.path)
        else:
            self._file.write(b"\n")
            self._sync()
            self.index.add(last + b"\n")

    def _sync(self) -> None:
        if self._fsync:
            os.fsync(self._file.fileno())


_SHARED_FILES: WeakSet[SharedFile] = WeakSet()
# Never emptied: garbage-collecting a lock in the child would release it for the parent too.
_PARENTS_LOCKS: list[object] = []


def _reset_all_after_fork() -> None:
    for shared_file in _SHARED_FILES:
        shared_file.reset_after_fork()


if os.name == "posix":
    os.register_at_fork(after_in_child=_reset_all_after_fork)


def _check_is_json_lines(path: Path, start: bytes) -> None:
    if is_document(start) or re.search(rb"\r[^\r\n]|\0[^\0]", start):
        raise WriteError(
            f"cannot append to {path}: the writer needs UTF-8 text with one event on each line,"
            " and lines that end in LF or CRLF. Write to a new file"
        )
