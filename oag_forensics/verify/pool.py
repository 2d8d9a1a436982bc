"""Checking chunks on this machine: in this process if they are few, or else in one for each core.

loky starts fresh interpreters that do not import the caller's `__main__`, so workers start the
same way from a notebook and from a script with no main guard, on every platform.
"""

import gc
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from oag_forensics._util.scratch import reporting_no_room
from oag_forensics.errors import ForensicsError
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job
from oag_forensics.verify.parts import save_part
from oag_forensics.verify.worker import check_chunk

WITHOUT_WORKERS = 6 * 2**20  # bytes that are checked here sooner than workers would start


class LocalWorkers:
    """`backlog` is how many chunks may be under way before the oldest is waited for."""

    def __init__(self, job: Job, ledger_bytes: int) -> None:
        self._job, self.backlog = job, 0
        self._pool: Any = None
        self._allowance = WITHOUT_WORKERS if ledger_bytes < WITHOUT_WORKERS else 0
        self._spare_parcels: list[Path] = []

    def submit(self, chunk: Chunk, target: Path) -> Callable[[], None]:
        """Returns what waits until the part is at `target`."""
        self._allowance -= chunk.size
        if self._allowance >= 0:
            return partial(_check_into, chunk, self._job, target)
        pool, parcel = self._started_pool(), self._pack(chunk, target)
        with _reporting_death():
            future = pool.submit(_check_parcel, parcel, self._job, target)
        return partial(self._collect, future, parcel)

    def close(self) -> None:
        if self._pool is not None:  # at once, so that none writes into a folder being removed
            self._pool.shutdown(kill_workers=True)
        for parcel in self._spare_parcels:
            parcel.unlink(missing_ok=True)

    def _collect(self, future: Future[None], parcel: Path) -> None:
        with _reporting_death():
            future.result()
        self._spare_parcels.append(parcel)

    def _pack(self, chunk: Chunk, target: Path) -> Path:
        """A file is quicker than a pipe, and writing over one quicker than making a new one."""
        is_reused = bool(self._spare_parcels)
        parcel = self._spare_parcels.pop() if is_reused else target.with_suffix(".chunk")
        with reporting_no_room(parcel.parent), parcel.open("r+b" if is_reused else "wb") as file:
            pickle.dump(chunk, file)
        return parcel

    def _started_pool(self) -> Any:
        if self._pool is None:
            import loky  # small ledgers never get here

            _keep_freed_memory()
            cores = loky.cpu_count()
            self._pool = loky.ProcessPoolExecutor(
                cores, initializer=_start_worker, initargs=(os.getpid(),)
            )
            self.backlog = 3 * cores
            with _ctrl_c_held():
                self._pool.submit(int)  # the first task starts every worker
        return self._pool


@contextmanager
def _reporting_death() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise ForensicsError("a worker process died, so there is no verdict; try again") from None


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A worker that starts meanwhile inherits this, and so stays quiet from its first moment."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # starting it would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _check_parcel(parcel: Path, job: Job, target: Path) -> None:
    with parcel.open("rb") as file:
        _check_into(pickle.load(file), job, target)


def _check_into(chunk: Chunk, job: Job, target: Path) -> None:
    save_part(target, check_chunk(chunk, job))


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    _keep_freed_memory()
    gc.freeze()
    gc.set_threshold(1_000_000)  # rows are many and hold no cycles
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _keep_freed_memory() -> None:
    """Or each chunk's memory goes back to the system, and the next chunk faults it in again.

    glibc keeps up to twice the size of the largest block that it has freed: see mallopt(3).
    """
    bytes(30 * 2**20)


def _exit_with(parent: int) -> None:
    import psutil

    try:
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    except psutil.NoSuchProcess:
        pass
    os._exit(1)
