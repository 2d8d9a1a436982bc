"""Real input types, and workflows that do not behave."""

import asyncio
import sys
import threading
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr

import oag_forensics as oag
from oag_forensics.recording.redaction import holds_credential
from oag_forensics.recording.values import to_bytes
from oag_forensics.runtime import (
    Agent,
    ModelReply,
    RunError,
    Runtime,
    ToolCall,
    ToolError,
    command_gate,
)
from tests.forge import at
from tests.runtime.world import Order

TEN = Order(amount=10)


class Transfer(BaseModel):
    cents: Decimal = Field(serialization_alias="Cents")
    reference: UUID = Field(default_factory=uuid4)
    tags: set[str] = set()
    tenant: int | None = None


class Done(BaseModel):
    operation_id: int = Field(validation_alias="id")


def test_what_runs_is_what_the_approver_saw_with_defaults_filled_in(world):
    ran = []

    @oag.tool("pay", destination=lambda transfer: transfer.reference)
    async def pay(transfer: Transfer) -> Done:
        await asyncio.sleep(0)
        ran.append(transfer)
        return Done(id=2**60 + 1)

    def flow(run, request: Transfer):
        answer = run.ask(Agent("a", "Pay.", Transfer), request)
        return run.call(
            pay,
            {
                "cents": answer.cents,
                "tags": {str(answer.reference), str(request.reference)},
                "tenant": 7,
            },
        )

    world.script(['{"cents": 12345678901234567.89}'])
    runtime = Runtime(
        world.writer, policy=world.policy, payloads=world.payloads, tools=[pay], **world.options
    )
    runtime.start(flow, {"cents": 1}, actor="gus", tenant="7", run_id="r")
    with world.approver("ana") as ana:
        ana.approve(shown := ana.pending()[0])
    assert runtime.resume(flow, "r").result.operation_id == 2**60 + 1
    assert [(str(each.reference), str(each.cents)) for each in ran] == [
        (shown.values["reference"], "12345678901234567.89")
    ]


def test_a_set_is_stored_in_one_order():
    assert to_bytes([Transfer(cents=1, tags=set("fedcba"))]).endswith(
        b'"tags":["a","b","c","d","e","f"],"tenant":null}]'
    )


def test_an_input_that_storing_would_change_is_refused(world):
    class Login(BaseModel):
        word: SecretStr

    def flow(run, login: Login):
        pass

    with pytest.raises(oag.InputError, match="SecretStr"):
        world.runtime.start(flow, Login(word="x"), actor="gus")


def test_a_changed_destination_voids_the_approval(world):
    world.tool_options = {"destination": "sandbox"}
    world.start(lambda run: run.call("pay", TEN))
    world.approve("ana")
    world.tool_options = {"destination": "production"}
    assert (world.resume().status, world.reached) == ("abandoned", [])


def test_no_step_runs_once_the_workflow_waits(world):
    def steps(run):
        try:
            run.call("pay", TEN)
        except BaseException:
            pass
        finally:
            run.call("notify", TEN)

    assert (world.start(steps).status, world.reached) == ("waiting", [])
    world.approve("ana")
    assert (world.resume().status, world.tools_reached) == ("completed", ["pay", "notify"])


def test_a_specialist_does_nothing_after_an_interrupt(world, monkeypatch):
    def interrupt(running):
        futures.extend(running)
        raise KeyboardInterrupt

    futures, go_on = [], threading.Event()
    monkeypatch.setattr("oag_forensics.runtime.run.wait", interrupt)
    world.script(lambda _: go_on.wait() and ToolCall("notify", TEN))
    with pytest.raises(KeyboardInterrupt):
        world.start(lambda run: run.ask_all([Agent("a", "Go.", Order, ["notify"])], ""))
    go_on.set()
    assert ("no longer" in str(futures[0].exception(60)), world.reached) == (True, [])


def test_an_async_workflow_does_not_pass_for_completed(world):
    async def steps(run):
        pass

    assert "not async" in world.start(steps).reason


