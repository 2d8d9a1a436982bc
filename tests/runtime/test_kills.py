"""A real kill at each write of a mutation, and on both sides of its effect."""

import multiprocessing
import os
from itertools import count

import pytest

from oag_forensics.ledger.writing.shared_file import SharedFile
from tests.forge import Forge
from tests.runtime.world import Order, World

KILLED = 77


def steps(run):
    return run.call("notify", Order(amount=10))


def set_up(world, idempotent, at_each_point=lambda: None):
    """The bank is a file. An idempotent one keeps a single payment for each key."""
    bank = world.forge.folder / "bank"
    bank.touch()

    def pay(call):
        at_each_point()
        if not (idempotent and call.idempotency_key in bank.read_text().split()):
            bank.write_text(f"{bank.read_text()}{call.idempotency_key}\n")
        at_each_point()

    world.tool_options, world.behaviour = {"idempotent": idempotent}, {"notify": pay}
    return lambda: len(bank.read_text().split())


def die_at(folder, point, idempotent):
    points, append = count(), SharedFile.append

    def maybe_die(leaving=lambda: None):
        if next(points) == point:
            leaving()
            os._exit(KILLED)

    def dying_append(shared_file, line):
        if b"run.started" not in line:
            maybe_die()
            maybe_die(leaving=lambda: shared_file._file.write(line[:50]))
        append(shared_file, line)

    SharedFile.append = dying_append
    world = World(Forge(folder))
    set_up(world, idempotent, maybe_die)
    world.start(steps)


# Before and during tool.started, around the effect, before and during tool.completed and the end.
@pytest.mark.parametrize("point", range(8))
@pytest.mark.parametrize("idempotent", [True, False])
def test_resuming_neither_loses_nor_repeats_an_effect(world, point, idempotent):
    arguments = (world.forge.folder, point, idempotent)
    child = multiprocessing.get_context("fork").Process(target=die_at, args=arguments, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == KILLED

    payments = set_up(world, idempotent)
    outcome = world.resume(steps)
    if idempotent or point not in range(2, 6):
        assert (outcome.status, outcome.unknown, payments()) == ("completed", (), 1)
    else:
        assert (outcome.status, outcome.unknown, world.reached) == ("failed", ("1",), [])
        assert payments() == (point > 2)
