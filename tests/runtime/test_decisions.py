"""Whose decisions count, for which actions and at what times."""

from contextlib import suppress
from datetime import timedelta

import pytest

import oag_forensics as oag
from oag_forensics.runtime import RefusedError
from tests.forge import at
from tests.runtime.world import TEN, Order, calling

ELEVEN = Order(amount=11)
BINDING = ("action_id", "tool", "input_digest")


def decide(world, type="approval.granted", names=BINDING, actor="ana", **more):
    """As another approval tool would, under the runtime's key."""
    asked = world.events("approval.requested")[-1]
    world.writer.append("r", type, actor=actor, **{name: asked[name] for name in names} | more)


@pytest.fixture(autouse=True)
def _no_personal_keys(world):
    world.change_policy("personal_approval_keys = true", "")


@pytest.mark.parametrize(("starter", "approver"), [("gus", "GUS"), ("Gus ", "gus")])
def test_another_spelling_does_not_approve_ones_own_run(world, starter, approver):
    world.start(calling("pay"), actor=starter)
    with pytest.raises(oag.WriteError, match="started this run"):
        world.approve("gus")
    decide(world, actor=approver)
    assert (world.resume().status, world.reached) == ("waiting", [])


def test_two_spellings_are_not_two_approvers(world):
    world.start(calling("rotate"))
    decide(world, actor="ana")
    decide(world, actor="Ana")
    assert world.resume().status == "waiting"
    decide(world, actor="LEE")
    assert world.resume().status == "completed"


def test_an_owner_whose_grants_have_ended_may_not_approve(world):
    world.change_policy('actor = "ana",', f'actor = "ana", not_after = {at(-1)},')
    world.start(calling("close"))
    decide(world)
    assert (world.resume().status, world.reached) == ("waiting", [])


@pytest.mark.parametrize("type", ["approval.rejected", "tool.rejected"])
@pytest.mark.parametrize(
    ("names", "more", "paid"),
    [
        (("tool", "input_digest"), {}, [ELEVEN]),
        (("tool", "input_digest"), {"action_id": None}, [ELEVEN]),
        (("tool",), {}, []),
        ((), {}, [TEN, ELEVEN]),  # only the first call was waiting
        ((), {"tool": "close"}, [TEN, TEN, ELEVEN]),
        (("tool",), {"input_digest": "sha256:0"}, [TEN, TEN, ELEVEN]),
    ],
)
def test_a_rejection_without_an_action_id_stops_the_calls_that_it_names(
    world, type, names, more, paid
):
    def steps(run):
        for order in (TEN, TEN, ELEVEN):
            with suppress(RefusedError):
                run.call("pay", order)

    world.start(steps)
    world.approve("ana")
    decide(world, type, names, actor="lee", **more)
    while world.resume().status == "waiting":
        world.approve("ana")
    assert [order for _, order, _ in world.reached] == paid


def test_a_rejection_without_an_action_id_stops_an_automatic_tool(world):
    world.start(lambda run: [run.call("pay", TEN), run.call("notify", TEN)])
    world.approve("ana")
    decide(world, "approval.rejected", (), tool="notify", reason="no mail")
    outcome = world.resume()
    assert (outcome.status, world.tools_reached) == ("abandoned", ["pay"])
    assert "ana rejected this call in event 4: no mail" in outcome.reason


def test_a_rejection_without_an_action_id_ends_the_wait(world):
    world.start(calling("pay"))
    decide(world, "approval.rejected", ())
    with world.approver("lee") as lee:
        assert lee.pending() == []


@pytest.mark.parametrize(
    ("seconds", "status"),
    [(-301, "waiting"), (-300, "completed"), (300, "completed"), (301, "waiting")],
)
def test_an_approval_counts_only_if_dated_between_request_and_attempt(world, seconds, status):
    world.start(calling("pay"))
    decide(world, timestamp=at(seconds))
    assert (world.resume().status, bool(world.reached)) == (status, status == "completed")


@pytest.mark.parametrize("reject", [None, "no"])
def test_an_approver_whose_clock_is_far_behind_signs_nothing(world, reject):
    world.start(calling("pay"))
    world.sleep(-3600)
    with pytest.raises(oag.WriteError, match="Set the clock right"):
        world.approve("ana", reject)
    assert len(world.events("approval.")) == 1


@pytest.mark.parametrize("reject", [None, "no"])
def test_a_runtime_whose_clock_is_far_behind_waits(world, reject):
    world.start(calling("pay"))
    world.sleep(3600)
    world.approve("ana", reject)
    world.sleep(-3600)
    outcome = world.resume()
    assert (outcome.status, "event 3" in outcome.reason) == ("waiting", True)
    assert len(world.events()) == 4
    world.sleep(3600)
    assert world.resume().status == ("abandoned" if reject else "completed")


def test_a_run_with_an_event_from_the_future_can_be_abandoned(world):
    world.start(calling("pay"))
    decide(world, timestamp=world.now + timedelta(days=365))
    assert world.runtime.abandon("r", "wrong clock").status == "abandoned"


@pytest.mark.parametrize(("seconds", "status"), [(-120, "completed"), (-3600, "waiting")])
def test_a_clock_set_back_during_a_call_loses_no_result(world, seconds, status):
    world.behaviour = {"notify": lambda _: world.sleep(seconds)}
    assert world.start(calling("notify")).status == status
    assert world.events("tool.completed")[0]["duration_ms"] == 0


def test_a_clock_set_back_two_minutes_stops_nobody(world):
    world.start(calling("pay"))
    world.sleep(-120)
    world.approve("ana")
    assert world.resume().status == "completed"
