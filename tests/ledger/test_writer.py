import gzip
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest

import oag_forensics as oag
from tests.conftest import ROOT, VECTORS
from tests.forge import START, found, lines, private, run


def finish(writer, run_id="r"):
    writer.append(run_id, "run.completed", actor="gus")


def child(forge, code):
    setup = f"""
import oag_forensics as oag
from tests.forge import private
key = oag.SigningKey(private("runtime"))
writer = oag.Writer({str(forge.ledger)!r}, key, keys={str(forge.keys)!r})
"""
    return subprocess.Popen([sys.executable, "-uc", setup + code], cwd=ROOT, stdout=subprocess.PIPE)


def test_written_events_verify_and_fit_the_schema(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus", workflow="refund")
    writer.append("r", "model.completed", actor="gus", cost_usd=Decimal("0.10"), own={"é": 1.0})
    writer.append("r", "approval.granted", actor="ana", key=oag.SigningKey(private("ana")))
    finish(writer)
    case = forge.load()
    assert case.verdict == "intact"
    assert list(case.sql("select key_id from events").key_id) == [
        "runtime",
        "runtime",
        "ana",
        "runtime",
    ]
    assert writer.history("r")[1]["cost_usd"] == "0.10"
    for line in writer.path.read_bytes().splitlines():
        jsonschema.validate(json.loads(line), oag.event_schema())


def test_the_schema_accepts_another_writer_and_refuses_wrong_events():
    schema = jsonschema.Draft202012Validator(oag.event_schema())
    text = (VECTORS / "integrity/untouched/ledger/events.jsonl").read_text()
    events = [json.loads(line) for line in text.splitlines()]
    assert all(map(schema.is_valid, events))
    for change in ({"input_tokens": "many"}, {"previous_digest": None}, {"timestamp": "today"}):
        assert not schema.is_valid(events[7] | change)


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/event.schema.json").read_text()) == oag.event_schema()


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("model.completed", {"input_tokens": "many"}, "input_tokens"),
        ("note", {"sequence": 9}, "sets sequence itself"),
        ("note", {"value": float("nan")}, "not JSON data"),
        ("note", {"value": 2**53 + 1}, "would be signed as"),
        ("note", {"value": "\ud800"}, "not valid JSON"),
        ("note", {"value": "x" * 2**24}, "limit"),
        ("note", {"timestamp": datetime(2026, 1, 1)}, "time zone"),  # noqa: DTZ001
        ("note", {"key": oag.SigningKey(private("ana"))}, "may not sign note"),
        ("approval.granted", {"key": oag.SigningKey(private("ana"))}, "may not sign for gus"),
        ("approval.granted", {"key": oag.SigningKey(private("nobody"))}, "keyring lacks"),
        ("run.started", {}, "start_run"),
    ],
)
def test_a_refused_event_leaves_no_trace(forge, open_writer, kind, fields, cause):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    with pytest.raises(oag.WriteError, match=cause):
        writer.append("r", kind, actor="gus", **fields)
    finish(writer)
    case = forge.load()
    assert (case.verdict, case.integrity.lines.read) == ("intact", 2)


def test_a_run_starts_once_and_ends_once(open_writer):
    first, second = open_writer(), open_writer()
    first.start_run("r", actor="gus")
    with pytest.raises(oag.WriteError, match="exists"):
        second.start_run("r", actor="gus")
    finish(second)
    with pytest.raises(oag.WriteError, match="has ended"):
        finish(first)


def test_threads_and_processes_share_one_chain_and_one_count(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    work = """
for _ in range(40):
    writer.append("r", "note", actor="gus")
    writer.append(writer.start_run(actor="gus"), "run.completed", actor="gus")
"""
    children = [child(forge, "print()" + work) for _ in range(2)]
    for process in children:
        process.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: exec(work, {"writer": each}), (writer, writer, open_writer())))
    assert [(process.communicate(), process.returncode)[1] for process in children] == [0, 0]
    finish(writer)
    case = forge.load()
    assert (found(case), case.integrity.lines.loaded) == ([], 2 + 5 * 40 * 3)
    assert sorted(case.runs.run_number) == list(range(1, 202))


def test_acknowledged_events_survive_a_kill(forge, open_writer):
    open_writer().start_run("r", actor="gus")
    for wanted in (1, 20, 50):
        loop = (
            'while True: print(writer.append("r", "note", actor="gus", pad="x" * 9000)["sequence"])'
        )
        process = child(forge, loop)
        acknowledged = [int(process.stdout.readline()) for _ in range(wanted)]
        process.kill()
        acknowledged += map(int, process.communicate()[0].split())
        assert len(open_writer().history("r")) > max(acknowledged)
    finish(open_writer())
    assert found(forge.load()) == []


def test_an_event_is_synced_before_it_is_acknowledged(open_writer, monkeypatch):
    writer, sizes = open_writer(), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: sizes.append(os.fstat(descriptor).st_size))
    writer.start_run("r", actor="gus")
    assert sizes[-1] == writer.path.stat().st_size


