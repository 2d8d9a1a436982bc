"""Importing into a folder that holds earlier imports."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import oag_forensics as oag
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from tests.importers.builders import (
    KEY,
    OTHER,
    SPANS,
    THIRD,
    TRACE,
    chat,
    contents,
    events_in,
    import_spans,
    load_ledger,
    outcomes_file,
    save_json,
    span,
    trace,
)


def test_spans_repeated_across_files_count_once(tmp_path):
    files = [save_json(tmp_path / "a.json", SPANS[1:]), save_json(tmp_path / "b.json", SPANS)]
    report = oag.import_otel(files, tmp_path / "out", key=KEY)
    assert (report.runs, report.input_tokens, report.notes["repeated_spans"]) == (1, 10, 1)
    sources = events_in(tmp_path / "out")[0]["imported_from"]["files"]
    assert {source["name"]: source["digest"] for source in sources} == {
        file.name: "sha256:" + hashlib.sha256(file.read_bytes()).hexdigest() for file in files
    }


@pytest.mark.parametrize("again", [SPANS, SPANS[:1], [*SPANS, span(9, 1)]])
def test_importing_again_adds_nothing(tmp_path, again):
    import_spans(tmp_path, SPANS)
    before = contents(tmp_path / "out")
    report = oag.import_otel(save_json(tmp_path / "renamed.json", again), tmp_path / "out", key=KEY)
    assert (report.runs, report.already_imported) == (0, 1)
    assert contents(tmp_path / "out") == before


def test_removing_an_imports_file_leaves_a_gap_in_the_run_numbers(tmp_path):
    import_spans(tmp_path, SPANS)
    middle = import_spans(tmp_path, SPANS + trace(OTHER))
    import_spans(tmp_path, trace(THIRD))
    with load_ledger(tmp_path) as case:
        assert (case.verdict, len(case.runs)) == ("intact", 3)
    (tmp_path / middle.file).unlink()
    with load_ledger(tmp_path) as case:
        assert list(case.findings.code) == ["missing_run"]


def test_imports_at_once_do_not_fork(tmp_path):
    file = save_json(tmp_path / "in.json", SPANS)
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda _: oag.import_otel(file, tmp_path / "out", key=KEY).runs, range(4))
    assert sorted(runs) == [0, 0, 0, 1]


def test_late_spans_and_outcomes_are_refused(tmp_path):
    import_spans(tmp_path, SPANS)
    before = contents(tmp_path / "out")
    with pytest.raises(oag.InputError, match=f"{TRACE} has new or changed spans"):
        import_spans(tmp_path, [span(3, 1, chat(1, 1)), *trace(OTHER)])
    with pytest.raises(oag.InputError, match=f"{TRACE} has a new outcome"):
        import_spans(
            tmp_path,
            trace(OTHER),
            outcomes=outcomes_file(tmp_path, f"trace_id,accepted\n{TRACE},1"),
        )
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:-1], "incomplete or broken"),
        (lambda lines: lines[::2], "incomplete or broken"),
        (lambda lines: [line.replace("clerk", "thief") for line in lines], "cannot verify"),
        (lambda lines: [*lines, "{}"], "not a ledger event"),
    ],
)
def test_a_damaged_run_does_not_count_as_imported(tmp_path, damage, message):
    file = tmp_path / import_spans(tmp_path, SPANS).file
    file.write_text("\n".join(damage(file.read_text().splitlines())) + "\n")
    with pytest.raises(oag.WriteError, match=message):
        import_spans(tmp_path, SPANS)


def test_a_run_signed_by_a_revoked_key_does_not_count_as_imported(tmp_path):
    import_spans(tmp_path, SPANS)
    new = oag.SigningKey.generate()
    old = TrustedKey(id=None, public_key=KEY.public, revoked_at="2026-01-01T00:00:00Z")
    options = {"key": new, "keys": Keyring([old, TrustedKey(id=None, public_key=new.public)])}
    with pytest.raises(oag.WriteError, match="was revoked"):
        oag.import_otel(tmp_path / "in.json", tmp_path / "out", **options)
    other = save_json(tmp_path / "other.json", trace(OTHER))
    assert oag.import_otel(other, tmp_path / "out", **options).runs == 1


def test_an_imported_run_is_recognised_when_reordered_and_duplicated(tmp_path):
    file = tmp_path / import_spans(tmp_path, SPANS).file
    file.write_text("".join(file.read_text().splitlines(keepends=True)[::-1] * 2))
    assert import_spans(tmp_path, SPANS).already_imported == 1
