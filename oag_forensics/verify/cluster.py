"""Checking chunks on the user's own executor, such as a Dask cluster."""

import logging
import os
import sys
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

SECONDS_BEFORE_WARNING = 3  # after this wait for a part, warn if the cluster has no workers


class RemoteWorkers:
    """Like `LocalWorkers`, but chunks and parts go through the executor, not a shared disk."""

    def __init__(self, job: Job, executor: Any) -> None:
        self._job, self._executor = job, executor
        dask = sys.modules.get("distributed")  # whoever made a Dask client has imported it
        self._is_dask = dask is not None and isinstance(executor, dask.Client)
        self._pending: set[Any] = set()
        self._has_warned = False
        self.max_pending = max(4 * (os.cpu_count() or 1), 3 * (self._dask_threads() or 0))

    def submit(self, chunk: Chunk, target: Path) -> Callable[[], None]:
        options = {"pure": False} if self._is_dask else {}  # or Dask would hash each chunk
        with _reporting_failure():
            future = self._executor.submit(check_chunk, chunk, self._job, **options)
        self._pending.add(future)
        return partial(self._collect, future, target)

    def close(self) -> None:
        for future in self._pending:
            with suppress(Exception):  # if the cluster is gone, that has been reported already
                future.cancel()

    def _collect(self, future: Any, target: Path) -> None:
        with _reporting_failure():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(SECONDS_BEFORE_WARNING)
                if not future.done() and not self._has_warned and self._dask_threads() == 0:
                    self._has_warned = True
                    logging.getLogger(__name__).warning("The cluster has no workers; waiting.")
            part = future.result()
        self._pending.remove(future)
        save_part(target, part)

    def _dask_threads(self) -> int | None:
        with _reporting_failure():
            return sum(self._executor.nthreads().values()) if self._is_dask else None


@contextmanager
def dask_client(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client  # noqa: PLC0415 (optional, and slow to import)
    except ImportError:
        command = 'pip install "oag-forensics[distributed]"'
        raise InputError(f"using a cluster needs Dask; install it with {command}") from None
    # Dask would log a traceback for each failure, which we report in one line.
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
