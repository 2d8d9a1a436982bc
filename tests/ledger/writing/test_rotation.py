"""Rotated files, and runs that are in the folder's other files."""

import gzip
import os

import pytest

import oag_forensics as oag
from tests.forge import START, found, lines, run
from tests.ledger.writers import finish


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot rename an open file")
def test_rotation_stops_the_old_writer_and_forks_no_run_number(forge, open_writer):
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    writer.path.rename(forge.ledger / "old.jsonl")
    with pytest.raises(oag.WriteError, match="moved, replaced or truncated"):
        writer.start_run(actor="gus")
    writer = open_writer()
    finish(writer, writer.start_run(actor="gus"))
    assert found(forge.load()) == []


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
    with pytest.raises(oag.WriteError, match="moved, replaced or truncated"):
        old.start_run(actor="gus")
    finish(new, new.start_run(actor="gus"))
    case = forge.load()
    assert (found(case), case.runs.writer_id.nunique()) == ([], 1)


def test_a_named_writer_repeats_no_run_number_after_rotation(forge, open_writer):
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


def test_a_run_that_was_added_to_another_file_cannot_start_again(forge, open_writer):
    forge.write(run(1), "other.jsonl")
    writer = open_writer()
    writer.start_run("r", actor="gus")
    forge.write(run(1) + run(2), "other.jsonl")
    for run_id in ("r2", "r1"):
        with pytest.raises(oag.WriteError, match="exists already"):
            writer.start_run(run_id, actor="gus")


def test_another_file_that_was_truncated_and_grew_is_read_again(forge, open_writer):
    forge.write(run(1), "other.jsonl")
    writer = open_writer()
    writer.start_run("r", actor="gus")
    forge.write(run(2) + run(3), "other.jsonl")
    with pytest.raises(oag.WriteError, match="exists already"):
        writer.start_run("r2", actor="gus")


def test_a_run_id_in_an_unsigned_json_file_does_not_block_that_run(forge, open_writer):
    forge.write(b'{"run_id": "r1", "complaint": "late"}', "job.json")
    assert open_writer().start_run("r1", actor="gus") == "r1"