@pytest.mark.parametrize(
    ("order", "key", "idempotent", "reason"),
    [
        (Order(amount=1, note="[REDACTED]"), None, True, "not what was meant"),
        (TEN, "invoice-1", False, "idempotent=True"),
        (TEN, "password=" + "swordfish", True, "cannot be stored"),
    ],
)
def test_a_mutation_that_could_go_wrong_is_refused(world, order, key, idempotent, reason):
    world.tool_options = {"idempotent": idempotent}
    outcome = world.start(lambda run: run.call("notify", order, idempotency_key=key))
    assert (reason in outcome.reason, world.reached) == (True, [])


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
def test_a_tightened_workflow_binds_a_run_that_waits(world, old, new, reached):
    world.start(lambda run: run.call("pay", TEN))
    world.approve("ana")
    world.sleep(1)
    world.change_policy(old, new)
    assert (world.resume().status, world.tools_reached) == ("failed", reached)


def test_a_failure_of_once_is_recorded(world):
    def steps(run):
        with pytest.raises(RunError, match="ZeroDivisionError"):
            run.once(lambda: 1 / 0)
        run.call("pay", TEN)

    world.start(steps)
    world.approve("ana")
    assert world.resume().status == "completed"


def test_a_fallback_keeps_the_contract_though_a_grant_ends(world):
    world.change_policy('actor = "gus",', f'actor = "gus", not_after = {at(60)},')
    world.script(lambda _: world.sleep(99) or ModelReply(TEN, input_tokens=1.5), [TEN])
    assert world.start(lambda run: run.ask(Agent("a", "Go.", Order, ["pay"]), "")).result == TEN
    assert [event["tools"] for event in world.events("model.")] == [["pay"], ["pay"]]


def test_a_commands_output_is_redacted_before_it_is_cut(world):
    code = "print('-----BEGIN PRIVATE ' + 'KEY-----', *['Zz' * 32] * 40, sep=chr(10)); exit(1)"
    world.options["gates"] = [command_gate("positive", [sys.executable, "-c", code])]
    assert world.start(lambda run: run.deliver("plan", TEN)).error.output == "[REDACTED]"


def invalid(*_):
    return Order(amount="Jane Roe")


def quoting_the_error(_):
    try:
        invalid()
    except ValueError as error:
        raise ToolError(f"bad answer: {error}") from None


@pytest.mark.parametrize(
    "steps",
    [
        invalid,
        lambda run: run.once(invalid),
        lambda run: run.deliver("plan", TEN),
        lambda run: run.call("lookup", TEN),
        lambda run: run.call("notify", TEN),
        lambda run: run.ask(Agent("a", "Go.", Order), ""),
    ],
)
def test_the_input_that_pydantic_quotes_stays_out_of_the_ledger(world, steps):
    world.options["gates"] = [oag.gate("positive")(invalid)]
    world.behaviour = {"lookup": invalid, "notify": quoting_the_error}
    world.script(invalid)
    assert "valid integer" in world.start(steps).reason
    assert "Jane Roe" not in world.writer.path.read_text()


@pytest.mark.parametrize("workflow", [lambda run: None, lambda run, one, other: None])
def test_a_workflow_takes_the_run_and_one_input(world, workflow):
    with pytest.raises(oag.InputError, match="two arguments"):
        world.runtime.start(workflow, {}, actor="gus", name="flow")
    assert world.writer.open_runs() == []


def test_a_policy_may_name_passwords_but_not_hold_one(world):
    world.change_policy("{ finish =", '{ reset_password = "drafted", finish =')
    assert world.start(lambda run: None).status == "completed"
    assert not holds_credential(world.policy.read_bytes())
    world.change_policy("grants = [", "grants = [  # password=" + "swordfish")
    assert holds_credential(world.policy.read_bytes())
    with pytest.raises(oag.InputError, match=r"line 3 of .* holds a credential"):
        world.start(lambda run: None, run_id="s")
