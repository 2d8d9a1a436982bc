import threading
from functools import partial

import pytest
from pydantic import BaseModel, ConfigDict

import oag_forensics as oag
from oag_forensics.policy import Policy
from oag_forensics.runtime import Call, InvalidOutputError, RefusedError, Runtime, ToolError
from tests.runtime.world import Order, Receipt

TEN = Order(amount=10)


def raising(error):
    def behaviour(_):
        raise error

    return behaviour


def test_a_tool_runs_as_the_actor_and_tenant(world):
    outcome = world.start(lambda run: run.call("notify", TEN))
    [(_, order, call)] = world.reached
    assert (order, call.actor, call.tenant, call.idempotency_key) == (TEN, "gus", "acme", "r/1")
    assert (outcome.status, outcome.result) == ("completed", Receipt(operation_id="op-r/1"))
    assert world.events("tool.completed")[0]["operation_id"] == "op-r/1"


@pytest.mark.parametrize(
    ("tool", "order", "options", "reason"),
    [
        ("notify", {"amount": 1, "force": True}, {}, "unknown field force"),
        ("notify", {"amount": "many"}, {}, "valid integer"),
        ("notify", {"amount": float("nan")}, {}, "not JSON data"),
        ("notify", {"amount": 999}, {}, "the rule is_small failed"),
        ("notify", TEN, {"read_only": True}, "not in this run's registry"),
        ("pay", TEN, {"actor": "ana"}, "holds no role"),
        ("drop_tables", TEN, {}, "no tool drop_tables"),
    ],
)
def test_a_refused_call_is_recorded_and_never_reaches_the_tool(world, tool, order, options, reason):
    def is_small(order):
        return order.amount < 100

    world.tool_options = {"rules": [is_small]}
    outcome = world.start(lambda run: run.call(tool, order), **options)
    [event] = world.events("tool.")
    assert (outcome.status, world.reached, event["type"]) == ("failed", [], "tool.rejected")
    assert reason in event["reason"]


def test_the_registry_follows_actor_and_state(world):
    def steps(run):
        before = run.tools
        run.advance("draft", plan=TEN)
        assert (before, run.tools) == (["close", "lookup", "notify", "rotate"], ["lookup"])
        run.call("notify", TEN)

    assert "not offered in the state drafted" in world.start(steps, actor="ana").reason
    assert world.start(lambda run: run.tools, read_only=True, run_id="s").result == ["lookup"]


def test_calls_are_bounded(world):
    outcome = world.start(lambda run: [run.call("lookup", TEN) for _ in range(9)])
    assert (len(world.reached), "its 4 tool calls" in outcome.reason) == (4, True)


@pytest.mark.parametrize(
    ("tool", "idempotent", "behaviour", "attempts", "unknown"),
    [
        ("lookup", False, raising(OSError("down")), 3, ()),
        ("notify", False, raising(ToolError("declined")), 1, ()),
        ("notify", False, raising(ToolError("busy", retry=True)), 3, ()),
        ("notify", False, raising(OSError("reset")), 1, ("1",)),
        ("notify", False, raising(SystemExit(3)), 1, ("1",)),
        ("notify", True, lambda _: {"id": "1"}, 1, ("1",)),
        ("notify", False, lambda _: {"operation_id": ""}, 1, ("1",)),
        ("notify", True, raising(OSError("reset")), 3, ("1",)),
    ],
)
def test_only_what_is_safe_is_tried_again(world, tool, idempotent, behaviour, attempts, unknown):
    world.tool_options, world.behaviour = {"idempotent": idempotent}, {tool: behaviour}
    outcome = world.start(lambda run: run.call(tool, TEN))
    assert (outcome.status, len(world.reached), outcome.unknown) == ("failed", attempts, unknown)
    assert len({call.idempotency_key for _, _, call in world.reached}) == 1


@pytest.fixture
def hang():
    release = threading.Event()
    yield lambda _: release.wait()
    release.set()


