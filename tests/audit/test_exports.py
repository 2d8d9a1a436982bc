"""The workpaper and the bundle."""

import hashlib
import json
import shlex
import zipfile

import openpyxl
import pytest

import oag_forensics as oag
from oag_forensics.audit import workpaper
from oag_forensics.investigate.timeline import context_data
from oag_forensics.store.masking import Mask
from tests.audit.conftest import START, completed, exceptions, story
from tests.conftest import SAMPLES
from tests.forge import chain, lines

INCIDENT = SAMPLES / "incident"
PAID_TWICE = "run_d4472cb9e661"


def cells(path):
    return {
        sheet.title: [c for row in sheet.iter_rows() for c in row if c.value]
        for sheet in openpyxl.load_workbook(path)
    }


def text_of(path):
    if path.suffix == ".html":
        return path.read_text("utf-8")
    return "\n".join(str(cell.value) for sheet in cells(path).values() for cell in sheet)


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


def test_only_a_page_of_ours_is_replaced(case_of, tmp_path):
    audit = case_of(story()).audit()
    (tmp_path / "mine.html").write_text("mine")
    for name in ("w.xlsx", "w.html", "w.html"):
        audit.export(tmp_path / name)
    for name in ("w.xlsx", "mine.html"):
        with pytest.raises(oag.InputError, match="never overwritten"):
            audit.export(tmp_path / name)


@pytest.fixture
def leaky(case_of):
    token, word = "gh" + "p_" + "a1B2" * 9, "sword" + "fish"
    events = story(
        completed(tool=token, password=word), {"type": "tool.rejected", "reason": f"bad {word}"}
    )
    return case_of(events + story(run_id="clean")), (token, word)


def test_a_found_secret_is_masked_everywhere(leaky, cli, tmp_path):
    case, secrets = leaky
    audit = case.audit()
    assert "secret_in_ledger" in set(audit.findings.code)
    shown = [repr(audit), audit.findings.to_csv(), audit.blocked.to_csv(), audit.sample.to_csv()]
    shown.append(cli("audit", *case.inputs.arguments, "--json").stdout)
    for name in ("w.xlsx", "w.html"):
        audit.export(tmp_path / name)
        shown.append(text_of(tmp_path / name))
    assert not [secret for secret in secrets for text in shown if secret in text]


def test_a_bundle_refuses_a_secret_unless_told(leaky, tmp_path):
    case, _ = leaky
    with pytest.raises(oag.InputError, match="--include-secrets"):
        case.bundle("r", tmp_path / "b.zip")
    assert not [*tmp_path.glob("*.zip"), *tmp_path.glob(".*")]
    case.bundle("clean", tmp_path / "clean.zip")
    case.bundle("r", tmp_path / "b.zip", include_secrets=True)
    assert oag.load(tmp_path / "b.zip").integrity.lines.loaded == 4


@pytest.mark.parametrize("spelling", [b"password", rb"pass\u0077ord"])
@pytest.mark.parametrize("after", [b"", b', "sequence": "none"'], ids=["event", "rejected line"])
def test_a_bundle_finds_a_secret_however_its_line_spells_it(forge, spelling, after):
    text = lines(story({"type": "note", "password": "hunter2-x"}))
    text = text.replace(b'"password": "hunter2-x"', b'"%s": "hunter2-x"%s' % (spelling, after))
    with pytest.raises(oag.InputError, match="--include-secrets"):
        forge.load(text).bundle("r", forge.folder / "b.zip")


def test_a_bundle_finds_a_secret_that_only_another_run_names_as_one(forge):
    events = story({"type": "note", "password": "hunter2-x"}, run_id="other")
    case = forge.load(events + story({"type": "note", "text": "try hunter2-x"}))
    with pytest.raises(oag.InputError, match="--include-secrets"):
        case.bundle("r", forge.folder / "b.zip")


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


def test_no_part_of_a_found_password_reaches_the_managers_page(case_of, tmp_path):
    word = "Tr0ub&horse!" + "battery#staple"
    steps = [
        {
            "type": "tool.failed",
            "tool": "t",
            "password": word,
            "error": f"login with {word} failed",
        },
        {"type": "approval.rejected", "reason": f"p%3D{word}"},
    ]
    case_of(story(*steps) + story(*steps, run_id="s")).metrics().export(tmp_path / "p.html")
    assert "horse!" not in text_of(tmp_path / "p.html")


