"""Checking chunks on the user's own executor, such as a Dask cluster."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job
from oag_forensics.verify.parts import save_part
from oag_forensics.verify.worker import check_chunk

PATIENCE = 3  # seconds of waiting before we look whether the cluster has workers


class RemoteWorkers:
    """They may share no disk with us, so chunks go to them and parts come back."""

    def __init__(self, job: Job, executor: Any) -> None:
        self._job, self._executor = job, executor
        self._is_dask = hasattr(executor, "nthreads")
        self._under_way: set[Any] = set()
        self._has_warned = False
        self.backlog = max(4 * (os.cpu_count() or 1), 3 * (self._threads() or 0))

    def submit(self, chunk: Chunk, target: Path) -> Callable[[], None]:
        options = {"pure": False} if self._is_dask else {}  # or Dask would hash each chunk
        with _reporting_failure():
            future = self._executor.submit(check_chunk, chunk, self._job, **options)
        self._under_way.add(future)
        return partial(self._collect, future, target)

    def close(self) -> None:
        for future in self._under_way:
            with suppress(Exception):  # the cluster may be gone, and that error is the one to show
                future.cancel()

    def _collect(self, future: Any, target: Path) -> None:
        with _reporting_failure():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(PATIENCE)
                if not future.done() and not self._has_warned and self._threads() == 0:
                    self._has_warned = True
                    logging.getLogger(__name__).warning("The cluster has no workers; waiting.")
            part = future.result()
        self._under_way.remove(future)
        save_part(target, part)

    def _threads(self) -> int | None:
        with _reporting_failure():
            return sum(self._executor.nthreads().values()) if self._is_dask else None


@contextmanager
def dask_client(address: str | None) -> Iterator[Any]:
    """For the command line, which has the process to itself."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        extra = 'pip install "oag-forensics[distributed]"'
        raise InputError(f"a cluster needs its extra: {extra}") from None
    # It would log a traceback for each failure that we report in a line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the cluster at {address}: {error}") from None
    with client:
        yield client


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except ForensicsError:
        raise
    except Exception as error:  # each executor has errors of its own
        cause = f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ")
        raise ForensicsError(f"the workers failed, so there is no verdict ({cause})") from error
