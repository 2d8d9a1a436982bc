"""The policy in force is half saved, or has really withdrawn something."""

from contextlib import suppress

import pytest

import oag_forensics as oag
from oag_forensics.runtime import Approver, Runtime, ToolError
from tests.forge import private
from tests.runtime.world import Order

TEN = Order(amount=10)
SECTIONS = [
    '[tools.pay]\ngate = "owner"\nowners = ["ana"]\ncallers = ["clerk"]\n'
    '[tools.lookup]\ngate = "automatic"\nmutates = false\n',
    '[workflows.flow]\ninitial = "open"\nstates.done.needs = []\nstates.open.needs = []\n'
    'states.open.tools = ["pay", "lookup"]\nstates.open.transitions.finish = "done"\n'
    "states.done.final = true\nmax_tool_calls = 10\nmax_seconds = 200000\n",
    '[[grants]]\nactor = "lee"\nroles = ["clerk"]\n[[grants]]\nactor = "gus"\nroles = ["clerk"]\n',
    '[artifacts.plan]\ngates = ["positive"]\n',
]


def steps(run):
    run.call("pay", TEN)
    run.call("lookup", TEN)
    run.deliver("plan", TEN)
    run.advance("finish")


@pytest.mark.parametrize("last", range(len(SECTIONS)))
def test_a_policy_cut_anywhere_does_not_cost_an_approved_run(world, last):
    whole = "".join(SECTIONS[last + 1 :] + SECTIONS[: last + 1])
    world.policy.write_text(whole)
    runtime = world.runtime
    world.start(steps)
    world.approve("ana")
    world.sleep(30_000)
    for length in range(len(whole)):
        world.policy.write_text(whole[:length])
        with suppress(oag.WriteError, oag.InputError):
            assert runtime.resume(world.flow, "r").status in ("waiting", "completed"), length
    world.policy.write_text(whole)
    assert (world.resume().status, world.tools_reached) == ("completed", ["pay", "lookup"])
    assert world.events("tool.rejected") == []
    assert world.reached[1][2].idempotency_key is None


def test_a_withdrawn_permission_stops_the_action_until_the_run_is_abandoned(world):
    world.start(lambda run: run.call("pay", TEN))
    world.approve("ana")
    world.change_policy('"notify", "pay", ', '"notify", ')
    outcome = world.resume()
    assert (outcome.status, "pay is not offered" in outcome.reason) == ("waiting", True)
    assert (world.runtime.abandon("r", "withdrawn").status, world.reached) == ("abandoned", [])


@pytest.mark.parametrize("half", ["", "[too"])
def test_a_clean_failure_is_recorded_though_the_policy_is_half_saved(world, half):
    def busy(call):
        if call.attempt == 1:
            world.policy.write_text(half)
            raise ToolError("busy", retry=True)

    whole, world.behaviour = world.policy.read_text(), {"notify": busy}
    with suppress(oag.WriteError):
        world.start(lambda run: run.call("notify", TEN))
    world.policy.write_text(whole)
    outcome = world.resume()
    assert (outcome.status, outcome.unknown, len(world.reached)) == ("completed", (), 2)


def test_payloads_cannot_be_a_url(world):
    with pytest.raises(oag.InputError, match="cannot be a URL"):
        Runtime(world.writer, policy=world.policy, payloads="memory://payloads")
    key = oag.SigningKey(private("ana"))
    with pytest.raises(oag.InputError, match="cannot be a URL"):
        Approver(world.forge.ledger, key, keys=world.forge.keys, payloads="memory://payloads")
