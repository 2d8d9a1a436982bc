"""Threads and processes that share one ledger file."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.forge import found
from tests.ledger.writers import finish, start_writer_process


def test_threads_and_processes_share_one_chain_and_one_count(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    work = """
for _ in range(40):
    writer.append("r", "note", actor="gus")
    writer.append(writer.start_run(actor="gus"), "run.completed", actor="gus")
"""
    children = [start_writer_process(forge, "print()" + work) for _ in range(2)]
    for process in children:
        process.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: exec(work, {"writer": each}), (writer, writer, open_writer())))
    assert [(process.communicate(), process.returncode)[1] for process in children] == [0, 0]
    finish(writer)
    case = forge.load()
    assert (found(case), case.integrity.lines.loaded) == ([], 2 + 5 * 40 * 3)
    assert sorted(case.runs.run_number) == list(range(1, 202))


@pytest.mark.skipif(os.name != "posix", reason="Windows has no fork")
@pytest.mark.parametrize("held_by", ["nullcontext()", "writer.exclusive()"])
def test_a_writer_made_before_a_fork_works_in_parent_and_children(forge, held_by):
    code = f"""
import multiprocessing, threading
from contextlib import nullcontext

def work():
    for _ in range(20):
        writer.append("r", "note", actor="gus")
        writer.append(writer.start_run(actor="gus"), "run.completed", actor="gus")

def hold():
    with {held_by}:
        holding.set()
        forked.wait()

writer.start_run("r", actor="gus")
holding, forked = threading.Event(), threading.Event()
threading.Thread(target=hold).start()
holding.wait()
children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
for each in children:
    each.start()
forked.set()
work()
for each in children:
    each.join()
writer.append("r", "run.completed", actor="gus")
"""
    process = start_writer_process(forge, code)
    process.communicate()
    case = forge.load()
    assert (found(case), sorted(case.runs.run_number)) == ([], list(range(1, 62)))
