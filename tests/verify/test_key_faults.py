"""A fault of one key is shown as one cause, and a wrong key is not blamed on the ledger."""

import html
import json

import openpyxl
import pytest

from tests.forge import ABSENT, at, chain, found, pem, run

WRONG_KEY = "This may be the wrong key"
FAULTS = {
    "revoked": (f"revoked_at = {at(0)}", "key_not_valid"),
    "expired": (f"not_after = {at(0)}", "key_not_valid"),
    "unknown": (None, "unknown_key"),
}


def signed_by(run_id, *signers, **every):
    return chain(run_id, [{"type": "run.completed", "by": by} | every for by in signers])


def integrity_rows(case, path):
    case.audit().export(path)
    rows = openpyxl.load_workbook(path)["Integrity findings"].iter_rows(values_only=True)
    return [row for row in rows if row[1] in ("broken", "unproven")]


@pytest.mark.parametrize(("setting", "code"), FAULTS.values(), ids=FAULTS)
def test_one_key_is_one_cause_with_its_runs(forge, cli, setting, code):
    forge.keyring(**{"bad": setting} if setting else {})
    signers = ("runtime", "bad", "runtime", "bad")
    case = forge.load([event for n in range(8) for event in signed_by(f"r{n}", *signers)])

    assert found(case) == [(code, f"r{n}", 1) for n in range(8)]
    statuses = case.sql("select status from events where run_id = 'r3' order by sequence").status
    assert list(statuses) == ["verified", code, "verified", code]
    assert case.chain("r3").as_html().count(code) == 2
    [message] = set(case.findings.message)
    for shown in (repr(case), html.unescape(case._repr_html_())):
        assert shown.count(message) == 1
        assert all(part in shown for part in ("8 runs", "r4 event 1", "and 3 more runs"))
    [row] = integrity_rows(case, forge.folder / "w.xlsx")
    assert row[2] == "8 runs: " + ", ".join(f"r{n} event 1" for n in range(8))
    data = json.loads(cli("verify", forge.ledger, "--keys", forge.keys, "--json").stdout)
    assert [finding["run_id"] for finding in data["findings"]] == [f"r{n}" for n in range(8)]
    assert [*data["findings"][0]] == [
        *("code", "verdict", "run_id", "sequence", "file", "line", "message")
    ]


def test_each_key_is_its_own_cause_and_each_signature_is_counted(forge):
    case = forge.load(signed_by("r", "runtime", "eve", "mal", "eve", "mal"))
    assert found(case) == [("unknown_key", "r", 1), ("unknown_key", "r", 2)]
    assert "4 signatures made with a key that the keyring lacks" in repr(case)


def test_the_workpaper_lists_every_run_even_if_they_overflow_a_cell(forge):
    names = [f"{n:0200}" for n in range(200)]
    case = forge.load([event for name in names for event in signed_by(name, "eve")])
    cells = [row[2] for row in integrity_rows(case, forge.folder / "w.xlsx")]
    assert [word for cell in cells for word in cell.split() if len(word) == 200] == names


@pytest.mark.parametrize("every", [{}, {"key_id": ABSENT}], ids=["key ids", "no key ids"])
@pytest.mark.parametrize("wrong", ["runtime", "second"])
def test_the_verdict_starts_with_a_wrong_key_hint_though_another_key_verifies(forge, wrong, every):
    entry = '[[keys]]\nid = "{}"\npublic_key = """{}"""\n'
    forge.keys.write_text(
        "".join(entry.format(n, pem("x" if n == wrong else n)) for n in ("runtime", "second"))
    )
    case = forge.load(signed_by("r", "runtime", "second", "runtime", **every))
    assert case.verdict != "intact"
    assert repr(case).startswith(
        f"{case.verdict.upper()}  {WRONG_KEY}: nothing verifies under {wrong}."
    )
    page = case._repr_html_()
    assert page.index(WRONG_KEY) < page.index("3 events in 1 run")


def test_the_verdict_starts_with_a_hint_for_a_wrong_sealer_key(forge):
    forge.keys.write_text(forge.keys.read_text().replace(pem("audit"), pem("x")))
    case = forge.load(run(1), seals=forge.seal(run(1)))
    assert repr(case).startswith(f"BROKEN  {WRONG_KEY}: nothing verifies under audit.")


@pytest.mark.parametrize("every", [{}, {"key_id": ABSENT}], ids=["key ids", "no key ids"])
@pytest.mark.parametrize("place", range(3))
def test_an_edit_is_not_excused_as_a_wrong_key(forge, place, every):
    forge.keyring(second="")
    events = signed_by("r", "runtime", "second", "runtime", **every)
    events[place]["actor"] = "eve"
    assert repr(forge.load(events)).startswith("BROKEN  The record is damaged")
