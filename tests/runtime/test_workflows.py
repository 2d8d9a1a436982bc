"""Workflow functions that have the wrong shape, catch too much or are interrupted."""

import threading
from contextlib import suppress

import pytest

import oag_forensics as oag
from oag_forensics.runtime import Agent, RunError, ToolCall
from tests.runtime.world import TEN, Order, raising


@pytest.mark.parametrize("workflow", [lambda run: None, lambda run, one, other: None])
def test_a_workflow_takes_the_run_and_one_input(world, workflow):
    with pytest.raises(oag.InputError, match="two arguments"):
        world.runtime.start(workflow, {}, actor="gus", name="flow")
    assert world.writer.open_runs() == []


def test_an_async_workflow_fails(world):
    async def steps(run):
        pass

    assert "not async" in world.start(steps).reason


def test_no_step_runs_once_the_workflow_waits(world):
    def steps(run):
        try:
            run.call("pay", TEN)
        except BaseException:
            pass
        finally:
            run.call("notify", TEN)

    assert (world.start(steps).status, world.reached) == ("waiting", [])
    world.approve("ana")
    assert (world.resume().status, world.tools_reached) == ("completed", ["pay", "notify"])


def test_a_specialist_does_nothing_after_an_interrupt(world, monkeypatch):
    def interrupt(running):
        futures.extend(running)
        raise KeyboardInterrupt

    futures, go_on = [], threading.Event()
    monkeypatch.setattr("oag_forensics.runtime.run.wait", interrupt)
    world.script(lambda _: go_on.wait() and ToolCall("notify", TEN))
    with pytest.raises(KeyboardInterrupt):
        world.start(lambda run: run.ask_all([Agent("a", "Go.", Order, ["notify"])], ""))
    go_on.set()
    assert ("no longer" in str(futures[0].exception(60)), world.reached) == (True, [])


def test_a_failure_of_once_is_recorded(world):
    def steps(run):
        with pytest.raises(RunError, match="ZeroDivisionError"):
            run.once(lambda: 1 / 0)
        run.call("pay", TEN)

    world.start(steps)
    world.approve("ana")
    assert world.resume().status == "completed"


def test_a_workflow_cannot_catch_a_storage_error_and_go_on(world, monkeypatch):
    def steps(run):
        monkeypatch.setattr(oag.PayloadStore, "put", raising(OSError("disk full")))
        with suppress(Exception):
            run.once(lambda: 1)

    with pytest.raises(oag.WriteError, match="can be resumed: cannot store a payload"):
        world.start(steps)
    assert world.writer.open_runs() == ["r"]
