"""Calling code that may never return."""

import asyncio
import contextvars
import inspect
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

    def to_the_end() -> Result:
        result = work()
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    future = in_background(to_the_end)
    if not wait([future], max(seconds, 0)).done:
        raise TimeoutError(f"no answer within {round(seconds, 3):g} s")
    error = future.exception()
    if error and not isinstance(error, Exception | KeyboardInterrupt):  # such as SystemExit
        raise RuntimeError(f"it exited with {error!r}") from error
    return future.result()
