"""What an import writes: redacted payloads, and all of its events or none."""

import json
import subprocess
import sys

import pytest
from filelock import FileLock, Timeout

import oag_forensics as oag
from oag_forensics.importers.output import locked_folder
from tests.importers.builders import (
    KEY,
    PRICED,
    SPANS,
    contents,
    events_in,
    import_spans,
    public_key,
    save_json,
    span,
    tool,
)


def test_traces_inside_the_ledger_are_refused(tmp_path):
    with pytest.raises(oag.InputError, match="would be read as a ledger"):
        oag.import_otel(save_json(tmp_path / "in.json", SPANS), tmp_path, key=KEY)


SECRET = "open" + "-sesame-77"


ARGUMENTS = {"gen_ai.tool.call.arguments": json.dumps({"city": "Oslo", "password": SECRET})}


SPANS_WITH_CONTENT = [
    span(1, None, tool() | ARGUMENTS, status={"code": 2, "message": f"bad password={SECRET}"}),
    span(2, None, PRICED | {"gen_ai.prompt.0.content": "Weather in Oslo?"}),
]


def test_content_is_stored_only_on_request_and_redacted(tmp_path, cli):
    import_spans(tmp_path, SPANS_WITH_CONTENT)
    [ledger] = contents(tmp_path / "out").values()
    assert b"Oslo" not in ledger
    assert SECRET.encode() not in ledger
    assert import_spans(tmp_path, SPANS_WITH_CONTENT, payloads=tmp_path / "p").payloads == 2
    [call] = events_in(tmp_path / "out", "tool.")
    stored = oag.PayloadStore(tmp_path / "p").get(call["input_digest"])
    assert json.loads(stored) == {"city": "Oslo", "password": "[REDACTED]"}
    options = ("--keys", public_key(tmp_path), "--payloads", tmp_path / "p")
    assert cli("verify", tmp_path / "out", *options).returncode == 0


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
@pytest.mark.parametrize(("owner", "method"), [(oag.SigningKey, "sign"), (oag.PayloadStore, "put")])
def test_a_failure_half_way_leaves_nothing(tmp_path, monkeypatch, owner, method, failure):
    real, calls = getattr(owner, method), []

    def fails_the_second_time(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise failure
        return real(*arguments)

    monkeypatch.setattr(owner, method, fails_the_second_time)
    with pytest.raises((KeyboardInterrupt, oag.WriteError)):
        import_spans(tmp_path, SPANS_WITH_CONTENT, payloads=tmp_path / "p")
    assert list(contents(tmp_path)) == [tmp_path / "in.json"]


def test_a_killed_import_leaves_no_ledger_and_can_be_run_again(tmp_path):
    script = (
        "import os, oag_forensics as oag; os.fsync = lambda _: os._exit(9);"
        "oag.import_otel('in.json', 'out', key=oag.SigningKey.generate(), payloads='p')"
    )
    save_json(tmp_path / "in.json", SPANS_WITH_CONTENT)
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert not events_in(tmp_path / "out")
    assert not (tmp_path / "p").exists()
    report = import_spans(tmp_path, SPANS_WITH_CONTENT)
    assert list(contents(tmp_path / "out")) == [tmp_path / report.file]


def test_only_an_imports_own_drafts_are_removed(tmp_path):
    (tmp_path / "out").mkdir()
    (download := tmp_path / "out" / ".download.part").write_text("mine")
    import_spans(tmp_path, SPANS)
    assert download.read_text() == "mine"


def test_an_import_that_waited_and_a_later_one_share_one_lock(tmp_path):
    fcntl = pytest.importorskip("fcntl", reason="Windows removes a lock file that nobody has open")
    with locked_folder(tmp_path):
        [path] = tmp_path.iterdir()
        waiting = path.open()
    with waiting:
        fcntl.flock(waiting, fcntl.LOCK_EX)
        with pytest.raises(Timeout):
            FileLock(path).acquire(timeout=0)


def test_the_debug_log_names_the_files_but_no_content(tmp_path, caplog):
    with caplog.at_level("DEBUG", "oag_forensics"):
        report = import_spans(tmp_path, SPANS_WITH_CONTENT)
    assert "in.json" in caplog.text
    assert report.file in caplog.text
    assert "Oslo" not in caplog.text
    assert SECRET not in caplog.text
