"""Run numbers continue across a folder's files, and never accuse an honest ledger."""

import gzip
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

import oag_forensics as oag
from oag_forensics.ledger.writing import other_files
from oag_forensics.ledger.writing.shared_file import SharedFile
from tests.forge import chain, found

MISSING = [("missing_run", None, None)]


def write_runs(writer, count=1):
    """Returns the last run's number."""
    for _ in range(count):
        writer.append(run_id := writer.start_run(actor="gus"), "run.completed", actor="gus")
    return writer.history(run_id)[0]["run_number"]


def compress(path):
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return packed


def write_three_months(open_writer, folder, name, kind, keeps_lock_files):
    """Returns the three files."""
    files = []
    for month in (10, 11, 12):
        file = "events.jsonl" if kind == "rotated" else f"2026-{month}.jsonl"
        with open_writer(file=f"{folder}/{file}", writer_id=name, fsync=False) as writer:
            write_runs(writer, 2)
        path = writer.path
        if kind == "rotated":
            path = path.rename(f"{path}.{month}")
        files.append(path if kind == "monthly" else compress(path))
        for lock in () if keeps_lock_files else path.parent.glob("*.lock"):
            lock.unlink()
    return files


def test_removing_the_middle_file_leaves_a_gap(forge, open_writer):
    ways = product([None, "prod"], ["monthly", "compressed", "rotated"], [True, False])
    folders = [write_three_months(open_writer, number, *way) for number, way in enumerate(ways)]
    case = forge.load()
    assert (found(case), case.integrity.passed_over) == ([], [])
    for _, middle, _ in folders:
        middle.unlink()
    gaps = [(gap.code, Path(gap.file).resolve()) for gap in forge.load().list_findings()]
    assert sorted(gaps) == sorted(("missing_run", last) for _, _, last in folders)


def test_the_count_goes_on_after_a_file_was_moved_away(forge, open_writer):
    write_runs(open_writer(file="oct.jsonl"))
    with open_writer(file="nov.jsonl") as writer:
        write_runs(writer)
    moved = writer.path.rename(forge.folder / "nov.jsonl")
    assert write_runs(open_writer(file="dec.jsonl")) == 3
    assert found(forge.load()) == MISSING
    moved.rename(writer.path)
    assert found(forge.load()) == []


def test_a_late_run_in_an_older_file_hides_no_removal(forge, open_writer):
    write_runs(october := open_writer(file="oct.jsonl"))
    write_runs(november := open_writer(file="nov.jsonl"))
    write_runs(october, 3)
    write_runs(open_writer(file="dec.jsonl"))
    assert found(forge.load()) == []
    november.close()
    november.path.unlink()
    assert found(forge.load()) == MISSING


def test_writers_of_several_files_at_once_are_intact_together_and_alone(forge, open_writer):
    writers = [open_writer(file=f"{name}.jsonl", fsync=False) for name in "abbc"]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            list(pool.map(write_runs, writers, [10] * 4))
    case = forge.load()
    assert (found(case), len(case.runs)) == ([], 120)
    for path in {writer.path for writer in writers}:
        assert oag.load(path, keys=forge.keys).verdict == "intact"


def test_writers_of_two_files_cannot_both_start_one_run(forge, open_writer):
    def start_all(writer):
        for number in range(30):
            with suppress(oag.WriteError):
                writer.start_run(f"r{number}", actor="gus")
        return writer.open_runs()

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(start_all, [open_writer(file=f"{n}.jsonl") for n in "ab"])
    assert sorted(one + other) == sorted(f"r{number}" for number in range(30))


@pytest.mark.parametrize("next_file", ["oct.jsonl", "nov.jsonl", "dec.jsonl"])
@pytest.mark.parametrize("is_stored", [True, False])
def test_an_interrupted_start_leaves_no_gap_and_no_fork(
    forge, open_writer, monkeypatch, is_stored, next_file
):
    def interrupted(shared_file, line, append=SharedFile.append):
        if is_stored:
            append(shared_file, line)
        raise KeyboardInterrupt

    write_runs(open_writer(file="oct.jsonl"))
    with monkeypatch.context() as patch:
        patch.setattr(SharedFile, "append", interrupted)
        with pytest.raises(KeyboardInterrupt):
            open_writer(file="nov.jsonl").start_run("cut", actor="gus")
    write_runs(open_writer(file=next_file))
    is_overtaken = is_stored and next_file == "oct.jsonl"
    assert write_runs(open_writer(file="jan.jsonl")) == 3 + is_stored - is_overtaken
    assert found(forge.load()) == ([("open_run", "cut", 0)] if is_stored else [])


def test_a_new_file_reads_no_older_file_but_the_last(forge, open_writer, monkeypatch):
    for day in range(5):
        write_runs(writer := open_writer(file=f"{day}.jsonl"))
        if day < 4:
            os.utime(writer.path, (0, 0))
    read, run_starts = [], other_files._run_starts
    monkeypatch.setattr(other_files, "_run_starts", lambda p: read.append(p.name) or run_starts(p))
    assert (write_runs(open_writer(file="5.jsonl"), 3), read) == (8, ["4.jsonl"])


def earlier_run(number, **more):
    start = {"type": "run.started", "writer_id": "writer-" + "a" * 32, "run_number": number}
    return chain(f"r{number}", [start | more, {"type": "run.completed"}])


def test_a_folder_that_has_only_ledger_files_goes_on_counting(forge, open_writer):
    forge.write(earlier_run(7), "oct.jsonl")
    assert write_runs(open_writer(file="nov.jsonl")) == 8


@pytest.mark.parametrize(
    ("content", "name"), [(b"BZh", "nov.jsonl.bz2"), (earlier_run(8, by="nobody"), "nov.jsonl")]
)
def test_a_count_whose_last_run_is_in_doubt_is_not_taken_over(forge, open_writer, content, name):
    forge.write(earlier_run(7), "oct.jsonl")
    forge.write(content, name)
    assert write_runs(open_writer(file="dec.jsonl")) == 1


def test_a_lost_confirmation_and_a_rotation_make_no_fork(forge, open_writer):
    with open_writer() as writer:
        write_runs(writer, 2)
    [count] = forge.ledger.glob(".last-run-*")
    count.write_text(count.read_text().replace("true", "false"))
    (forge.ledger / "archive").mkdir()
    writer.path.rename(forge.ledger / "archive" / "events.jsonl")
    with open_writer() as writer:
        write_runs(writer)
    assert found(forge.load()) == []
