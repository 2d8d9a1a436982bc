"""A process for each core.

loky starts fresh interpreters that do not import the caller's `__main__`, so workers start the
same way from a notebook and from a script with no main guard, on every platform.
"""

import gc
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from oag_forensics.errors import ForensicsError


@contextmanager
def worker_pool() -> Iterator[tuple[Executor, int]]:
    import loky  # small ledgers never get here

    workers = loky.cpu_count()
    pool = loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),))
    try:
        yield pool, workers
    except BrokenExecutor:
        raise ForensicsError("a worker process died, so there is no verdict; try again") from None
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.set_threshold(100_000)  # rows are many and hold no cycles
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    import psutil

    try:
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    except psutil.NoSuchProcess:
        pass
    os._exit(1)
