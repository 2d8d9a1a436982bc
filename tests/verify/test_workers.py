"""Checking lines in worker processes on this machine."""

import subprocess
import sys
import time

import psutil

from oag_forensics.verify import chunks, pool
from tests.forge import found, run

# For a script: stop after the first chunk, print an empty line, and wait to be killed.
PAUSE_AFTER_FIRST_CHUNK = """
import time
def wait_and_pause(future, wait=pool._wait_for):
    wait(future)
    print(flush=True)
    time.sleep(600)
pool._wait_for = wait_and_pause
"""


def test_workers_give_the_same_result_as_one_process(forge, monkeypatch):
    events = [event for number in range(1, 40) for event in run(number)]
    events[101]["actor"] = "eve"
    alone = forge.load(events)
    monkeypatch.setattr(chunks, "CHUNK_RECORDS", 7)
    monkeypatch.setattr(pool, "MAX_BYTES_IN_PROCESS", 0)
    shared = forge.load()
    assert not list(shared._ledger.database.scratch.rglob("*.chunk"))
    assert found(shared) == [("bad_signature", "r21", 1)]
    assert shared.sql("select * exclude (record) from events order by record").equals(
        alone.sql("select * exclude (record) from events order by record")
    )


def script(forge, tmp_path, then=""):
    forge.write([event for number in range(1, 40) for event in run(number)])
    path = tmp_path / "script.py"
    path.write_text(f"""
import multiprocessing, oag_forensics as oag
from oag_forensics.verify import chunks, pool
multiprocessing.set_start_method("spawn")  # as on macOS and Windows
chunks.CHUNK_RECORDS, pool.MAX_BYTES_IN_PROCESS = 7, 0
print("top of the script", flush=True)
{then}
print(oag.load({str(forge.ledger)!r}, keys={str(forge.keys)!r}).verdict)
""")
    return [sys.executable, path]


def test_workers_start_from_a_script_with_no_main_guard(forge, tmp_path):
    done = subprocess.run(script(forge, tmp_path), capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("top of the script\nintact\n", "")


def test_no_worker_outlives_a_killed_parent(forge, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(script(forge, tmp_path, PAUSE_AFTER_FIRST_CHUNK), **pipes) as parent:
        assert [parent.stdout.readline().strip() for _ in range(2)] == [b"top of the script", b""]
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert workers

    def is_alive(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(600):
        if not (workers := list(filter(is_alive, workers))):
            break
        time.sleep(0.1)
    assert not workers
