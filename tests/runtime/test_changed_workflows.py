"""A run is resumed by a workflow that does something else at a step that was stopped."""

import pytest

import oag_forensics as oag
from oag_forensics.runtime import Agent, RefusedError, ToolCall
from tests.runtime.world import TEN, Order

ELEVEN = Order(amount=11)
NOTIFIER = Agent("notifier", "Go.", Order, ["notify"])
PAYER = Agent("payer", "Go.", Order, ["pay"])

ORIGINALS = {
    "call": lambda run: run.call("pay", TEN),
    "ask": lambda run: run.ask(PAYER, ""),
    "ask_all": lambda run: run.ask_all([PAYER], ""),
}
CHANGES = {
    "an automatic tool": lambda run: run.call("notify", TEN),
    "another gated tool": lambda run: run.call("close", TEN),
    "an agent": lambda run: run.ask(NOTIFIER, ""),
    "a specialist": lambda run: run.ask_all([NOTIFIER], ""),
    "an empty step first": lambda run: (run.ask_all([], ""), run.call("notify", TEN)),
}
STOPS = {
    "waiting": lambda world: None,
    "approved": lambda world: world.approve("ana"),
    "rejected": lambda world: world.approve("ana", reject="no"),
    "expired": lambda world: world.sleep(86_401),
}


def assert_refused(world, steps, cause="cannot be resumed"):
    before = world.events()
    with pytest.raises(oag.InputError, match=cause):
        world.resume(steps)
    assert (world.reached, world.events()) == ([], before)


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("original", ORIGINALS)
def test_nothing_else_may_take_the_place_of_an_action(world, original, stop):
    world.script(
        lambda request: TEN if request.history else ToolCall(request.tools[0]["name"], TEN)
    )
    world.start(ORIGINALS[original])
    STOPS[stop](world)
    for steps in CHANGES.values():
        assert_refused(world, steps)


@pytest.mark.parametrize(("stop", "cause"), [("rejected", "is final"), ("expired", "has run out")])
def test_a_changed_input_does_not_reopen_an_action(world, stop, cause):
    world.start(ORIGINALS["call"])
    STOPS[stop](world)
    assert_refused(world, lambda run: run.call("pay", ELEVEN), cause)
    assert world.resume().status == "abandoned"


def test_a_changed_input_does_not_reopen_a_refusal(world):
    def killed_after_the_refusal(run):
        try:
            run.call("notify", {"amount": "many"})
        except RefusedError:
            raise KeyboardInterrupt from None

    with pytest.raises(KeyboardInterrupt):
        world.start(killed_after_the_refusal)
    assert_refused(world, lambda run: run.call("notify", TEN), "is final")


def test_a_changed_input_never_runs_unapproved(world):
    automatic, gated = (
        'notify = { gate = "automatic"',
        'notify = { gate = "owner", owners = ["ana"]',
    )
    world.start(lambda run: (world.change_policy(automatic, gated), run.call("notify", TEN)))
    world.change_policy(gated, automatic)
    assert_refused(world, lambda run: run.call("notify", ELEVEN), "without the approval")


@pytest.mark.parametrize("order", [TEN, ELEVEN])
def test_a_crash_after_voiding_an_action_still_leads_to_a_new_request(world, monkeypatch, order):
    def die(_):
        raise KeyboardInterrupt

    world.start(ORIGINALS["call"])
    world.approve("ana")
    with monkeypatch.context() as patch:
        patch.setattr("oag_forensics.runtime.proposals.Proposal.store_input", die)
        with pytest.raises(KeyboardInterrupt):
            world.resume(lambda run: run.call("pay", ELEVEN))
    assert (world.resume(lambda run: run.call("pay", order)).status, world.reached) == (
        "waiting",
        [],
    )
    assert len(world.events("approval.requested")) == 2
