"""Importing again, outcomes, payloads, and failures half way."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock, Timeout

import oag_forensics as oag
from oag_forensics.importers.output import exclusive
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from tests.importers.test_otel_counting import (
    KEY,
    START,
    TRACE,
    agent,
    chat,
    events_in,
    imported,
    loaded,
    public_key,
    saved,
    span,
    tool,
)

OTHER, THIRD = "b" * 32, "c" * 32
PRICED = chat(10, 2) | {"operation.cost": 0.25}
SPANS = [span(1, None, agent(10, 2)), span(2, 1, PRICED)]


def trace(trace_id):
    return [each | {"trace_id": trace_id} for each in SPANS]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


def sheet(folder, text):
    (folder / "results.csv").write_text(text, encoding="utf-8", newline="")
    return folder / "results.csv"


def test_a_trace_spans_files_that_overlap(tmp_path):
    files = [saved(tmp_path / "a.json", SPANS[1:]), saved(tmp_path / "b.json", SPANS)]
    report = oag.import_otel(files, tmp_path / "out", key=KEY)
    assert (report.runs, report.input_tokens, report.notes["repeated_spans"]) == (1, 10, 1)
    sources = events_in(tmp_path / "out")[0]["imported_from"]["files"]
    assert {source["name"]: source["digest"] for source in sources} == {
        file.name: "sha256:" + hashlib.sha256(file.read_bytes()).hexdigest() for file in files
    }


@pytest.mark.parametrize("again", [SPANS, SPANS[:1], [*SPANS, span(9, 1)]])
def test_importing_again_adds_nothing(tmp_path, again):
    imported(tmp_path, SPANS)
    before = contents(tmp_path / "out")
    report = oag.import_otel(saved(tmp_path / "renamed.json", again), tmp_path / "out", key=KEY)
    assert (report.runs, report.already_imported) == (0, 1)
    assert contents(tmp_path / "out") == before


def test_later_imports_count_on_so_that_a_removed_one_shows(tmp_path):
    imported(tmp_path, SPANS)
    middle = imported(tmp_path, SPANS + trace(OTHER))
    imported(tmp_path, trace(THIRD))
    with loaded(tmp_path) as case:
        assert (case.verdict, len(case.runs)) == ("intact", 3)
    (tmp_path / middle.file).unlink()
    with loaded(tmp_path) as case:
        assert list(case.findings.code) == ["missing_run"]


def test_imports_at_once_do_not_fork(tmp_path):
    file = saved(tmp_path / "in.json", SPANS)
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda _: oag.import_otel(file, tmp_path / "out", key=KEY).runs, range(4))
    assert sorted(runs) == [0, 0, 0, 1]


def test_late_spans_and_outcomes_are_refused(tmp_path):
    imported(tmp_path, SPANS)
    before = contents(tmp_path / "out")
    with pytest.raises(oag.InputError, match=f"{TRACE} has new or changed spans"):
        imported(tmp_path, [span(3, 1, chat(1, 1)), *trace(OTHER)])
    with pytest.raises(oag.InputError, match=f"{TRACE} has a new outcome"):
        imported(tmp_path, trace(OTHER), outcomes=sheet(tmp_path, f"trace_id,accepted\n{TRACE},1"))
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:-1], "not whole"),
        (lambda lines: lines[::2], "not whole"),
        (lambda lines: [line.replace("clerk", "thief") for line in lines], "cannot verify"),
        (lambda lines: [*lines, "{}"], "no ledger event"),
    ],
)
def test_a_damaged_run_does_not_pass_for_imported(tmp_path, damage, message):
    file = tmp_path / imported(tmp_path, SPANS).file
    file.write_text("\n".join(damage(file.read_text().splitlines())) + "\n")
    with pytest.raises(oag.WriteError, match=message):
        imported(tmp_path, SPANS)


def test_traces_inside_the_ledger_are_refused(tmp_path):
    with pytest.raises(oag.InputError, match="would be read as a ledger"):
        oag.import_otel(saved(tmp_path / "in.json", SPANS), tmp_path, key=KEY)


def test_the_command_gives_cost_per_accepted_outcome(tmp_path, cli):
    key, keys, out = tmp_path / "key.pem", tmp_path / "keys.toml", tmp_path / "out"
    keys.write_text(cli("keygen", key, "--id", "importer").stdout)
    rows = f"{TRACE.upper()};TRUE\r\n{OTHER};no\r\n{THIRD};\r\n;\r\nlost\x1b[2J;yes\r\n"
    results = sheet(tmp_path, "\ufeffReview\r\nTrace ID;Accepted\r\n" + rows)
    file = saved(tmp_path / "in.json", SPANS + trace(OTHER) + trace(THIRD))
    command = ("import", "otel", file, "--key", key, "--keys", keys, "-o", out)
    done = cli(*command, "--outcomes", results)
    assert "2 outcomes, 1 accepted" in done.stdout
    assert "line 7: lost\\x1b[2J" in done.stdout
    again = json.loads(cli(*command, "--outcomes", results, "--json").stdout)
    assert (again["runs"], len(again["unmatched_outcomes"])) == (0, 1)
    assert cli("verify", out, "--keys", keys).returncode == 0
    [cost] = json.loads(cli("metrics", out, "--keys", keys, "--json").stdout)["tables"]["cost"]
    assert (cost["workflow"], cost["accepted"]) == ("clerk", 1)
    assert float(cost["cost_per_accepted"]) == 0.75
    assert all(event["supplied_at_import"] for event in events_in(out, ("validation", "artifact")))


@pytest.mark.parametrize(
    ("rows", "message"),
    [(f"{TRACE},maybe", "line 2: write `accepted`"), (f"{TRACE},1\n{TRACE},0", "the opposite")],
)
def test_unclear_outcomes_are_refused(tmp_path, rows, message):
    with pytest.raises(oag.InputError, match=message):
        imported(tmp_path, SPANS, outcomes=sheet(tmp_path, f"trace id,accepted\n{rows}"))


def evaluation(name, label, time=0):
    attributes = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.label": label}
    return {"name": "gen_ai.evaluation.result", "timestamp": START + time, "attributes": attributes}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([evaluation("a", "Pass"), evaluation("b", "correct")], (1, 1)),
        ([evaluation("a", "pass"), evaluation("b", "fail")], (1, 0)),
        ([evaluation("a", "pass", 10**9), evaluation("a", "fail")], (1, 1)),
        ([evaluation("a", "pass"), evaluation("a", "fail")], (1, 0)),
        ([evaluation("a", "pass"), evaluation("toxic", "true")], (0, 0)),
    ],
)
def test_outcomes_from_evaluation_events(tmp_path, events, expected):
    report = imported(tmp_path, [span(1, None, PRICED, events=events)])
    assert (report.outcomes, report.accepted) == expected


def test_the_file_overrules_an_evaluation_in_a_log(tmp_path):
    records = [evaluation("a", "pass") | {"traceId": TRACE}, {"traceId": TRACE}]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    results = sheet(tmp_path, f"trace id,accepted\n{TRACE},false")
    report = imported(tmp_path, [logs, *SPANS], outcomes=results)
    assert (report.outcomes, report.accepted) == (1, 0)
    assert (report.notes["overruled_evaluations"], report.notes["log_records"]) == (1, 1)


SECRET = "open" + "-sesame-77"
ARGUMENTS = {"gen_ai.tool.call.arguments": json.dumps({"city": "Oslo", "password": SECRET})}
TALKATIVE = [
    span(1, None, tool() | ARGUMENTS, status={"code": 2, "message": f"bad password={SECRET}"}),
    span(2, None, PRICED | {"gen_ai.prompt.0.content": "Weather in Oslo?"}),
]


def test_content_is_stored_only_on_request_and_redacted(tmp_path, cli):
    imported(tmp_path, TALKATIVE)
    [ledger] = contents(tmp_path / "out").values()
    assert b"Oslo" not in ledger
    assert SECRET.encode() not in ledger
    assert imported(tmp_path, TALKATIVE, payloads=tmp_path / "p").payloads == 2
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
        imported(tmp_path, TALKATIVE, payloads=tmp_path / "p")
    assert list(contents(tmp_path)) == [tmp_path / "in.json"]


def test_a_killed_import_leaves_no_ledger_and_can_be_run_again(tmp_path):
    script = (
        "import os, oag_forensics as oag; os.fsync = lambda _: os._exit(9);"
        "oag.import_otel('in.json', 'out', key=oag.SigningKey.generate(), payloads='p')"
    )
    saved(tmp_path / "in.json", TALKATIVE)
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert not events_in(tmp_path / "out")
    assert not (tmp_path / "p").exists()
    report = imported(tmp_path, TALKATIVE)
    assert list(contents(tmp_path / "out")) == [tmp_path / report.file]


def test_a_pass_on_one_span_does_not_undo_a_failure_on_another(tmp_path):
    first = span(2, 1, PRICED, events=[evaluation("a", "fail")])
    later = span(3, 1, PRICED, events=[evaluation("a", "pass", 10**9)])
    report = imported(tmp_path, [span(1, None, agent()), first, later])
    assert (report.outcomes, report.accepted) == (1, 0)


def test_a_score_with_no_label_leaves_the_run_ungraded(tmp_path):
    events = [evaluation("a", "pass"), evaluation("b", None)]
    report = imported(tmp_path, [span(1, None, PRICED, events=events)])
    assert (report.outcomes, report.notes["undecided_evaluations"]) == (0, 1)


FAILED_BUT_RELEVANT = [
    span(1, None, agent(), status={"code": "ERROR"}),
    span(2, 1, PRICED, events=[evaluation("retrieval", "relevant")]),
]


def test_evaluations_do_not_accept_a_failed_run(tmp_path):
    report = imported(tmp_path, FAILED_BUT_RELEVANT)
    assert (report.accepted, report.notes["passes_in_failed_runs"]) == (0, 1)


def test_the_file_may_accept_a_failed_run(tmp_path):
    results = sheet(tmp_path, f"trace id,accepted\n{TRACE},true")
    assert imported(tmp_path, FAILED_BUT_RELEVANT, outcomes=results).accepted == 1


def test_only_an_imports_own_drafts_are_removed(tmp_path):
    (tmp_path / "out").mkdir()
    (download := tmp_path / "out" / ".download.part").write_text("mine")
    imported(tmp_path, SPANS)
    assert download.read_text() == "mine"


def test_a_run_under_a_revoked_key_does_not_pass_for_imported(tmp_path):
    imported(tmp_path, SPANS)
    new = oag.SigningKey.generate()
    old = TrustedKey(id=None, public_key=KEY.public, revoked_at="2026-01-01T00:00:00Z")
    options = {"key": new, "keys": Keyring([old, TrustedKey(id=None, public_key=new.public)])}
    with pytest.raises(oag.WriteError, match="was revoked"):
        oag.import_otel(tmp_path / "in.json", tmp_path / "out", **options)
    other = saved(tmp_path / "other.json", trace(OTHER))
    assert oag.import_otel(other, tmp_path / "out", **options).runs == 1


def test_an_earlier_run_may_be_in_any_order_and_shipped_twice(tmp_path):
    file = tmp_path / imported(tmp_path, SPANS).file
    file.write_text("".join(file.read_text().splitlines(keepends=True)[::-1] * 2))
    assert imported(tmp_path, SPANS).already_imported == 1


@pytest.mark.skipif(os.name != "posix", reason="Windows removes a lock file that nobody has open")
def test_an_import_that_waited_and_a_later_one_share_one_lock(tmp_path):
    import fcntl

    with exclusive(tmp_path):
        [path] = tmp_path.iterdir()
        waiting = path.open()
    with waiting:
        fcntl.flock(waiting, fcntl.LOCK_EX)
        with pytest.raises(Timeout):
            FileLock(path).acquire(timeout=0)
