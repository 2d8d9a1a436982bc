"""Faults during a load or an export: signals, a full disk, failing storage, a busy writer."""

import gzip
import io
import os
import signal
import subprocess
import sys
import threading

import pytest

import oag_forensics as oag
from oag_forensics.ledger.discovery import LedgerFile, LedgerFiles
from oag_forensics.verify import snapshot
from tests.conftest import SAMPLES
from tests.forge import lines, private, run
from tests.verify.test_workers import PAUSE_AFTER_FIRST_CHUNK

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these use POSIX signals and limits")
INCIDENT = SAMPLES / "incident"
MAIN = "\nfrom oag_forensics.cli import main; main()"
IN_WORKERS = """
import signal
from oag_forensics.verify import chunks, pool
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
chunks.CHUNK_RECORDS, pool.MAX_BYTES_IN_PROCESS = 7, 0
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts the command in a new process, after running the Python code `setup` there."""

    def start_command(setup, *arguments):
        command = [sys.executable, "-c", setup + MAIN, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path / "out", **pipes))
        return started[-1]

    started = []
    monkeypatch.setenv("OAG_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "out").mkdir()
    yield start_command
    for process in started:
        with process:
            process.kill()


def scratch_folders(tmp_path):
    return [path for path in (tmp_path / "cache" / "scratch").iterdir() if path.is_dir()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_load_that_is_stopped_gives_no_verdict_and_leaves_nothing(start, tmp_path, number):
    process = start(IN_WORKERS + PAUSE_AFTER_FIRST_CHUNK, "metrics", INCIDENT / "case.toml")
    assert process.stdout.readline() == b"\n"
    process.send_signal(number)
    out, err = process.communicate(timeout=120)  # it ends only when no worker holds the pipes
    assert out == b""
    assert process.returncode not in (0, 1, 3)  # the exit statuses of the three verdicts
    if number == signal.SIGKILL:
        oag.load(INCIDENT / "case.toml").close()  # the next load cleans up
    else:
        assert err == b""
    assert scratch_folders(tmp_path) == []


def test_ctrl_c_reaches_no_worker_that_is_still_starting(start):
    interrupt = """
import os, time
def submit(workers, *arguments, submit=pool.LocalWorkers.submit):
    wait = submit(workers, *arguments)
    for _ in range(20):  # as a terminal sends it to every process, over and over
        for worker in list(workers._pool._processes):
            os.kill(worker, signal.SIGINT)
        time.sleep(0.005)
    return wait
pool.LocalWorkers.submit = submit
"""
    process = start(IN_WORKERS + interrupt, "verify", INCIDENT / "case.toml")
    out, err = process.communicate(timeout=120)
    assert (out.split()[:1], err) == ([b"INTACT"], b"")


EXPORTS = [
    ("audit", "-o", "w.xlsx"),
    ("audit", "-o", "w.html"),
    ("dashboard", "-o", "d.html"),
    ("bundle", "--run", "run_d4472cb9e661", "-o", "b.zip"),
]


@pytest.mark.parametrize("export", EXPORTS[::3], ids=lambda export: export[-1])
def test_an_export_that_is_killed_leaves_nothing(start, tmp_path, export):
    setup = """
import time, zipfile  # a workbook and a bundle are both zip files
zipfile.ZipFile.close = lambda _: (print(flush=True), time.sleep(600))
"""
    with start(setup, export[0], INCIDENT / "case.toml", *export[1:]) as process:
        assert process.stdout.readline() == b"\n"
        process.kill()
    assert list((tmp_path / "out").iterdir()) == []


FULL = "import resource; fill = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))\n"
FULL_AFTER_LOADING = f"""{FULL}
from oag_forensics.verify import verified
verify = verified.verify
verified.verify = lambda *arguments: (verify(*arguments), fill())[0]
"""


@pytest.mark.parametrize(
    ("setup", "export"),
    [(f"{FULL}fill()", ("verify",)), *((FULL_AFTER_LOADING, export) for export in EXPORTS)],
    ids=["verify", *(export[-1] for export in EXPORTS)],
)
def test_a_full_disk_gives_one_line_and_no_partial_output(start, tmp_path, setup, export):
    process = start(setup, export[0], INCIDENT / "case.toml", *export[1:])
    out, err = process.communicate()
    assert (process.returncode, out, len(err.splitlines())) == (2, b"", 1), err
    assert b"File too large" in err
    assert (list((tmp_path / "out").iterdir()), scratch_folders(tmp_path)) == ([], [])


def test_a_ledger_that_is_being_written_is_never_called_broken(forge):
    def write():
        while not done.is_set():
            writer.append(
                writer.start_run(actor="gus", pad="x" * 9000), "run.completed", actor="gus"
            )
            done.wait(0.002)

    done = threading.Event()
    with oag.Writer(
        forge.ledger, oag.SigningKey(private("runtime")), keys=forge.keys, fsync=False
    ) as writer:
        (thread := threading.Thread(target=write)).start()
        try:
            codes = {
                code for n in range(6) for code in forge.load(fresh=n % 2).integrity.finding_counts
            }
        finally:
            done.set()
            thread.join()
    assert codes <= {"open_run", "torn_line", "no_events"}


@pytest.mark.parametrize("name", ["events.jsonl", "events.jsonl.gz"])
def test_storage_that_fails_half_way_gives_no_verdict(forge, monkeypatch, name):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 100:
                raise LookupError("the endpoint is gone")
            return super().read(min(size, 200))

    data = lines(run(1))
    size = len(data := gzip.compress(data) if name.endswith(".gz") else data)
    file = LedgerFile(name, size, lambda: Failing(data), is_local=False)
    monkeypatch.setattr(snapshot, "find_ledger", lambda _: LedgerFiles([file]))
    with pytest.raises(oag.InputError, match=f"cannot read {name}: the endpoint is gone"):
        forge.load()


def test_a_file_that_is_cut_while_it_is_read_gives_no_verdict(forge, monkeypatch):
    def find_and_cut(locations, find=snapshot.find_ledger):
        files = find(locations)
        forge.write(run(1))
        return files

    monkeypatch.setattr(snapshot, "find_ledger", find_and_cut)
    with pytest.raises(oag.InputError, match="got shorter while it was read"):
        forge.load(run(1) + run(2))


def test_a_compression_bomb_is_refused_within_a_memory_cap(start, forge):
    member = gzip.compress(b"[" + b" " * 2**26)
    forge.write(member * 64, "bomb.jsonl.gz")
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)"
    process = start(cap, "verify", forge.ledger)
    assert (b"limit" in process.communicate()[1], process.returncode) == (True, 2)