@pytest.mark.parametrize(
    "word",
    ["code", "missing", "approval_missing", "exceptions", "sequence", "type", "tools", "runs"],
)
def test_a_password_that_is_a_word_of_ours_changes_only_ledger_text(case_of, tmp_path, word):
    refused = {"type": "tool.rejected", "reason": f"bad {word}"}
    case = case_of(story({"type": "note", "password": word}, completed(), refused))
    audit, codes = case.audit(), {"approval_missing", "secret_in_ledger"}
    assert {code for code, _ in exceptions(audit)} == set(audit.findings.code) == codes
    assert list(audit.blocked.reason) == ["bad [REDACTED]"]
    [leak] = audit.list_exceptions("secret_in_ledger")
    assert "Event 1: note" in audit.evidence(leak).html()
    audit.export(tmp_path / "w.html")
    case.run("r").report(tmp_path / "i.html")
    for text in (repr(audit), text_of(tmp_path / "w.html"), text_of(tmp_path / "i.html")):
        assert ("approval_missing" in text, f"bad {word}" in text) == (True, False)
    assert "completion_rate" in repr(case.metrics())


def test_a_secret_in_any_field_reaches_no_export(case_of, cli, tmp_path):
    word = "sword'\tfish"
    names = ("tool", "actor", "agent", "reason", "error", "gate", "model", "operation_id", "tenant")
    types = ("tool.completed", "tool.failed", "tool.rejected", "model.failed", "validation.failed")
    steps = [
        {"type": kind, "action_id": kind, "password": word, "cost_usd": 1}
        | dict.fromkeys(names, word)
        for kind in (*types, "approval.rejected", "approval.requested", word)
    ]
    still_open = chain("open", [START | {"workflow": word}, *steps])
    case = case_of(story(*steps, run_id=word, workflow=word) + story(completed()) + still_open)
    (bank := tmp_path / "bank.csv").write_text("operation_id\nop")
    (own := tmp_path / "own.sql").write_text(
        f"select run_id, sequence, tool <> $${word}$$ as passed from events"
    )
    audit = case.audit(workflow=word, reconcile=bank, controls=own)
    audit.export(tmp_path / "w.html")
    case.run(word).report(tmp_path / "i.html")
    case.metrics(workflow=word).export(tmp_path / "m.html")
    options = [*case.inputs.arguments, "--workflow", word, "--json"]
    shown = [repr(audit), audit._repr_html_(), repr(case.metrics(workflow=word))]
    shown += [text_of(tmp_path / f"{name}.html") for name in "wim"]
    shown += [cli("audit", *options, "--reconcile", bank).stdout, cli("metrics", *options).stdout]
    assert [("REDACTED" in text, "sword&" in text or "sword'" in text) for text in shown] == [
        (True, False)
    ] * len(shown)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("pin 1234, not 912345", "pin #, not 912345"),
        ("1234", "#"),
        ("xhorse-batteryx horse-b", "x#x horse-b"),
        ("horse-battery-staple!", "#!"),
        ("a]^-\\b c", "# c"),
    ],
)
def test_known_secrets_are_found_whole(text, masked):
    mask = Mask({"1234", "1234-and-more", "horse-battery", "battery-staple", "a]^-\\b"})
    assert mask(text) == masked.replace("#", "[REDACTED]")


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
    assert context_data(case.run("r").context(1))["payloads"]["output"]["text"] == ""


def test_a_known_secret_is_hidden_whole_where_a_shape_matches_part_of_it():
    assert Mask(["Tr0ub4dor;horse"])("password=Tr0ub4dor;horse") == "password=[REDACTED]"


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


def test_a_value_that_only_may_be_a_credential_is_masked_but_is_no_exception(case_of):
    refused = {"type": "tool.rejected", "reason": "no oatmeal", "favourite_cookie": "oatmeal"}
    audit = case_of(story(refused)).audit()
    assert (exceptions(audit), list(audit.blocked.reason)) == ([], ["no [REDACTED]"])
