"""Finding and reading ledger files, however they were saved."""

import bz2
import gzip
import hashlib
import json
import tarfile

import pytest

import oag_forensics as oag
from oag_forensics.ledger import reader
from oag_forensics.ledger.reader import zstd
from tests.forge import found, lines, run

BRACKETS = {"note": '} ] { \\" \\', "nested": [{"a": [{}]}, {}]}
EVENTS = run(1, **BRACKETS)
PLAIN = lines(EVENTS)
ARRAY = json.dumps(EVENTS, indent=2).encode()


def forms_of(events):
    plain, array = lines(events), json.dumps(events, indent=2).encode()
    return {
        "zstd.jsonl.zst": zstd.compress(plain),
        "two members.JSONL.GZ": gzip.compress(plain[:99]) + gzip.compress(plain[99:]),
        "array.json": array,
        "one line.json": json.dumps(events).encode(),
        "no indent.json": json.dumps(events, indent=0).encode(),
        "jq.json": "\n".join(json.dumps(event, indent=2) for event in events).encode(),
        "two arrays.json": f"{json.dumps(events[:2])}\n{json.dumps(events[2:])}".encode(),
        "joined with marks.jsonl": b"".join(b"\xef\xbb\xbf" + lines([event]) for event in events),
        "events.jsonl.1.gz": gzip.compress(plain),
        "events.jsonl_20261001": plain + b"\x1a",
        "wrapped.jsonl": plain.replace(b', "actor"', b',\n "actor"'),
        "empty arrays too.json": b"[]\xef\xbb\xbf%s\n[]\n[]" % array,
        "crlf.ndjson": plain.replace(b"\n", b"\r\n"),
        "it's [1].jsonl": plain,
    }


@pytest.mark.parametrize("block_bytes", [47, 2**20])
def test_a_ledger_saved_another_way_verifies(forge, monkeypatch, block_bytes):
    monkeypatch.setattr(reader, "BLOCK_BYTES", block_bytes)
    digests = {}
    for number, name in enumerate(forms_of(EVENTS)):
        content = forms_of(run(number, **BRACKETS))[name]
        digests[str(forge.write(content, name))] = f"sha256:{hashlib.sha256(content).hexdigest()}"
    case = forge.load()
    assert (found(case), case.integrity.lines.read) == ([], 5 * len(digests))
    assert {file.file: file.digest for file in case.integrity.files} == digests


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", PLAIN.decode().encode("utf-16"), "UTF-16"),
        ("a.jsonl", PLAIN.decode().encode("utf-16-be"), "UTF-16"),
        ("a.jsonl", gzip.compress(PLAIN), "holds gzip data"),
        ("a.jsonl.gz", PLAIN, "named .gz"),
        ("a.jsonl.gz", b"", "named .gz"),
        ("a.jsonl.bz2", bz2.compress(PLAIN), "is an archive"),
        ("a.jsonl", tarfile.TarInfo("a").tobuf() + PLAIN, "tar archive"),
        ("a.txt", PLAIN, "holds no .jsonl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(forge, name, content, cause):
    forge.write(content, name)
    with pytest.raises(oag.InputError, match=cause):
        forge.load()


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_line_numbers_count_blank_lines(forge, monkeypatch, line_end):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 5)
    case = forge.load(PLAIN.replace(b"\n", line_end * 2))
    assert list(case.sql("select line from events").line) == [1, 3, 5, 7, 9]


