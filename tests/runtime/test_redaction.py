"""The runtime redacts what it knows to be a credential, and leaves all other data alone."""

import pytest
from pydantic import BaseModel, SecretStr

import oag_forensics as oag
from oag_forensics.importers.values import MAX_TEXT, safe_text
from oag_forensics.ledger.credentials import find_credentials
from oag_forensics.runtime import Agent, Runtime, ToolError
from tests.runtime.auditing import audit_findings
from tests.runtime.world import Order, Receipt, positive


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
    assert audit_findings(world) == []


def test_credentials_under_their_own_names_are_not_stored(world):
    class Login(BaseModel):
        word: SecretStr

    values = {"password": "one-1", "api_key": "two-2", "login": Login(word="three-3")}
    world.start(lambda run: run.once(lambda: values))
    stored = b"".join(p.read_bytes() for p in world.forge.folder.rglob("*") if p.is_file())
    assert [word for word in (b"one-1", b"two-2", b"three-3") if word in stored] == []


def test_an_error_is_never_cut_inside_the_marker(world):
    def fail(call):
        raise ToolError(f"{'.' * int(call.run_id)} password={'sword' + 'fish'} was refused")

    world.behaviour = {"lookup": fail}
    for padding in range(1970, 1992):
        world.start(lambda run: run.call("lookup", Order(amount=1)), run_id=str(padding))
    ledger = world.writer.path.read_text()
    assert (ledger.count("[R"), "=sw" in ledger) == (ledger.count("[REDACTED]"), False)
    assert audit_findings(world) == []


@pytest.mark.parametrize("padding", range(MAX_TEXT - 21, MAX_TEXT - 9))
def test_nor_is_an_imported_error(padding):
    text = safe_text(f"{'.' * padding} password={'sword' + 'fish'} was refused")
    assert (text.count("[R"), list(find_credentials(text))) == (text.count("[REDACTED]"), [])
