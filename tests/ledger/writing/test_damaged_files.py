"""The writer adds to a run only if the run verifies."""

import json

import pytest

import oag_forensics as oag
from tests.forge import found, lines, run
from tests.ledger.writers import finish


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda rows: [rows[0], rows[1].replace(b"one", b"two"), rows[2]], "cannot verify event 1"),
        (lambda rows: [rows[0], rows[2]], "broken at event 2"),
        (lambda rows: rows[1:], "broken at event 1"),
        (lambda rows: [*rows[:2], b"#" + rows[2]], "damaged line"),
    ],
)
def test_the_writer_does_not_add_to_a_run_that_does_not_verify(forge, open_writer, damage, cause):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    for text in ("one", "last"):
        writer.append("r", "note", actor="gus", text=text)
    forge.write(before := b"".join(damage(writer.path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(oag.WriteError, match=cause):
        finish(open_writer())
    assert writer.path.read_bytes() == before


@pytest.mark.parametrize(
    "saved",
    [lines(run(1)).replace(b"\n", b"\r"), b"\n" + json.dumps(run(1)).encode()],
    ids=["CR", "array"],
)
def test_a_file_that_is_not_json_lines_is_left_unchanged(forge, open_writer, saved):
    path = forge.write(saved)
    with pytest.raises(oag.WriteError, match="one event on each"):
        open_writer().start_run("r1", actor="gus")
    assert path.read_bytes() == saved


def test_a_duplicated_line_does_not_stop_a_writer(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    first = writer.path.read_bytes()
    writer.append("r", "note", actor="gus")
    with writer.path.open("ab") as file:
        file.write(first)
    finish(writer)
    assert found(forge.load()) == [("duplicate", "r", 0)]


def test_a_run_can_continue_once_the_damaged_line_is_removed(forge, open_writer):
    writer = open_writer()
    writer.start_run("r", actor="gus")
    forge.write((whole := writer.path.read_bytes()) + b"junk\n")
    with pytest.raises(oag.WriteError, match=r"damaged line 2 of .* remove it"):
        finish(writer)
    forge.write(whole)
    finish(open_writer())
    assert found(forge.load()) == []
