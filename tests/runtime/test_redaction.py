"""The runtime redacts what it knows to be a credential, and leaves all other data alone."""

import sys

import pytest
from pydantic import BaseModel, SecretStr

import oag_forensics as oag
from oag_forensics.importers.values import MAX_TEXT, safe_text
from oag_forensics.ledger.credentials import find_credentials
from oag_forensics.runtime import Agent, RefusedError, Runtime, ToolError, command_gate
from oag_forensics.store.masking import Mask
from tests.runtime.auditing import audit_exceptions
from tests.runtime.world import TEN, Order, Receipt, calling, positive, raising


class Treat(Order):
    favourite_cookie: str = "oatmeal"
    trade_secret: str = "more butter"


def test_ordinary_data_reaches_every_step_unchanged(world):
    paid = []

    @oag.tool("pay")
    def pay(treat: Treat) -> Receipt:
        paid.append(treat)
        return Receipt(operation_id="1", note="trade_secret=butter")

    def flow(run, treat: Treat):
        run.deliver("plan", answer := run.ask(Agent("a", "Go.", Treat), treat))
        return run.call(pay, answer).note

    world.script(lambda request: request.input)
    stages = {"tools": [pay], "gates": [oag.gate(positive.name)(lambda _: True)]}
    paths = {"policy": world.policy, "payloads": world.payloads}
    runtime = Runtime(world.writer, **paths, **world.options | stages)
    runtime.start(flow, Treat(amount=1), actor="gus", run_id="r")
    world.approve("ana")
    assert (runtime.resume(flow, "r").result, paid) == ("trade_secret=butter", [Treat(amount=1)])
    assert audit_exceptions(world) == []


def test_credentials_under_their_own_names_are_not_stored(world):
    class Login(BaseModel):
        word: SecretStr

    values = {"password": "one-1", "api_key": "two-2", "login": Login(word="three-3")}
    world.start(lambda run: run.once(lambda: values))
    stored = b"".join(p.read_bytes() for p in world.forge.folder.rglob("*") if p.is_file())
    assert [word for word in (b"one-1", b"two-2", b"three-3") if word in stored] == []


def test_an_error_is_never_cut_inside_the_redaction_marker(world):
    def fail(call):
        raise ToolError(f"{'.' * int(call.run_id)} password={'sword' + 'fish'} was refused")

    world.behaviour = {"lookup": fail}
    for padding in range(1970, 1992):
        world.start(lambda run: run.call("lookup", Order(amount=1)), run_id=str(padding))
    ledger = world.writer.path.read_text()
    assert (ledger.count("[R"), "=sw" in ledger) == (ledger.count("[REDACTED]"), False)
    assert audit_exceptions(world) == []


@pytest.mark.parametrize("padding", range(MAX_TEXT - 21, MAX_TEXT - 9))
def test_an_imported_error_is_never_cut_inside_the_redaction_marker(padding):
    text = safe_text(f"{'.' * padding} password={'sword' + 'fish'} was refused")
    assert (text.count("[R"), list(find_credentials(text))) == (text.count("[REDACTED]"), [])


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


def test_a_policy_may_name_passwords_but_not_hold_one(world):
    world.change_policy("{ finish =", '{ reset_password = "drafted", finish =')
    assert world.start(lambda run: None).status == "completed"
    assert not Mask().finds_credential_in(world.policy.read_bytes())
    world.change_policy("grants = [", "grants = [  # password=" + "swordfish")
    assert Mask().finds_credential_in(world.policy.read_bytes())
    with pytest.raises(oag.InputError, match=r"line 3 of .* holds a credential"):
        world.start(lambda run: None, run_id="s")


def test_a_pydantic_error_that_was_cut_short_does_not_leak_its_input(world):
    def quoting_half_the_error(_):
        try:
            invalid()
        except ValueError as error:
            raise ToolError(str(error).partition(", input_type")[0]) from None

    world.behaviour = {"lookup": quoting_half_the_error}
    assert "valid integer" in world.start(calling("lookup")).reason
    assert "Jane Roe" not in world.writer.path.read_text()