def test_a_failed_write_is_taken_back(forge, open_writer, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    writer = open_writer()
    writer.start_run("r", actor="gus")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", disk_full)
        with pytest.raises(oag.WriteError, match="No space"):
            writer.append("r", "note", actor="gus")
    finish(writer)
    assert [event["type"] for event in writer.history("r")] == ["run.started", "run.completed"]


def test_a_torn_line_is_set_aside(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    with writer.path.open("ab") as file:
        file.write(b'{"run_id":"r","seq')
    finish(open_writer())
    assert (forge.ledger / "events.jsonl.torn").read_bytes() == b'{"run_id":"r","seq\n'
    case = forge.load()
    assert (found(case), case.integrity.passed_over) == ([], [])


def test_a_whole_event_without_its_line_end_is_kept(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    forge.write(writer.path.read_bytes().rstrip())
    finish(open_writer())
    assert found(forge.load()) == []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda rows: [rows[0], rows[1].replace(b"one", b"two"), rows[2]], "cannot verify event 1"),
        (lambda rows: [rows[0], rows[2]], "broken at event 2"),
        (lambda rows: rows[1:], "broken at event 1"),
        (lambda rows: [*rows[:2], b"#" + rows[2]], "damaged line"),
    ],
)
def test_it_never_chains_onto_what_it_cannot_verify(forge, open_writer, damage, cause):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    for text in ("one", "last"):
        writer.append("r", "note", actor="gus", text=text)
    forge.write(before := b"".join(damage(writer.path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(oag.WriteError, match=cause):
        finish(open_writer())
    assert writer.path.read_bytes() == before


def test_a_count_that_cannot_be_verified_starts_again_under_a_new_id(forge, open_writer):
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    forge.write(writer.path.read_bytes().replace(b'"run_number":1', b'"run_number":7'))
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    runs = forge.load().runs
    assert (list(runs.run_number), runs.writer_id.nunique()) == ([7, 1], 2)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot rename an open file")
def test_rotation_stops_the_old_writer_and_forks_no_run_number(forge, open_writer):
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    writer.path.rename(forge.ledger / "old.jsonl")
    with pytest.raises(oag.WriteError, match="moved, replaced or cut"):
        writer.start_run(actor="gus")
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    assert found(forge.load()) == []


def test_an_interrupt_after_the_write_forks_nothing(forge, open_writer, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    writer = open_writer()
    writer.start_run("r", actor="gus")
    with writer.exclusive():
        with monkeypatch.context() as patch:
            patch.setattr(writer._journal, "_pass", interrupt)
            with pytest.raises(KeyboardInterrupt):
                writer.append("r", "note", actor="gus")
        finish(writer)
    assert found(forge.load()) == []


@pytest.mark.parametrize(
    "saved",
    [lines(run(1)).replace(b"\n", b"\r"), b"\n" + json.dumps(run(1)).encode()],
    ids=["CR", "array"],
)
def test_a_file_in_another_form_is_left_alone(forge, open_writer, saved):
    path = forge.write(saved)
    with pytest.raises(oag.WriteError, match="one event on each"):
        open_writer().start_run("r1", actor="gus")
    assert path.read_bytes() == saved


def test_a_line_shipped_twice_does_not_stop_a_writer(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    first = writer.path.read_bytes()
    writer.append("r", "note", actor="gus")
    with writer.path.open("ab") as file:
        file.write(first)
    finish(writer)
    assert found(forge.load()) == [("duplicate", "r", 0)]


def test_a_named_writer_does_not_count_again_after_rotation(forge, open_writer):
    forge.write(run(1), "events.jsonl.1")
    writer = open_writer(writer_id="w")
    finish(writer, writer.start_run(actor="gus"))
    assert found(forge.load()) == []


@pytest.mark.parametrize(
    ("name", "pack"),
    [("old.jsonl", bytes), ("events.jsonl.1.gz", gzip.compress), ("2026/events.jsonl", bytes)],
)
def test_a_run_that_was_rotated_away_cannot_start_again(forge, open_writer, name, pack):
    forge.write(pack(lines(run(1))), name)
    forge.write(b"BZh", "unreadable.jsonl.bz2")
    writer = open_writer()
    assert writer.start_run("r2", actor="gus") == "r2"
    with pytest.raises(oag.WriteError, match="r1 exists already, in"):
        writer.start_run("r1", actor="gus")


def test_a_run_that_a_neighbouring_file_gains_cannot_start_again(forge, open_writer):
    forge.write(run(1), "other.jsonl")
    writer = open_writer()
    writer.start_run("r", actor="gus")
    forge.write(run(1) + run(2), "other.jsonl")
    for run_id in ("r2", "r1"):
        with pytest.raises(oag.WriteError, match="exists already"):
            writer.start_run(run_id, actor="gus")


def write_a_run(forge, folder, **options):
    key = oag.SigningKey(private("runtime"))
    with oag.Writer(forge.ledger / folder, key, keys=forge.keys, **options) as writer:
        finish(writer, run_id := writer.start_run(actor="gus"))
        start = writer.history(run_id)[0]
    return start["writer_id"], start["run_number"]


def test_a_named_writer_counts_under_a_new_id_in_each_folder(forge):
    folders = ("2026/dec", "2026/dec", "2027/jan")
    ids, numbers = zip(*(write_a_run(forge, f, writer_id="prod") for f in folders), strict=True)
    assert (numbers, ids[0] == ids[1] != ids[2], ids[2][:5]) == ((1, 2, 1), True, "prod/")
    assert found(forge.load()) == []


def test_a_name_that_counts_in_the_file_goes_on_as_it_is(forge):
    forge.write(run(1))
    assert write_a_run(forge, "", writer_id="w") == ("w", 2)
    assert write_a_run(forge, "next", writer_id="w", first_run_number=3) == ("w", 3)
    assert write_a_run(forge, "next", writer_id="w", first_run_number=3) == ("w", 4)
    assert found(forge.load()) == []


def test_a_count_that_the_caller_keeps_is_left_to_the_caller(forge):
    assert write_a_run(forge, "a", writer_id="w")[0] != "w"
    assert write_a_run(forge, "a", writer_id="w", first_run_number=7) == ("w", 7)
    assert write_a_run(forge, "a")[0].startswith("writer-")
    assert write_a_run(forge, "b", writer_id="w", first_run_number=8) == ("w", 8)
    assert write_a_run(forge, "c", writer_id="w", first_run_number=9) == ("w", 9)
    assert write_a_run(forge, "b", writer_id="w", first_run_number=10) == ("w", 10)
    assert found(forge.load()) == []


def test_other_json_in_the_folder_holds_no_run(forge, open_writer):
    forge.write(b'{"run_id": "r1", "complaint": "late"}', "job.json")
    assert open_writer().start_run("r1", actor="gus") == "r1"


def test_a_run_goes_on_once_the_damaged_line_is_out(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    forge.write((whole := writer.path.read_bytes()) + b"junk\n")
    with pytest.raises(oag.WriteError, match=r"damaged line 2 of .* take it out"):
        finish(writer)
    forge.write(whole)
    finish(open_writer())
    assert found(forge.load()) == []


@pytest.mark.parametrize(
    ("kind", "hint"),
    [
        ("tool.complete", "did you mean 'tool.completed'"),
        ("Tool.Completed", "did you mean 'tool.completed'"),
        ("tools.completed", "did you mean 'tool.completed'"),
        ("toolCompleted", "did you mean 'tool.completed'"),
        ("run_failed", "did you mean 'run.failed'"),
        ("run.completed ", "did you mean 'run.completed'"),
        ("aproval.granted", "did you mean 'approval.granted'"),
        ("modle.failed", "did you mean 'model.failed'"),
        ("tool.succeeded", "such as 'acme.tool.succeeded'"),
        ("Approval.x", "a prefix of your own"),
    ],
)
def test_a_misspelt_event_type_is_refused(open_writer, kind, hint):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    with pytest.raises(oag.WriteError, match=hint):
        writer.append("r", kind, actor="gus")
    assert writer.last_sequence("r") == 0


def test_event_types_of_your_own_are_written(open_writer):
    kinds = ["note", "job.completed", "stage.changed", "acme.tool.completed", "value.recorded"]
    writer = open_writer()
    writer.start_run("r", actor="gus")
    assert [writer.append("r", kind, actor="gus")["type"] for kind in kinds] == kinds


@pytest.mark.parametrize("form", [str, Path])
@pytest.mark.parametrize(
    "url", ["memory://ledger", "s3://bucket/a.jsonl", "file:///ledger", "simplecache::s3://bucket"]
)
def test_a_url_never_becomes_a_local_folder(tmp_path, monkeypatch, url, form):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(oag.WriteError, match="cannot be a URL"):
        oag.Writer(form(url), oag.SigningKey.generate())
    with pytest.raises(oag.InputError, match="cannot be a URL"):
        oag.PayloadStore(form(url))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("runs_since", [0, 1, 3])
def test_copy_and_truncate_stops_the_old_writer_however_the_file_grew(
    forge, open_writer, runs_since
):
    options = {"clock": lambda: START}  # so that one new run is exactly as long as the old one
    old = open_writer(**options)
    finish(old, old.start_run("a0", actor="gus"))
    forge.write(old.path.read_bytes(), "events.jsonl.1")
    os.truncate(old.path, 0)
    new = open_writer(**options)
    for number in range(runs_since):
        finish(new, new.start_run(f"b{number}", actor="gus"))
    with pytest.raises(oag.WriteError, match="moved, replaced or cut"):
        old.start_run(actor="gus")
    finish(new, new.start_run(actor="gus"))
    case = forge.load()
    assert (found(case), case.runs.writer_id.nunique()) == ([], 1)


def test_a_neighbour_that_was_truncated_and_grew_again_is_read_anew(forge, open_writer):
    forge.write(run(1), "other.jsonl")
    writer = open_writer()
    writer.start_run("r", actor="gus")
    forge.write(run(2) + run(3), "other.jsonl")
    with pytest.raises(oag.WriteError, match="exists already"):
        writer.start_run("r2", actor="gus")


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
    process = child(forge, code)
    process.communicate()
    case = forge.load()
    assert (found(case), sorted(case.runs.run_number)) == ([], list(range(1, 62)))
