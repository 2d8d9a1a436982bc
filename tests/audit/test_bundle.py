"""The evidence bundle."""

import json
import zipfile

import pytest

import oag_forensics as oag
from tests.audit.conftest import INCIDENT, completed, story

PAID_TWICE = "run_d4472cb9e661"


def rezipped(path, change):
    with zipfile.ZipFile(path) as old:
        members = change({name: old.read(name) for name in old.namelist()})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in members.items():
            new.writestr(name, data)
    return path


@pytest.fixture
def bundle(cli, tmp_path):
    cli(
        "bundle",
        INCIDENT / "case.toml",
        "--run",
        PAID_TWICE,
        "--include-payloads",
        "-o",
        tmp_path / "b.zip",
    )
    return tmp_path / "b.zip"


def test_a_bundle_verifies_as_an_extract_under_the_readers_own_keys(bundle, cli):
    with zipfile.ZipFile(bundle) as zipped:
        bundled, page = (
            zipped.read("ledger/events.jsonl").splitlines(),
            zipped.read("workpaper.html"),
        )
    original = (INCIDENT / "ledger" / "events.jsonl").read_bytes().splitlines()
    assert bundled == [line for line in original if PAID_TWICE.encode() in line]
    assert b"duplicate_effect" in page
    assert b"run_04b1234c5579" not in page

    done = cli("verify", bundle, "--keys", INCIDENT / "keys.toml", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["runs"]["intact"], result["finding_counts"]) == (
        3,
        1,
        {"extract": 1},
    )
    assert result["payloads"]["matching"] > result["payloads"]["withheld"] == 0
    assert oag.load(bundle).integrity.verified_events == 0


def test_payloads_go_only_on_request(tmp_path):
    oag.load(INCIDENT / "case.toml").bundle(PAID_TWICE, tmp_path / "b.zip")
    assert zipfile.ZipFile(tmp_path / "b.zip").namelist() == [
        "README.txt",
        "ledger/events.jsonl",
        "workpaper.html",
    ]


def test_tampering_with_a_bundle_is_caught(bundle):
    rezipped(
        bundle,
        lambda members: {name: data.replace(b"INV-", b"inv-") for name, data in members.items()},
    )
    found = oag.load(bundle, keys=INCIDENT / "keys.toml").integrity.finding_counts
    assert {"bad_signature", "payload_mismatch"} <= found.keys()


@pytest.mark.parametrize(
    "name", ["../escaped", "/tmp/escaped", "payloads/../../escaped", "ledger/more.jsonl"]
)
def test_a_bundle_with_other_members_is_refused(bundle, name):
    with pytest.raises(oag.InputError, match="would not write"):
        oag.load(rezipped(bundle, lambda members: members | {name: b"x"}))


def test_a_bundle_that_unpacks_without_end_is_refused(bundle):
    with pytest.raises(oag.LimitError):
        oag.load(rezipped(bundle, lambda members: members | {"ledger/events.jsonl": b"\n" * 2**27}))


def test_a_bundle_does_not_name_a_run_that_was_not_chosen(case_of, tmp_path):
    events = story(completed(), run_id="someone_else") + story(completed(operation_id="2"), at=9)
    case_of(events).bundle("r", tmp_path / "b.zip")
    page = zipfile.ZipFile(tmp_path / "b.zip").read("workpaper.html")
    assert (b"another run had used its idempotency key." in page, b"someone_else" in page) == (
        True,
        False,
    )


def test_a_bundle_needs_a_run_and_cannot_include_absent_payloads(empty_run, tmp_path):
    path = tmp_path / "b.zip"
    with pytest.raises(oag.InputError, match="at least one run"):
        empty_run.bundle([], path)
    with pytest.raises(oag.InputError, match="no payload folder"):
        empty_run.bundle("r", path, include_payloads=True)
    empty_run.bundle("r", path)
    assert oag.load(path).integrity.lines.loaded == 2
