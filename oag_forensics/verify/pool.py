"""Checking chunks on this machine: in this process for a small ledger, or else on every core.

loky starts fresh interpreters that do not import the caller's `__main__`, so workers start the
same way from a notebook and from a script with no main guard, on every platform.
"""

import gc
import logging
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from oag_forensics._util.scratch import reporting_write_errors
from oag_forensics.errors import ForensicsError
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job
from oag_forensics.verify.parts import save_part
from oag_forensics.verify.worker import check_chunk

MAX_BYTES_IN_PROCESS = 6 * 2**20  # checking this much takes less time than starting workers


class LocalWorkers:
    """`max_pending` is how many chunks may be submitted before the caller waits for the oldest."""

    def __init__(self, job: Job, ledger_bytes: int) -> None:
        self._job, self.max_pending = job, 0
        self._pool: Any = None
        # `submit` counts the unpacked bytes too, since a small compressed file may hold many.
        self._in_process_budget = MAX_BYTES_IN_PROCESS if ledger_bytes < MAX_BYTES_IN_PROCESS else 0

    def submit(self, chunk: Chunk, target: Path) -> Callable[[], None]:
        """Return a function that waits until the chunk's part has been written to `target`."""
        self._in_process_budget -= chunk.size
        if self._in_process_budget >= 0:
            return partial(_check_into, chunk, self._job, target)
        pool, chunk_file = self._started_pool(), target.with_suffix(".chunk")
        with reporting_write_errors(target.parent), chunk_file.open("wb") as file:
            pickle.dump(chunk, file)  # a file is quicker than the pool's pipe
        with _reporting_dead_worker():
            return partial(_wait_for, pool.submit(_check_chunk_file, chunk_file, self._job, target))

    def close(self) -> None:
        if self._pool is not None:  # killed, so that none writes to a folder that is being removed
            self._pool.shutdown(kill_workers=True)

    def _started_pool(self) -> Any:
        if self._pool is None:
            import loky  # noqa: PLC0415 (slow to import)

            _keep_freed_memory()
            cores = loky.cpu_count()
            logging.getLogger(__name__).debug("Starting %d worker processes", cores)
            self._pool = loky.ProcessPoolExecutor(
                cores, initializer=_start_worker, initargs=(os.getpid(),)
            )
            self.max_pending = 3 * cores
            with _ctrl_c_blocked():
                self._pool.submit(int)  # the first task starts every worker
        return self._pool


def _wait_for(future: Future[None]) -> None:
    with _reporting_dead_worker():
        future.result()


@contextmanager
def _reporting_dead_worker() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise ForensicsError("a worker process died, so there is no verdict; try again") from None


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Block SIGINT. New workers inherit this, so Ctrl-C cannot crash one that is starting."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # starting the tracker later would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _check_chunk_file(chunk_file: Path, job: Job, target: Path) -> None:
    with chunk_file.open("rb") as file:
        _check_into(pickle.load(file), job, target)
    chunk_file.unlink()


def _check_into(chunk: Chunk, job: Job, target: Path) -> None:
    save_part(target, check_chunk(chunk, job))


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    _keep_freed_memory()
    gc.freeze()
    gc.set_threshold(1_000_000)  # a chunk makes many objects, and none is part of a cycle
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _keep_freed_memory() -> None:
    """Stop glibc from returning each chunk's memory to the system. This halves the page faults.

    glibc keeps up to twice the size of the largest block that it has freed (see mallopt(3)), so
    one large block is allocated and freed at once.
    """
    bytes(30 * 2**20)


def _exit_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so each worker watches it."""
    import psutil  # noqa: PLC0415 (slow to import)

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)
