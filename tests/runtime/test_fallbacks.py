"""A fallback provider gets the same schemas, tools and rules as the one that failed."""

import pytest
from pydantic import Field, create_model

import oag_forensics as oag
from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.runtime import Agent, ModelReply, ToolCall
from tests.forge import at
from tests.runtime.auditing import audit_exceptions
from tests.runtime.world import TEN, Order


def answer_type(doc, **limits):
    fields = {"description": (int, Field(description=doc, **limits))}
    return create_model("Answer", __doc__=doc, **fields)


def stop_between_the_providers(world, monkeypatch):
    """The first provider has failed, and the process dies before the second is asked."""
    requests, stops = [], [KeyboardInterrupt()]
    world.script([OSError("down")], lambda request: requests.append(request) or {"description": 1})

    def append(run_id, type, **fields):
        event = original(run_id, type, **fields)
        if type == "model.failed" and stops:
            raise stops.pop()
        return event

    original = world.writer.append
    monkeypatch.setattr(world.writer, "append", append)
    with pytest.raises(KeyboardInterrupt):
        world.start(asking_for(answer_type("Before.", le=100)))
    return requests


def asking_for(answer, tools=("lookup",)):
    return lambda run: run.ask(Agent("a", "Go.", answer, tools), "")


def test_descriptions_edited_before_a_resume_do_not_weaken_the_fallback(world, monkeypatch):
    requests = stop_between_the_providers(world, monkeypatch)
    monkeypatch.setattr("inspect.getdoc", lambda _: "A tool's new docstring.")
    assert world.resume(asking_for(answer_type("After.", le=100))).status == "completed"
    sent = digest_of(canonical([requests[0].output_schema, requests[0].tools]))
    assert [event["contract_digest"] for event in world.events("model.")] == [sent, sent]
    assert audit_exceptions(world) == []


@pytest.mark.parametrize("limits", [{}, {"le": 101}, {"le": 100, "default": 0}])
def test_a_fallback_under_a_changed_schema_is_refused(world, monkeypatch, limits):
    requests = stop_between_the_providers(world, monkeypatch)
    with pytest.raises(oag.InputError, match="under the same contract"):
        world.resume(asking_for(answer_type("Before.", **limits)))
    assert requests == []


def test_a_fallback_is_offered_the_same_tools_after_a_role_ends(world):
    world.change_policy('actor = "gus",', f'actor = "gus", not_after = {at(60)},')
    world.script(lambda _: world.sleep(99) or ModelReply(TEN, input_tokens=1.5), [TEN])
    assert world.start(lambda run: run.ask(Agent("a", "Go.", Order, ["pay"]), "")).result == TEN
    assert [event["tools"] for event in world.events("model.")] == [["pay"], ["pay"]]


def test_a_fallback_gets_the_same_contract_and_needs_the_same_approval(world):
    requests = []

    def first(request):
        requests.append(request)
        return OSError("overloaded")

    def second(request):
        requests.append(request)
        return TEN if request.history else ToolCall("pay", {"amount": 10})

    world.script(first, second)
    assert (world.start(asking_for(Order, ["lookup", "pay"])).status, world.reached) == (
        "waiting",
        [],
    )
    failed, stood_in = world.events("model.")
    assert requests[0] == requests[1]
    assert (failed["contract_digest"], stood_in["fallback"]) == (stood_in["contract_digest"], True)
    world.approve("ana")
    assert (world.resume().result, world.tools_reached) == (TEN, ["pay"])
