"""Who checks a chunk: this process, a process for each core, or the user's executor.

loky starts fresh interpreters that do not import the caller's `__main__`, so workers start the
same way from a notebook and from a script with no main guard, on every platform.
"""

import gc
import os
import pickle
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.scratch import no_room
from oag_forensics.verify.worker import Chunk, Job, check_chunk

WITHOUT_WORKERS = 6 * 2**20  # bytes that are checked here sooner than workers would start


class Workers:
    """`backlog` is how many chunks may be under way before the oldest is waited for."""

    def __init__(self, job: Job, executor: Any, ledger_bytes: int) -> None:
        self._job, self._executor, self._pool = job, executor, None
        self._targets: dict[Future[Any], Path] = {}
        self._allowance = WITHOUT_WORKERS if ledger_bytes < WITHOUT_WORKERS else 0
        self.backlog = 0 if executor is None else 4 * (os.cpu_count() or 1)
        if hasattr(executor, "get_executor"):  # a Dask client
            self.backlog = max(self.backlog, 3 * sum(executor.nthreads().values()))
            self._executor = executor.get_executor(pure=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for future in self._targets:
            future.cancel()
        if self._pool is not None:  # at once, so that none writes into a folder being removed
            self._pool.shutdown(kill_workers=True)

    def submit(self, chunk: Chunk, target: Path) -> Future[Any]:
        future: Future[Any] = Future()
        self._allowance -= sum(sum(map(len, getattr(piece, "texts", ()))) for _, piece in chunk)
        if self._executor is not None:  # its workers may share no disk with us
            future = self._executor.submit(check_chunk, chunk, self._job)
            self._targets[future] = target
        elif self._allowance >= 0:
            _check_into(chunk, self._job, target)
            future.set_result(None)
        else:
            # Through a file in our private folder, which takes a third of the time of a pipe.
            _write(parcel := target.with_suffix(".chunk"), pickle.dumps(chunk))
            with _reporting_death():
                future = self._local_pool().submit(_check_parcel, parcel, self._job, target)
        return future

    def wait_for(self, future: Future[Any]) -> None:
        with _reporting_death():
            part = future.result()
        if target := self._targets.pop(future, None):
            _write(target, part)

    def _local_pool(self) -> Any:
        if self._pool is None:
            import loky  # small ledgers never get here

            cores = loky.cpu_count()
            self._pool = loky.ProcessPoolExecutor(
                cores, initializer=_start_worker, initargs=(os.getpid(),)
            )
            self.backlog = 3 * cores
        return self._pool


@contextmanager
def dask_client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a cluster needs its extra: pip install ".[distributed]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the cluster at {address}: {error}") from None
    with client:
        yield client


@contextmanager
def _reporting_death() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise ForensicsError("a worker process died, so there is no verdict; try again") from None


def _check_parcel(parcel: Path, job: Job, target: Path) -> None:
    chunk = pickle.loads(parcel.read_bytes())
    parcel.unlink()
    _check_into(chunk, job, target)


def _check_into(chunk: Chunk, job: Job, target: Path) -> None:
    _write(target, check_chunk(chunk, job))


def _write(target: Path, part: bytes) -> None:
    try:
        target.write_bytes(part)
    except OSError as error:
        raise no_room(target.parent, error) from None


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.freeze()
    gc.set_threshold(1_000_000)  # rows are many and hold no cycles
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
