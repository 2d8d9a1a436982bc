import json
from contextlib import suppress
from functools import partial

import oag_forensics as oag
from oag_forensics.runtime import Agent
from tests.conftest import ROOT
from tests.investigate.conftest import raising
from tests.runtime.world import Order, World, positive


def flow(run, request, extra=0):
    order = run.ask(Agent("a", "Decide.", Order), request)
    run.deliver("plan", order)
    run.call("pay", Order(amount=order.amount + extra))


def test_a_whole_workflow_replays_against_its_recording(forge):
    world = World(forge)
    world.script([Order(amount=5)])
    world.runtime.start(flow, "why", actor="gus", run_id="r")
    world.approve("ana")
    world.runtime.resume(flow, "r")
    world.reached.clear()
    recorded = forge.load(policy=world.policy, payloads=world.payloads).run("r")
    stages = [positive, world.tool("pay")]

    assert recorded.replay_workflow(flow, stages).conclusion == "same"
    changed = recorded.replay_workflow(lambda run, request: flow(run, request, extra=1), stages)
    assert (changed.conclusion, changed.sequence, changed.differences) == (
        "diverged",
        4,
        [("input.amount", 5, 6)],
    )
    assert (
        recorded.replay_workflow(flow, [oag.gate("positive")(lambda _: False)]).conclusion
        == "diverged"
    )
    assert recorded.replay_workflow(flow).conclusion == "unproven"

    def delivers_another(run, request):
        order = run.ask(Agent("a", "Decide.", Order), request)
        run.deliver("plan", Order(amount=9))
        run.call("pay", order)

    assert recorded.replay_workflow(delivers_another, stages).conclusion == "diverged"
    assert world.reached == []


def test_a_workflow_that_fails_in_another_way_diverges(forge):
    def refused(run, _, then=None):
        run.validate("plan", Order(amount=0))
        (then or raising(OSError("down")))(run)

    def conclusion(then=None, gate=positive):
        return recorded.replay_workflow(partial(refused, then=then), gate).conclusion

    world = World(forge)
    world.runtime.start(refused, {}, actor="gus", run_id="r", name="flow")
    recorded = forge.load(policy=world.policy, payloads=world.payloads).run("r")
    assert conclusion() == "same"
    assert conclusion(gate=oag.gate("positive")(raising(RuntimeError))) == "diverged"
    assert conclusion(raising(RuntimeError)) == "diverged"
    assert conclusion(raising(OSError("full"))) == "unproven"
    assert conclusion(lambda run: run.ask(Agent("a", "Go.", Order), "")) == "diverged"


def test_two_refusals_of_the_runtime_are_not_the_same_failure(forge):
    def stopped(run, _, errors=()):
        with suppress(*errors):
            run.deliver("plan", Order(amount=0))
        run.call("no such tool", {})

    world = World(forge)
    world.runtime.start(stopped, {}, actor="gus", run_id="r", name="flow")
    recorded = forge.load(policy=world.policy, payloads=world.payloads).run("r")
    assert recorded.replay_workflow(stopped, positive).conclusion == "same"
    changed = partial(stopped, errors=[oag.ForensicsError])
    assert recorded.replay_workflow(changed, positive).conclusion != "same"


def test_the_command_finds_the_workflow_by_name(cli):
    released = ROOT / "tests" / "released" / "case"
    command = [
        "replay",
        released / "case.toml",
        "--stages",
        released / "stages.py",
        "--run",
        "paid",
    ]
    done = cli(*command, "--workflow", "refund", "--json")
    assert (done.returncode, json.loads(done.stdout)["conclusion"]) == (0, "same")
    done = cli(*command, "--workflow", "refnud")
    assert (done.returncode, "did you mean 'refund'" in done.stderr) == (2, True)
