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
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, Self

from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.scratch import no_room
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job
from oag_forensics.verify.worker import check_chunk

WITHOUT_WORKERS = 6 * 2**20  # bytes that are checked here sooner than workers would start


class Workers:
    """`backlog` is how many chunks may be under way before the oldest is waited for."""

    def __init__(self, job: Job, executor: Any, ledger_bytes: int) -> None:
        self._job, self._executor, self._pool = job, executor, None
        self._targets: dict[Future[Any], Path] = {}
        self._parcels: dict[int, Path] = {}
        self._packed = 0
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
        for parcel in self._parcels.values():
            parcel.unlink(missing_ok=True)

    def submit(self, chunk: Chunk, target: Path) -> Future[Any]:
        future: Future[Any] = Future()
        self._allowance -= chunk.size
        if self._executor is not None:  # its workers may share no disk with us
            future = self._executor.submit(check_chunk, chunk, self._job)
            self._targets[future] = target
        elif self._allowance >= 0:
            _check_into(chunk, self._job, target)
            future.set_result(None)
        else:
            pool, parcel = self._local_pool(), self._pack(chunk, target.parent)
            with _reporting_death(), _ctrl_c_held():
                future = pool.submit(_check_parcel, parcel, self._job, target)
        return future

    def wait_for(self, future: Future[Any]) -> None:
        with _reporting_death():
            part = future.result()
        if target := self._targets.pop(future, None):
            _write(target, part)

    def _pack(self, chunk: Chunk, folder: Path) -> Path:
        """A file is quicker than a pipe, and writing over one quicker than making a new one."""
        # At most `backlog` others are under way, so the one that had this name is done.
        slot, self._packed = self._packed % (self.backlog + 1), self._packed + 1
        parcel = self._parcels[slot] = folder / f"{slot}.chunk"
        with _reporting_no_room(folder), parcel.open("r+b" if parcel.exists() else "wb") as file:
            pickle.dump(chunk, file)
        return parcel

    def _local_pool(self) -> Any:
        if self._pool is None:
            import loky  # small ledgers never get here

            _keep_freed_memory()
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
        raise InputError(
            'a cluster needs its extra: pip install "oag-forensics[distributed]"'
        ) from None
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


@contextmanager
def _reporting_no_room(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise no_room(folder, error) from None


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
    _write(target, check_chunk(chunk, job))


def _write(target: Path, part: bytes) -> None:
    with _reporting_no_room(target.parent):
        target.write_bytes(part)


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
