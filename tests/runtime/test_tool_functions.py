"""Which functions may be tools, and which arguments they receive."""

from functools import partial

import pytest
from pydantic import BaseModel, ConfigDict

import oag_forensics as oag
from oag_forensics.runtime import Call, Runtime
from tests.runtime.world import TEN, Order, Receipt


class Bare(BaseModel):
    pass


def untyped(order):
    return order


def no_operation(order: Bare) -> Bare:
    return order


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        (oag.tool("lookup")(untyped), "pydantic models"),
        (oag.tool("notify")(no_operation), "needs an operation_id"),
        (oag.tool("lookup", mutates=True)(no_operation), "the policy says that it does not"),
        (untyped, "needs @oag.tool"),
    ],
)
def test_a_tool_that_cannot_be_governed_is_refused_at_once(world, tool, cause):
    with pytest.raises(oag.InputError, match=cause):
        Runtime(world.writer, policy=world.policy, payloads=world.payloads, tools=[tool])


def result_of(world, function):
    tools = [oag.tool("notify")(function)]
    runtime = Runtime(world.writer, policy=world.policy, payloads=world.payloads, tools=tools)
    return runtime.start(lambda run, _: run.call("notify", TEN), 0, actor="gus", name="flow").result


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Statement(Receipt):
    details: list[Open]


def test_an_output_model_may_allow_unknown_fields(world):
    def notify(order: Order) -> Statement:
        return Statement(operation_id="1", details=[Open(fee=3)])

    assert result_of(world, notify).details[0].fee == 3


def seen(**arguments):
    return Receipt(operation_id="1", note=" ".join(type(a).__name__ for a in arguments.values()))


def with_a_default(order: Order, dry_run=False) -> Receipt:
    return seen(dry_run=dry_run)


def with_any_name(order: Order, context) -> Receipt:
    return seen(context=context)


def with_an_annotation(order: Order, client, dry_run=False, who: "Call | None" = None) -> Receipt:
    return seen(client=client, dry_run=dry_run, who=who)


def with_the_name(order: Order, call=None) -> Receipt:
    return seen(call=call)


@pytest.mark.parametrize(
    ("function", "types"),
    [
        (with_a_default, "bool"),
        (with_any_name, "Call"),
        (partial(with_any_name, context=1), "int"),
        (partial(with_an_annotation, client=1), "int bool Call"),
        (with_the_name, "Call"),
    ],
)
def test_the_call_goes_only_to_a_parameter_that_asks_for_it(world, function, types):
    assert result_of(world, function).note == types
