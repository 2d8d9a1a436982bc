"""Calls ordinary and async functions with a timeout.

All coroutines of a process run on one event loop, because the connections of a shared client work
only on the loop that opened them. A spare loop is used only while the shared one is blocked.
"""

import asyncio
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

Result = TypeVar("Result")

_SECONDS_TO_CANCEL = 1

# Keyed by process id, because a forked child inherits the loops but not their threads, and by
# depth: 0 is the shared loop, and each higher number is a spare for the one before.
_loops: dict[tuple[int, int], asyncio.AbstractEventLoop] = {}
# Each loop on which a call timed out has an event here, which is set once the loop runs again.
_recovered: dict[asyncio.AbstractEventLoop, threading.Event] = {}
_depth: ContextVar[int] = ContextVar("depth", default=0)
# Resolved when the caller of `call_with_timeout` has stopped waiting for the current work.
_given_up: ContextVar[Future[None] | None] = ContextVar("given_up", default=None)


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Run `work` on a daemon thread. In an executor, a hung call would block the process's exit."""
    future: Future[Result] = Future()
    depth = _current_depth()

    def run() -> None:
        _depth.set(depth)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def call_with_timeout(seconds: float, work: Callable[[], Result]) -> Result:
    """Return the result of `work`, awaited if it is a coroutine, or raise `TimeoutError`.

    A coroutine that times out is cancelled. A thread cannot be, so it may still finish later.
    """
    if seconds <= 0:
        raise TimeoutError("there was no time left to begin")
    given_up: Future[None] = Future()

    def call_and_await() -> Result:
        _given_up.set(given_up)
        result = work()
        return run_on_shared_loop(result) if inspect.iscoroutine(result) else result

    future = in_background(call_and_await)
    try:
        if not wait([future], seconds).done:
            raise TimeoutError(f"no answer within {round(seconds, 3):g} s")
    finally:
        if not future.done():
            given_up.set_result(None)
    error = future.exception()
    if error and not isinstance(error, Exception | KeyboardInterrupt):  # such as SystemExit
        raise RuntimeError(f"it exited with {error!r}") from error
    return future.result()


def run_on_shared_loop(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Return the coroutine's result. An enclosing `call_with_timeout` can cancel it."""
    given_up, depth = _given_up.get() or Future(), _current_depth()
    while _is_stuck(loop := _loop_at(depth)):
        depth += 1

    async def unless_too_late() -> Result:
        if given_up.done():  # the loop was blocked until after the timeout
            coroutine.close()
            raise TimeoutError("there was no time left to begin")
        _depth.set(depth)
        return await coroutine

    def cancel(_: object) -> None:
        future.cancel()
        recovered = _recovered[loop] = threading.Event()
        loop.call_soon_threadsafe(recovered.set)
        recovered.wait(_SECONDS_TO_CANCEL)

    future = asyncio.run_coroutine_threadsafe(unless_too_late(), loop)
    given_up.add_done_callback(cancel)
    return future.result()


def _current_depth() -> int:
    """A coroutine that runs a workflow blocks its own loop, so that workflow needs another."""
    with suppress(RuntimeError):  # no loop is running in this thread
        if asyncio.get_running_loop() is _loops.get((os.getpid(), _depth.get())):
            return _depth.get() + 1
    return _depth.get()


def _is_stuck(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether a coroutine that timed out still blocks this loop."""
    return loop in _recovered and not _recovered[loop].is_set()


def _loop_at(depth: int) -> asyncio.AbstractEventLoop:
    key = (os.getpid(), depth)
    if key not in _loops:
        # No lock is used, because a fork could copy it while another thread holds it.
        loop = asyncio.new_event_loop()
        if _loops.setdefault(key, loop) is loop:
            threading.Thread(target=_keep_running, args=(loop,), daemon=True).start()
        else:
            loop.close()
    return _loops[key]


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises one of these stops its loop. Its own caller still gets the exception.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
