"""The `approve` command, and the text that it shows."""

import io
from datetime import UTC, datetime

import oag_forensics as oag
from oag_forensics.runtime import Agent, ToolCall
from tests.forge import private
from tests.runtime.world import TEN, Order, calling


def test_the_command_shows_the_action_and_signs_only_after_a_yes(world, cli, monkeypatch):
    world.now = datetime.now(UTC)
    world.tool_options = {"destination": lambda order: "account 17"}
    world.start(
        lambda run: [
            run.call("lookup", TEN),
            run.call("pay", Order(amount=10, note="\x1b[2J\u202e")),
        ]
    )
    oag.SigningKey(private("ana")).save(key := world.forge.folder / "ana.pem")
    command = ["approve", world.forge.ledger, "--keys", world.forge.keys, "--key", key]
    command += ["--payloads", world.payloads]
    assert "--run r --action 2  pay" in cli(*command).stdout

    for answer in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert cli(*command, "--run", "r").returncode == 2
    assert cli(*command, "--run", "r", "--digest", "sha256:0").returncode == 2
    assert world.resume().status == "waiting"

    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    shown = cli(*command, "--run", "r").stdout
    for text in ("Operation    pay", "account 17", '"amount": 10', "tool.completed  lookup"):
        assert text in shown
    assert not {"\x1b", "\u202e"} & set(shown)
    assert (world.resume().status, world.events("approval.granted")[0]["key_id"]) == (
        "completed",
        "ana",
    )


def test_the_command_asks_which_action_when_several_wait(world, cli):
    world.now = datetime.now(UTC)
    world.script(lambda _: ToolCall("pay", TEN))
    world.start(lambda run: run.ask_all([Agent(name, "Pay.", Order, ["pay"]) for name in "ab"], ""))
    oag.SigningKey(private("ana")).save(key := world.forge.folder / "ana.pem")
    command = ["approve", world.forge.ledger, "--keys", world.forge.keys, "--key", key]
    command += ["--payloads", world.payloads, "--run", "r"]
    assert "choose one with --action" in cli(*command).stderr
    assert "no such action waits in run r" in cli(*command, "--action", "9").stderr
    assert world.events("approval.granted") == []


def test_a_request_describes_itself(world):
    world.start(calling("rotate"))
    world.approve("ana")
    with world.approver("lee") as lee:
        [request] = lee.pending()
    assert request.status == "needs 1 more approval"
    for text in ("approval.granted  by ana", "Operation    rotate", request.input_digest):
        assert text in request.as_text()


def test_an_action_whose_input_is_missing_cannot_be_shown(world):
    world.start(calling("pay"))
    [asked] = world.events("approval.requested")
    oag.PayloadStore(world.payloads).path_of(asked["input_digest"]).unlink()
    with world.approver("ana") as ana:
        assert (ana.pending(), list(ana.unreadable)) == ([], ["r"])
