"""Tool calls: refusals, retries, timeouts and unknown outcomes."""

import threading

import pytest

import oag_forensics as oag
from oag_forensics.policy import Policy
from oag_forensics.runtime import Approver, InvalidOutputError, RefusedError, Runtime, ToolError
from tests.forge import private
from tests.runtime.world import TEN, Order, Receipt, raising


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


def test_the_available_tools_depend_on_the_actor_and_the_state(world):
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
def test_a_call_is_retried_only_if_no_effect_can_be_repeated(
    world, tool, idempotent, behaviour, attempts, unknown
):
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


def test_a_later_failure_does_not_repeat_an_earlier_effect(world):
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


def test_a_call_reads_the_policy_before_its_rules_and_as_it_starts(world, monkeypatch):
    def steps(run):
        monkeypatch.setattr(Policy, "load", lambda path: readings.append(path) or load(path))
        run.call("notify", TEN)
        return len(readings)

    readings, load = [], Policy.load
    assert world.start(steps).result == 2


@pytest.mark.parametrize(
    ("order", "key", "idempotent", "reason"),
    [
        (Order(amount=1, note="[REDACTED]"), None, True, "not what was meant"),
        (TEN, "invoice-1", False, "idempotent=True"),
        (TEN, "password=" + "swordfish", True, "cannot be stored"),
    ],
)
def test_a_mutation_with_a_redacted_input_or_an_unusable_key_is_refused(
    world, order, key, idempotent, reason
):
    world.tool_options = {"idempotent": idempotent}
    outcome = world.start(lambda run: run.call("notify", order, idempotency_key=key))
    assert (reason in outcome.reason, world.reached) == (True, [])


def test_payloads_cannot_be_a_url(world):
    with pytest.raises(oag.InputError, match="cannot be a URL"):
        Runtime(world.writer, policy=world.policy, payloads="memory://payloads")
    key = oag.SigningKey(private("ana"))
    with pytest.raises(oag.InputError, match="cannot be a URL"):
        Approver(world.forge.ledger, key, keys=world.forge.keys, payloads="memory://payloads")
