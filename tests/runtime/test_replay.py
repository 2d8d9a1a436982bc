"""Replaying a recorded run with `Runtime.replay` and `RecordedProvider`."""

import oag_forensics as oag
from oag_forensics.runtime import Agent, RecordedProvider, ToolCall
from tests.runtime.world import TEN, Order

CLERK = Agent("clerk", "Decide.", Order, tools=["lookup", "pay"])


def asking(run):
    return run.ask(CLERK, "what now?")


def recorded_run(world):
    world.script([ToolCall("lookup", TEN), TEN])
    world.start(lambda run: run.deliver("plan", (order := asking(run), run.call("pay", order))[0]))
    world.approve("ana")
    world.resume()
    world.reached.clear()


def test_a_replay_runs_no_tool(world):
    recorded_run(world)
    assert (world.runtime.replay(world.flow, "r").status, world.reached) == ("completed", [])


def test_a_replay_names_the_first_step_that_differs(world):
    recorded_run(world)
    outcome = world.runtime.replay(
        lambda run, _: (asking(run), run.call("pay", Order(amount=1))), "r"
    )
    assert (outcome.status, world.reached) == ("failed", [])
    assert "step 2 is recorded as pay" in outcome.reason


def test_a_recording_answers_only_the_question_that_it_was_asked(world):
    recorded_run(world)
    world.options["providers"] = [
        RecordedProvider(world.events(), oag.PayloadStore(world.payloads))
    ]
    assert world.start(asking, run_id="same").result == TEN
    assert (
        "another agent or input"
        in world.start(lambda run: run.ask(CLERK, "?"), run_id="other").reason
    )
