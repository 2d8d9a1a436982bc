"""Calling code that may never return."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread: an executor's thread would keep the process alive if it hung."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def within(seconds: float, work: Callable[[], Result]) -> Result:
    """Python cannot stop a thread, so work that times out may still finish later."""
    future = in_background(work)
    if not wait([future], max(seconds, 0)).done:
        raise TimeoutError(f"no answer within {round(seconds, 3):g} s")
    if isinstance(error := future.exception(), SystemExit):
        raise RuntimeError(f"it exited with {error.code}")
    return future.result()
