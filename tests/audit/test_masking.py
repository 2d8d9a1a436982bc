"""No credential in the ledger reaches a report or, unless the user insists, a bundle."""

import pytest

import oag_forensics as oag
from oag_forensics.store.masking import Mask
from tests.audit.conftest import START, completed, exceptions, story, text_of
from tests.forge import chain, lines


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
def test_a_password_that_matches_a_code_or_column_name_is_masked_only_in_ledger_text(
    case_of, tmp_path, word
):
    refused = {"type": "tool.rejected", "reason": f"bad {word}"}
    case = case_of(story({"type": "note", "password": word}, completed(), refused))
    audit, codes = case.audit(), {"approval_missing", "secret_in_ledger"}
    assert {code for code, _ in exceptions(audit)} == set(audit.findings.code) == codes
    assert list(audit.blocked.reason) == ["bad [REDACTED]"]
    [leak] = audit.list_exceptions("secret_in_ledger")
    assert "Event 1: note" in audit.evidence(leak).as_html()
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


def test_a_known_secret_is_hidden_whole_where_a_shape_matches_part_of_it():
    assert Mask(["Tr0ub4dor;horse"])("password=Tr0ub4dor;horse") == "password=[REDACTED]"


def test_a_value_that_only_may_be_a_credential_is_masked_but_is_no_exception(case_of):
    refused = {"type": "tool.rejected", "reason": "no oatmeal", "favourite_cookie": "oatmeal"}
    audit = case_of(story(refused)).audit()
    assert (exceptions(audit), list(audit.blocked.reason)) == ([], ["no [REDACTED]"])


def test_the_evidence_of_a_run_whose_id_is_masked_can_be_shown(case_of, tmp_path):
    word = "sword" + "fish"
    (own := tmp_path / "own.sql").write_text(
        f"select run_id, sequence, actor <> '{word}' as passed from events"
    )
    audit = case_of(story(completed(password=word), run_id=word)).audit(controls=own)
    [item] = audit.list_exceptions("approval_missing")
    evidence = audit.evidence(item)
    assert (item.run_id, evidence.headings) == ("[REDACTED]", [(1, "tool.completed")])
    shown = [repr(evidence), audit.as_html("own"), audit.controls.to_csv(), repr(audit.as_data())]
    assert not [text for text in shown if word in text]


@pytest.mark.parametrize("column", ["reason::integer as line", "reason as assumes"])
def test_an_error_in_an_own_control_does_not_quote_a_credential(case_of, tmp_path, column):
    secret = "gh" + "p_" + "a1B2" * 9
    query = f"select run_id, sequence, true as passed, {column} from events"
    (tmp_path / "own.sql").write_text(query)
    with pytest.raises(oag.InputError, match="the control own") as error:
        case_of(story({"type": "tool.rejected", "reason": secret})).audit(
            controls=tmp_path / "own.sql"
        )
    assert secret not in str(error.value)
