"""Reusing the results for unchanged lines."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import oag_forensics as oag
from oag_forensics.verify import chunks, pool
from tests.conftest import run_command
from tests.forge import at, found, lines, run

EVENTS = [event for number in range(1, 21) for event in run(number)]


@pytest.fixture
def parts(forge, tmp_path, monkeypatch):
    monkeypatch.setenv("OAG_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(chunks, "CHUNK_RECORDS", 10)
    monkeypatch.setattr(chunks, "_SMALL_FILE", 0)
    forge.write(EVENTS)
    assert forge.load(fresh=False).integrity.reused_lines == 0
    return tmp_path / "cache" / "parts"


def test_an_unchanged_ledger_is_not_checked_again_and_says_so(forge, parts, monkeypatch):
    afresh = forge.load()
    monkeypatch.setattr(pool, "check_chunk", None)
    case = forge.load(fresh=False)
    assert "For 100 unchanged lines, an earlier check was reused" in repr(case)
    assert case.sql("from events order by record").equals(afresh.sql("from events order by record"))


def test_only_new_bytes_are_checked(forge, parts):
    forge.write(EVENTS + run(21))
    forge.write(run(22), "a file that sorts first.jsonl")
    case = forge.load(fresh=False)
    assert (case.verdict, case.integrity.lines.read, case.integrity.reused_lines) == (
        "intact",
        110,
        100,
    )


def test_an_edit_that_keeps_size_and_time_is_caught(forge, parts):
    before = (path := forge.ledger / "events.jsonl").stat()
    path.write_bytes(lines(EVENTS).replace(b"step 2", b"step 9", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found(forge.load(fresh=False)) == [("bad_signature", "r1", 2)]


def test_a_changed_keyring_reuses_nothing(forge, parts):
    forge.keyring(runtime=f"not_after = {at(0)}")
    case = forge.load(fresh=False)
    assert (case.verdict, case.integrity.reused_lines) == ("broken", 0)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"r1", b"r2")]
)
def test_a_damaged_entry_is_replaced(forge, parts, damage):
    for path in parts.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert found(forge.load(fresh=False)) == []
    assert forge.load(fresh=False).integrity.reused_lines == 100


def test_verify_and_audit_never_use_the_cache(forge, parts, cli):
    case = forge.load(fresh=False)
    assert (case.integrity.reused_lines, case.audit()._results.integrity.reused_lines) == (100, 0)
    source = (forge.ledger, "--keys", forge.keys)
    assert [
        "reused" in cli(command, *source).stdout for command in ("verify", "audit", "metrics")
    ] == [False, False, True]


def test_the_cache_is_bounded_and_can_be_cleared_while_a_case_is_open(
    forge, parts, cli, monkeypatch
):
    monkeypatch.setenv("OAG_CACHE_GB", "0.00005")
    case = forge.load(fresh=False)
    assert 0 < sum(path.stat().st_size for path in parts.iterdir()) <= 50_000
    cli("clear-cache")
    assert (list(parts.iterdir()), len(case.sql("from events"))) == ([], 100)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_a_cache_folder_that_others_can_write_is_refused(forge, parts):
    assert stat.S_IMODE(parts.stat().st_mode) == 0o700
    parts.chmod(0o777)
    with pytest.raises(oag.ForensicsError, match="closed to other users"):
        forge.load(fresh=False)


def test_several_processes_can_use_and_clear_the_cache_at_once(forge, parts):
    commands = [("metrics", forge.ledger, "--keys", forge.keys), ("clear-cache",)] * 3
    with ThreadPoolExecutor(6) as threads:
        assert [
            done.returncode for done in threads.map(lambda each: run_command(*each), commands)
        ] == [0] * 6
