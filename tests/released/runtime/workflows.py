"""The workflows of the paused runs in this folder, which the released version (d4d3c90) wrote.

That version also redacted fields such as `favourite_cookie`, and could cut an error inside
`[REDACTED]`. To write the files again, put its `src` and this repository on PYTHONPATH and run
this file.
"""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from oag_forensics.runtime import Agent, GateFailedError, RefusedError, ToolError
from tests.forge import Forge
from tests.runtime.world import Order, World

TEN = Order(amount=10)
TREAT = {"favourite_cookie": "oatmeal"}
NOTED = Order(amount=1, note="trade_secret=butter")


def guessed(run):
    """Each kind of step gets a value that was redacted on a guess."""
    run.call("lookup", NOTED)
    run.ask(Agent("a", "Go.", Order), TREAT)
    with suppress(GateFailedError):
        run.deliver("plan", NOTED)
    with suppress(RefusedError):
        run.call("close", NOTED)
    run.call("pay", TEN)


def advanced(run):
    run.advance("draft", plan=TREAT)
    run.validate("plan", TEN)
    run.once(lambda: TREAT)
    stop_once()
    run.advance("finish")


def cut(run):
    with suppress(ToolError):
        run.call("notify", TEN)
    run.call("pay", TEN)


def stop_once():
    if __name__ == "__main__":
        raise KeyboardInterrupt


def long_error(_):
    raise ToolError(f"{'.' * 1982} password={'sword' + 'fish'} was refused")


if __name__ == "__main__":
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        world = World(Forge(Path(folder)))
        world.script([TEN])
        world.behaviour = {"notify": long_error}
        for workflow in (guessed, advanced, cut):
            with suppress(KeyboardInterrupt):
                world.start(workflow, run_id=workflow.__name__)
        with world.approver("ana") as ana:
            for request in ana.pending():
                ana.approve(request)
        shutil.copy(world.writer.path, here / "events.jsonl")
        shutil.rmtree(here / "payloads", ignore_errors=True)
        shutil.copytree(world.payloads, here / "payloads")
