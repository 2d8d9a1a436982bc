"""The workpaper, as a workbook and as an HTML page."""

import hashlib
import shlex

import pytest

import oag_forensics as oag
from oag_forensics.audit import workpaper
from tests.audit.conftest import INCIDENT, cells, completed, story, text_of
from tests.conftest import SAMPLES


@pytest.mark.parametrize("suffix", [".xlsx", ".html"])
def test_the_workpaper_holds_what_a_reviewer_needs(tmp_path, suffix):
    case = oag.load(SAMPLES / "quarter" / "case.toml")
    case.audit().export(path := tmp_path / f"w{suffix}")
    text, integrity = text_of(path), case.integrity
    digests = [integrity.files[0].digest, integrity.keys[0].fingerprint, integrity.seals[0].digest]
    for wanted in (
        *digests,
        case.runs.policy_digest[0],
        oag.__version__,
        str(integrity.lines),
        "from gated",
        "59 items",
    ):
        assert wanted in text
    assert "complian" not in text.lower()


def test_the_command_in_the_workpaper_performs_it_again(cli, tmp_path):
    options = [
        "--until",
        "2026-09-16",
        "--reconcile",
        INCIDENT / "bank.csv",
        "--seed",
        "a b",
        "--confidence",
        "0.2",
    ]
    first = cli("audit", INCIDENT / "case.toml", *options, "--json", "-o", tmp_path / "w.xlsx")
    command = cells(tmp_path / "w.xlsx")["Summary"][-1].value
    assert cli(*shlex.split(command)[1:], "--json").stdout == first.stdout


def test_ledger_text_is_never_a_formula_or_markup(case_of, tmp_path):
    names = [
        "=1+1",
        "<r><t>x</t></r>",
        "<script>alert(1)</script>",
        "https://example.com",
        "x\0'); drop table runs; --",
    ]
    audit = case_of([event for name in names for event in story(completed(), run_id=name)]).audit()
    for suffix in ("xlsx", "html"):
        audit.export(tmp_path / f"w.{suffix}")
    found = cells(tmp_path / "w.xlsx")["Exceptions"]
    assert set(names[:4]) <= {str(cell.value).strip() for cell in found}
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in found)
    assert "<script>" not in text_of(tmp_path / "w.html")


def test_long_lists_and_long_text_are_continued(case_of, tmp_path, monkeypatch):
    monkeypatch.setattr(workpaper, "SHEET_ROWS", 3)
    monkeypatch.setattr(workpaper, "PAGE_ROWS", 3)
    names = [*"abcdef", "Ω" * 40_000]
    audit = case_of([event for name in names for event in story(completed(), run_id=name)]).audit()
    for suffix in ("xlsx", "html"):
        audit.export(tmp_path / f"w.{suffix}")
    sheets = [
        sheet for name, sheet in cells(tmp_path / "w.xlsx").items() if name.startswith("Exceptions")
    ]
    runs = [cell.value for sheet in sheets for cell in sheet if cell.column == 2 and cell.row > 3]
    assert (len(sheets), "".join(runs)) == (3, "".join(names))
    assert "the first 3 of 7" in text_of(tmp_path / "w.html")


def test_only_an_html_page_that_we_wrote_is_replaced(case_of, tmp_path):
    audit = case_of(story()).audit()
    (tmp_path / "mine.html").write_text("mine")
    for name in ("w.xlsx", "w.html", "w.html"):
        audit.export(tmp_path / name)
    for name in ("w.xlsx", "mine.html"):
        with pytest.raises(oag.InputError, match="not be overwritten"):
            audit.export(tmp_path / name)


def test_an_incident_report_lists_each_kind_of_finding_within_bounds(case_of, tmp_path):
    steps = [{"type": "model.completed"}] * 1500
    steps[800] = completed()
    case_of(story(*steps)).run("r").report(tmp_path / "i.html")
    text = text_of(tmp_path / "i.html")
    assert (text.count("Expected a model and"), "it ran without one" in text) == (200, True)
    assert ("1,299 more findings" in text, "1,001 of 1,502 events" in text) == (True, True)


def test_an_empty_payload_is_empty_text(forge, tmp_path):
    name = hashlib.sha256(b"").hexdigest()
    (payloads := tmp_path / "payloads").mkdir()
    (payloads / name).touch()
    case = forge.load(story(completed(output_digest=f"sha256:{name}")), payloads=payloads)
    assert case.run("r").context(1).as_data()["payloads"]["output"]["text"] == ""


def test_the_workpaper_lists_a_file_that_a_control_read(case_of, tmp_path):
    (staff := tmp_path / "staff.csv").write_text("name\ngus\n")
    (own := tmp_path / "own.sql").write_text(
        f"select run_id, sequence, actor in (from read_csv('{staff}', header = true)) as passed"
        " from events"
    )
    case_of(story()).audit(controls=own).export(tmp_path / "w.html")
    text = text_of(tmp_path / "w.html")
    assert hashlib.sha256(staff.read_bytes()).hexdigest() in text
    assert "9 bytes, read by the control own" in text