def test_a_hung_mutation_times_out_as_unknown(world, hang):
    world.tool_options, world.behaviour = {"timeout": 0.05}, {"notify": hang}
    outcome = world.start(lambda run: run.call("notify", TEN))
    assert (outcome.unknown, "TimeoutError" in outcome.reason) == (("1",), True)


def test_a_hung_tool_is_cut_off_at_the_runs_limit(world, hang):
    def steps(run):
        world.sleep(199_999.95)
        run.call("notify", TEN)

    world.behaviour = {"notify": lambda call: (world.sleep(1), hang(call))}
    outcome = world.start(steps)
    assert (outcome.unknown, outcome.reason) == (("1",), "the run is past its max_seconds")


def test_after_partial_success_the_first_effect_stands_once(world):
    def steps(run):
        run.call("notify", TEN)
        run.call("lookup", TEN)

    world.behaviour = {"lookup": raising(ToolError("gone"))}
    assert world.start(steps).status == world.resume().status == "failed"
    assert world.tools_reached == ["notify", "lookup"]
    assert [event["operation_id"] for event in world.events("tool.completed")] == ["op-r/1"]


def test_a_workflow_may_go_on_after_a_refusal(world):
    def steps(run):
        with pytest.raises(RefusedError):
            run.call("notify", {})
        return run.call("notify", TEN)

    assert (world.start(steps).status, world.tools_reached) == ("completed", ["notify"])


def test_one_run_has_one_executor(world):
    def again(_):
        with pytest.raises(oag.InputError, match="being executed"):
            world.resume()

    world.behaviour = {"notify": again}
    assert world.start(lambda run: run.call("notify", TEN)).status == "completed"
    assert world.tools_reached == ["notify"]


def test_credentials_are_stored_nowhere(world):
    token, own = "gh" + "p_" + "a1B2" * 9, "hunter-" + "two"
    world.options["secrets"] = [own]
    world.behaviour = {
        "lookup": lambda _: Receipt(operation_id="1", note=f"Bearer {token}"),
        "notify": raising(ToolError(f"{'x' * 1985} {token} {own}")),
    }

    def steps(run):
        run.call("lookup", Order(amount=1, note=token))
        with pytest.raises(RefusedError, match="holds a credential"):
            run.call("pay", Order(amount=1, note=own))
        run.call("notify", TEN)

    world.start(steps, {"password": "open sesame", token: 1})
    stored = b"".join(p.read_bytes() for p in world.forge.folder.rglob("*") if p.is_file()).decode()
    assert (world.reached[0][1].note, world.tools_reached) == (token, ["lookup", "notify"])
    assert not any(secret in stored for secret in (token[:8], own, "open sesame"))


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


@pytest.mark.parametrize("more", [{"fee": 3}, {"note": None}, {"note": object()}])
def test_a_mutation_with_a_wrong_output_is_known_to_have_happened_once(world, more):
    def steps(run):
        with pytest.raises(InvalidOutputError, match="took effect"):
            run.call("notify", TEN)
        run.call("pay", TEN)

    world.tool_options = {"idempotent": True}
    world.behaviour = {"notify": lambda _: {"operation_id": "bank-77"} | more}
    world.start(steps)
    world.approve("ana")
    outcome = world.resume()
    assert (outcome.status, outcome.unknown) == ("completed", ())
    assert world.tools_reached == ["notify", "pay"]
    assert world.events("tool.completed")[0]["operation_id"] == "bank-77"
    assert world.runtime.replay(world.flow, "r").status == "completed"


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


def test_a_call_reads_the_policy_before_its_rules_and_as_it_starts(world, monkeypatch):
    def steps(run):
        monkeypatch.setattr(Policy, "load", lambda path: readings.append(path) or load(path))
        run.call("notify", TEN)
        return len(readings)

    readings, load = [], Policy.load
    assert world.start(steps).result == 2
