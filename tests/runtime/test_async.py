"""Async tools, gates and providers, which share a real connection."""

import asyncio
import multiprocessing
import socket
import sys
import threading
from contextvars import ContextVar

import pytest

import oag_forensics as oag
from oag_forensics.runtime import Agent, ModelReply, Runtime
from oag_forensics.runtime.timeouts import call_with_timeout
from tests.runtime.world import TEN, Order, Receipt


async def current_loop():
    return asyncio.get_running_loop()


def test_tools_gates_and_providers_share_one_connection(world):
    ends, streams = socket.socketpair(), []

    async def echo(text):
        if not streams:
            streams.extend([await asyncio.open_connection(sock=end) for end in ends])
        (_, writer), (reader, _) = streams
        writer.write(f"{text}\n".encode())
        return (await reader.readline()).decode().strip()

    @oag.tool("notify", timeout=30)
    async def notify(order: Order) -> Receipt:
        return Receipt(operation_id=await echo(order.amount))

    @oag.gate("positive", timeout=30)
    async def positive(order: Order) -> bool:
        return await echo("yes") == "yes"

    class Provider:
        name = model = "echo"

        async def complete(self, request):
            return ModelReply(await echo('{"amount": 11}'))

    def flow(run, _):
        first = run.call(notify, TEN)
        run.deliver("plan", order := run.ask(Agent("a", "Go.", Order), ""))
        return first.operation_id, run.call(notify, order).operation_id

    stages = {"tools": [notify], "gates": [positive], "providers": [Provider()]}
    runtime = Runtime(world.writer, policy=world.policy, payloads=world.payloads, **stages)
    assert [runtime.start(flow, {}, actor="gus").result for _ in range(2)] == [("10", "11")] * 2


def test_a_coroutine_that_times_out_is_cancelled():
    cancelled, loop = threading.Event(), call_with_timeout(60, current_loop)

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with pytest.raises(TimeoutError):
        call_with_timeout(1, hang)
    assert (cancelled.wait(60), call_with_timeout(60, current_loop)) == (True, loop)


def test_a_blocked_loop_starts_nothing_late_and_does_not_hold_up_later_calls(monkeypatch):
    monkeypatch.setattr("oag_forensics.runtime.timeouts._SECONDS_TO_CANCEL", 0)
    release, paid, loop = threading.Event(), [], call_with_timeout(60, current_loop)

    async def pay():
        paid.append(1)

    loop.call_soon_threadsafe(release.wait)
    try:
        with pytest.raises(TimeoutError):
            call_with_timeout(1, pay)
        assert call_with_timeout(60, current_loop) is not loop
    finally:
        release.set()
    asyncio.run_coroutine_threadsafe(current_loop(), loop).result(60)
    assert (call_with_timeout(60, current_loop), paid) == (loop, [])


def test_a_coroutine_that_exits_does_not_stop_the_loop():
    async def leave():
        sys.exit(3)

    loop = call_with_timeout(60, current_loop)
    with pytest.raises(RuntimeError, match="exited"):
        call_with_timeout(60, leave)
    assert call_with_timeout(60, current_loop) is loop


def test_a_coroutine_may_run_a_workflow_of_its_own_and_sees_its_callers_context():
    request_id = ContextVar("request_id")

    async def inner():
        return request_id.get()

    async def outer():
        return call_with_timeout(60, inner)

    request_id.set("q-1")
    assert call_with_timeout(60, outer) == "q-1"


def test_a_forked_child_gets_a_loop_of_its_own():
    loop = call_with_timeout(60, current_loop)
    child = multiprocessing.get_context("fork").Process(
        target=call_with_timeout, args=(30, current_loop)
    )
    child.start()
    child.join()
    assert (child.exitcode, call_with_timeout(60, current_loop)) == (0, loop)
