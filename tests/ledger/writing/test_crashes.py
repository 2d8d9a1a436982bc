"""A kill, an interrupt or a full disk loses no stored event and breaks no chain."""

import os

import pytest

import oag_forensics as oag
from tests.forge import found
from tests.ledger.writers import finish, start_writer_process


def test_acknowledged_events_survive_a_kill(forge, open_writer):
    open_writer().start_run("r", actor="gus")
    for wanted in (1, 20, 50):
        loop = (
            'while True: print(writer.append("r", "note", actor="gus", pad="x" * 9000)["sequence"])'
        )
        process = start_writer_process(forge, loop)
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


def test_a_failed_write_is_rolled_back(forge, open_writer, monkeypatch):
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


def test_a_half_written_line_is_moved_to_the_torn_file(forge, open_writer):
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


def test_an_interrupt_after_the_write_forks_nothing(forge, open_writer, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    writer = open_writer()
    writer.start_run("r", actor="gus")
    with writer.exclusive():
        with monkeypatch.context() as patch:
            patch.setattr(writer._index, "add", interrupt)
            with pytest.raises(KeyboardInterrupt):
                writer.append("r", "note", actor="gus")
        finish(writer)
    assert found(forge.load()) == []
