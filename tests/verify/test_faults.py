"""Kills, a full disk, Ctrl-C, a writer at work, and damaged input of every kind."""

import contextlib
import gzip
import io
import json
import os
import random
import signal
import subprocess
import sys
import threading

import psutil
import pytest

import oag_forensics as oag
from oag_forensics.ledger.discovery import LedgerFile, LedgerFiles
from oag_forensics.verify import snapshot
from tests.conftest import SAMPLES
from tests.forge import lines, private, run
from tests.ledger.formats.test_receipts import NEW, OLD, handover, receipts

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these use POSIX signals and limits")
INCIDENT = SAMPLES / "incident"
MAIN = "\nfrom oag_forensics.cli import main; main()"
PAUSE = "lambda *_, **__: (print(flush=True), __import__('time').sleep(600))"
IN_WORKERS = """
from oag_forensics.verify import chunks, pool, scan
chunks.CHUNK_RECORDS, pool.WITHOUT_WORKERS = 7, 0
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("OAG_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "out").mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": tmp_path / "out"}
    return lambda setup, *arguments: psutil.Popen(
        [sys.executable, "-c", setup + MAIN, *arguments], **pipes
    )


def scratch_folders(tmp_path):
    return [path for path in (tmp_path / "cache" / "scratch").iterdir() if path.is_dir()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_load_that_is_stopped_gives_no_verdict_and_leaves_nothing(start, tmp_path, number):
    process = start(f"{IN_WORKERS}scan.min = {PAUSE}", "metrics", INCIDENT / "case.toml")
    process.stdout.readline()
    process.send_signal(number)
    out, err = process.communicate(timeout=120)  # it ends only when no worker holds the pipes
    assert (out, process.returncode in (0, 1, 3)) == (b"", False)
    assert number == signal.SIGKILL or (err, scratch_folders(tmp_path)) == (b"", [])
    oag.load(INCIDENT / "case.toml").close()
    assert scratch_folders(tmp_path) == []


def test_ctrl_c_reaches_no_worker_that_is_still_starting(start):
    interrupt = """
import os, signal
def submit(workers, *arguments, submit=pool.LocalWorkers.submit):
    wait = submit(workers, *arguments)
    for _ in range(20):  # as a terminal sends it to every process, over and over
        for worker in list(workers._pool._processes):
            os.kill(worker, signal.SIGINT)
        __import__("time").sleep(0.005)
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
    setup = f"from oag_forensics.reports import sections; sections._rules = {PAUSE}"
    with start(setup, export[0], INCIDENT / "case.toml", *export[1:]) as process:
        process.stdout.readline()
        process.kill()
    assert list((tmp_path / "out").iterdir()) == []


FULL = "import resource; fill = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))\n"
FULL_AFTER_LOADING = f"""{FULL}
from oag_forensics import case
verify = case.verify
case.verify = lambda *arguments: (verify(*arguments), fill())[0]
"""


@pytest.mark.parametrize(
    ("setup", "export"),
    [(f"{FULL}fill()", ("verify",)), *((FULL_AFTER_LOADING, export) for export in EXPORTS)],
    ids=range(5),
)
def test_a_full_disk_gives_one_line_and_no_partial_output(start, tmp_path, setup, export):
    process = start(setup, export[0], INCIDENT / "case.toml", *export[1:])
    out, err = process.communicate()
    assert (process.returncode, out, len(err.splitlines())) == (2, b"", 1), err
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


ODD = [None, True, -1, 2**70, 0.5, "", "\0", "u", [], [[]], {}, {"a": None}]


def with_odd_value(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(ODD)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = with_odd_value(value[key], rng)
    return changed


def with_odd_bytes(data, rng):
    start = rng.randrange(len(data))
    piece = rng.choice([b"", b"\0", b'"', b"\\", b"{", b"]", b"\n", b"\xff", rng.randbytes(4)])
    return data[:start] + piece + data[start + rng.choice([0, 1, 1, 9, 9999]) :]


@pytest.mark.parametrize("reader", ["lines", "array", "gzip", "receipts", "seal", "bundle"])
def test_damaged_input_gives_a_verdict_or_one_of_our_errors(forge, reader):
    rng, events, verdicts = random.Random(reader), run(1), set()
    chain = list(receipts({}, {"rotation": handover(OLD, NEW)}, {"key": NEW}))
    seal, target = forge.seal(events), forge.write(events)
    forge.load().bundle("r1", bundle := forge.folder / "b.zip")
    values = {"receipts": chain, "seal": [json.loads(seal.read_text())]}.get(reader, events)
    packers = {
        "array": lambda v: json.dumps(v, indent=1).encode(),
        "gzip": lambda v: gzip.compress(lines(v), mtime=0),
    }
    target = {"seal": seal, "bundle": bundle, "gzip": target.with_suffix(".jsonl.gz")}.get(
        reader, target
    )
    whole = bundle.read_bytes() if reader == "bundle" else packers.get(reader, lines)(values)
    if reader == "receipts":
        forge.keys.write_text(OLD.public_key)
    for number in range(24):
        if number % 2 or reader == "bundle":
            target.write_bytes(with_odd_bytes(whole, rng))
        else:
            target.write_bytes(packers.get(reader, lines)([with_odd_value(v, rng) for v in values]))
        with contextlib.suppress(oag.InputError):
            source = bundle if reader == "bundle" else forge.ledger
            case = oag.load(
                source, keys=forge.keys, seals=seal if reader == "seal" else None, fresh=True
            )
            verdicts.add(repr(case).split()[0])
    assert verdicts - {"INTACT"} or reader == "bundle"


def test_a_compression_bomb_is_refused_within_a_memory_cap(start, forge):
    member = gzip.compress(b"[" + b" " * 2**26)
    forge.write(member * 64, "bomb.jsonl.gz")
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)"
    process = start(cap, "verify", forge.ledger)
    assert (b"limit" in process.communicate()[1], process.returncode) == (True, 2)
