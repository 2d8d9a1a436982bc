"""An action runs only after the right people approve exactly its input."""

import pytest

import oag_forensics as oag
from oag_forensics.policy import Policy
from oag_forensics.runtime import Agent
from tests.forge import at, private
from tests.runtime.world import TEN, Order, calling


@pytest.mark.parametrize(
    ("tool", "people"), [("pay", ["lee"]), ("close", ["ana"]), ("rotate", ["ana", "ana", "lee"])]
)
def test_nothing_runs_until_the_right_people_sign(world, tool, people):
    outcome = world.start(calling(tool))
    for name in people:
        assert (outcome.status, world.reached) == ("waiting", [])
        world.approve(name)
        outcome = world.resume()
    assert (outcome.status, world.tools_reached) == ("completed", [tool])
    assert len(world.events("approval.requested")) == 1


@pytest.mark.parametrize(
    ("tool", "name", "cause"),
    [("pay", "gus", "started this run"), ("close", "lee", "does not let")],
)
def test_the_wrong_person_cannot_sign(world, tool, name, cause):
    world.start(calling(tool))
    with pytest.raises(oag.WriteError, match=cause):
        world.approve(name)


@pytest.mark.parametrize(
    "forgery",
    [
        {"actor": "gus", "key": oag.SigningKey(private("gus"))},
        {"actor": "ana"},  # signed by the runtime
        {"actor": "ana", "key": oag.SigningKey(private("ana")), "input_digest": "sha256:0"},
        {"actor": "ana", "key": oag.SigningKey(private("ana")), "tool": "lookup"},
        {"actor": "ana", "key": oag.SigningKey(private("ana")), "expires_at": at(-1)},
    ],
)
def test_an_invalid_approval_written_directly_to_the_ledger_does_not_count(world, forgery):
    world.start(calling("pay"))
    [asked] = world.events("approval.")
    bound = {name: asked[name] for name in ("step", "action_id", "tool", "input_digest")}
    world.writer.append("r", "approval.granted", **bound | forgery)
    assert (world.resume().status, world.reached) == ("waiting", [])


def test_resuming_executes_the_approved_bytes_and_asks_no_model_again(world):
    world.script([TEN, Order(amount=9999)])
    world.start(lambda run: run.call("pay", run.ask(Agent("a", "Pay.", Order), "how much?")))
    world.approve("ana")
    assert (world.resume().status, world.reached[0][1]) == ("completed", TEN)
    assert len(world.events("model.")) == 1


def test_a_changed_input_voids_the_approval(world):
    world.start(calling("pay"))
    world.approve("ana")
    with world.approver("lee") as lee:
        [stale] = lee.pending()
        assert (world.resume(calling("pay", Order(amount=11))).status, world.reached) == (
            "waiting",
            [],
        )
        with pytest.raises(oag.WriteError, match="no longer waits"):
            lee.approve(stale)
    assert world.resume().status == "waiting"  # nor does changing it back revive the approval
    world.approve("ana")
    assert (world.resume().status, [order for _, order, _ in world.reached]) == ("completed", [TEN])


def test_once_returns_the_same_value_on_resuming(world):
    values = iter(range(1, 9))
    world.start(lambda run: run.call("pay", {"amount": run.once(lambda: next(values))}))
    world.approve("ana")
    assert (world.resume().status, world.reached[0][1].amount) == ("completed", 1)


def test_an_expired_approval_is_void(world):
    world.start(calling("pay"))
    world.approve("ana")
    world.sleep(86_401)
    assert (world.resume().status, world.reached) == ("abandoned", [])


def test_a_rejection_is_final(world):
    world.start(calling("pay"))
    world.approve("ana")
    world.approve("lee", reject="wrong account")
    outcome = world.resume()
    assert (outcome.status, world.reached) == ("abandoned", [])
    assert outcome.reason == "lee rejected pay: wrong account"


def test_a_grant_that_ends_while_waiting_stops_the_call(world):
    world.change_policy('actor = "gus",', f'actor = "gus", not_after = {at(60)},')
    world.start(calling("pay"))
    world.approve("ana")
    world.sleep(61)
    assert ("holds no role" in world.resume().reason, world.reached) == (True, [])


@pytest.mark.parametrize(
    "changed",
    [
        calling("notify", Order(amount=2)),
        lambda run: 1 / 0,
        lambda run: None,
        lambda run: run.advance("draft", plan=1),
    ],
)
def test_changed_code_is_refused_and_the_run_can_still_resume(world, changed):
    world.start(lambda run: [run.call("notify", TEN), run.call("pay", TEN)])
    world.approve("ana")
    with pytest.raises(oag.InputError, match="cannot be resumed"):
        world.resume(changed)
    assert (world.resume().status, world.tools_reached) == ("completed", ["notify", "pay"])


def decide_in_the_formats_own_fields(world, type, **more):
    [asked] = world.events("approval.requested")
    bound = {name: asked[name] for name in ("action_id", "tool", "input_digest")}
    world.writer.append("r", type, actor="ana", key=oag.SigningKey(private("ana")), **bound | more)


def test_an_approval_from_another_program_counts(world):
    world.start(calling("pay"))
    decide_in_the_formats_own_fields(world, "approval.granted", action_id="2")
    decide_in_the_formats_own_fields(world, "approval.granted", timestamp=None)
    assert world.resume().status == "waiting"
    decide_in_the_formats_own_fields(world, "approval.granted")
    assert (world.resume().status, world.tools_reached) == ("completed", ["pay"])


@pytest.mark.parametrize("more", [{}, {"step": "7"}])
def test_a_rejection_from_another_program_stops_the_action(world, more):
    world.start(calling("pay"))
    world.approve("lee")
    decide_in_the_formats_own_fields(world, "approval.rejected", **more)
    assert (world.resume().status, world.reached) == ("abandoned", [])
    assert world.runtime.replay(world.flow, "r").status == "abandoned"


def test_a_rejection_during_the_attempt_does_not_hide_its_result(world):
    world.behaviour = {
        "pay": lambda _: decide_in_the_formats_own_fields(world, "approval.rejected")
    }
    world.start(calling("pay"))
    world.approve("lee")
    assert world.resume().result.operation_id == "op-r/1"


def test_a_changed_destination_voids_the_approval(world):
    world.tool_options = {"destination": "sandbox"}
    world.start(lambda run: run.call("pay", TEN))
    world.approve("ana")
    world.tool_options = {"destination": "production"}
    assert (world.resume().status, world.reached) == ("abandoned", [])


def test_a_policy_that_breaks_between_two_readings_is_an_input_error(world, monkeypatch):
    def load_and_then_break(path):
        policy = load(path)
        world.policy.write_text("[tools")
        return policy

    world.start(calling("pay"))
    load = Policy.load
    monkeypatch.setattr(Policy, "load", load_and_then_break)
    with world.approver("ana") as approver, pytest.raises(oag.InputError, match="the policy"):
        approver.pending("r")