def test_a_cut_compressed_file_is_reported(forge):
    cut_files = [
        str(forge.write(pack(lines(run(2)))[:-cut], f"{cut}.jsonl.{suffix}"))
        for cut in (1, 8, 200)
        for suffix, pack in (("gz", gzip.compress), ("zst", zstd.compress))
    ]
    findings = forge.load(PLAIN).list_findings("malformed")
    assert sorted(finding.file for finding in findings) == sorted(cut_files)
    assert all("cut or damaged" in finding.message for finding in findings)


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        (ARRAY.replace(b'"step 2"', b"step 2"), {"malformed": 1, "missing_events": 1}),
        (ARRAY.replace(b'=="\n  },', b'==",', 1), {"malformed": 1, "missing_events": 1}),
        (ARRAY.replace(b"\n  },", b"\n  }, 17,", 1), {"malformed": 1}),
        (ARRAY + b"junk", {"malformed": 1}),
        (ARRAY[:-1], {"torn_line": 1}),
        (ARRAY[:-30], {"torn_line": 1, "open_run": 1}),
        (b"[INFO] started\n" + PLAIN, {"malformed": 1}),
        (b"[]\n" + PLAIN, {"malformed": 1}),
        (b" [ ]\n", {"no_events": 1}),
    ],
    ids=range(9),
)
def test_damage_in_an_array_affects_only_its_own_event(forge, content, codes):
    assert forge.load(content).integrity.finding_counts == codes


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.jsonl", lambda: PLAIN + b"x" * (2**24 + 1) + b"\n", "line 6 is longer than the limit"),
        ("a.json", lambda: b'[{"a":"' + b"x" * 2**24, "longer than the limit"),
        ("a.jsonl", lambda: PLAIN + b'{"a":' * 5000 + b"\n", "line 6: JSON is nested deeper"),
        ("a.json", lambda: b'[{"a":' + b"[" * 2**21, "nested deeper"),
        ("a.jsonl.zst", lambda: zstd.compress((b" " * 2**20 + b"\n") * 80), "unpacks to more"),
    ],
)
def test_input_past_a_limit_is_refused(forge, name, make, cause):
    forge.write(make(), name)
    with pytest.raises(oag.LimitError, match=cause):
        forge.load()


def test_a_folder_is_searched_through_links_and_skipped_files_are_reported(forge, tmp_path):
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive" / "old.jsonl").write_bytes(lines(run(2)))
    (forge.ledger / "archive").symlink_to(tmp_path / "archive")
    (forge.ledger / "loop").symlink_to(forge.ledger)
    forge.write(b"\x00\x05\x16\x07 Mac OS X", "._events.jsonl")
    forge.write(PLAIN, "events.jsonl.bak")
    case = forge.load(PLAIN)
    assert (found(case), case.integrity.lines.read) == ([], 10)
    assert "1 file not read" in repr(case)


def test_a_dangling_link_is_an_error(forge):
    (forge.ledger / "gone.jsonl").symlink_to("nowhere")
    with pytest.raises(oag.InputError, match=r"gone\.jsonl"):
        forge.load(PLAIN)


def test_a_case_file_names_paths_from_its_own_folder(forge, tmp_path):
    folder = tmp_path / "case [1]"
    (folder / "l").mkdir(parents=True)
    (folder / "l" / "a.jsonl").write_bytes(PLAIN)
    forge.seal(EVENTS)
    (folder / "case.toml").write_text(
        'ledger = "l/*.jsonl"\nkeys = "../keys.toml"\nseals = ["../audit.seal"]'
    )
    case = oag.load(folder / "case.toml")
    assert (case.verdict, case.integrity.sealed_runs) == ("intact", 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN.replace(b"\n", b"", 1), "were files joined"),
        (
            json.dumps(run(1, note="é"), ensure_ascii=False).encode().decode("cp1252").encode(),
            "another encoding",
        ),
        (
            json.dumps(run(1, note="é") + run(2), ensure_ascii=False).encode("cp1252"),
            "another encoding",
        ),
    ],
    ids=range(3),
)
def test_a_finding_names_the_way_of_saving_that_caused_it(forge, content, cause):
    assert cause in repr(forge.load(content))


def test_nothing_is_written_where_a_glob_would_find_it(forge):
    case = oag.load(forge.write(PLAIN).with_name("*"), keys=forge.keys)
    with pytest.raises(oag.InputError, match="inside the ledger"):
        case.seal(oag.SigningKey.generate(), forge.ledger / "a.seal")
    with pytest.raises(oag.InputError, match="only reads"):
        case.sql(f"copy (select 1) to '{forge.ledger}/events.jsonl'")


NOT_LEDGERS = [
    b'{"id": 1, "message": "started"}\n',
    b"time,user\n12:00,gus\n",
    b'{"resourceSpans": []}',
    b"[1, 2]",
]


@pytest.mark.parametrize("content", NOT_LEDGERS)
def test_a_source_with_no_event_in_its_lines_is_unreadable(forge, content):
    with pytest.raises(oag.InputError, match="no line of the source is an event") as error:
        forge.load(content)
    assert all(part in str(error.value) for part in ("events.jsonl:1", "--profile", "import otel"))


@pytest.mark.parametrize("content", NOT_LEDGERS)
def test_a_source_with_no_event_is_broken_if_a_seal_lists_runs(forge, content):
    case = forge.load(content, seals=forge.seal(EVENTS))
    assert (case.verdict, case.integrity.finding_counts["missing_run"]) == ("broken", 1)
    with pytest.raises(oag.InputError, match="no line of the source is an event"):
        forge.load(seals=forge.seal([]))
