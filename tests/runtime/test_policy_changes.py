"""The policy in force is half saved, or has really withdrawn something."""

from contextlib import suppress

import pytest

import oag_forensics as oag
from oag_forensics.runtime import ToolError
from tests.runtime.world import TEN, calling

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
def test_a_policy_file_cut_short_anywhere_never_ends_an_approved_run(world, last):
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


@pytest.mark.parametrize(
    ("old", "new", "reached"),
    [
        ("max_tool_calls = 4", "max_tool_calls = 0", []),
        ("max_seconds = 200000", "max_seconds = 0", []),
        (
            "final = true, transitions",
            'final = true, done_when = ["positive"], transitions',
            ["pay"],
        ),
    ],
)
def test_a_stricter_policy_applies_to_a_run_that_is_waiting(world, old, new, reached):
    world.start(lambda run: run.call("pay", TEN))
    world.approve("ana")
    world.sleep(1)
    world.change_policy(old, new)
    assert (world.resume().status, world.tools_reached) == ("failed", reached)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ('{ actor = "gus",', '{ actor = "kim",', "waiting"),
        ('{ actor = "ana",', '{ actor = "kim",', "waiting"),
        ('pay = { gate = "peer_review"', 'pay = { gate = "two_person"', "waiting"),
    ],
)
def test_permissions_withdrawn_while_waiting_stop_the_call(world, old, new, status):
    world.start(calling("pay"))
    world.approve("ana")
    world.change_policy(old, new)
    assert (world.resume().status, world.reached) == (status, [])


def test_a_policy_loosened_later_does_not_loosen_a_run(world):
    world.start(calling("close"))
    world.change_policy('{ gate = "owner", owners = ["ana"] }', '{ gate = "automatic" }')
    assert (world.resume().status, world.reached) == ("waiting", [])
