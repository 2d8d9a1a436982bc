"""An investigation shows no credential, and still works on the exact values."""

import json

import pytest

import oag_forensics as oag
from tests.forge import Forge, chain

IN_EVENTS = "sword'\tfish"  # JSON and HTML each escape a part of it
IN_PAYLOADS = "halibut"
RUN = f"run {IN_EVENTS}"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    forge = Forge(tmp_path_factory.mktemp("masking"))
    store = oag.PayloadStore(forge.folder / "payloads")

    def story(run_id, password):
        digest = store.put({"password": password, "note": IN_EVENTS})
        names = ("actor", "tool", "gate", "model", "reason", "error", "operation_id", "to_state")
        fields = dict.fromkeys((*names, "password", "idempotency_key", "tenant"), IN_EVENTS)
        fields |= dict.fromkeys(("input_digest", "output_digest", "artifact_digest"), digest)
        types = ("run.started", "state.changed", "model.completed", "validation.failed")
        types += ("approval.granted", "tool.failed", IN_EVENTS, "run.completed")
        return chain(run_id, [fields | {"type": kind} for kind in types])

    events = story(RUN, IN_PAYLOADS) + story("other", f"{IN_PAYLOADS}2")
    with forge.load(events, payloads=store.folder) as case:
        yield case


def assert_masked(texts):
    for text in texts:
        assert "REDACTED" in text, text
        assert "sword'" not in text.replace("&#39;", "'").replace("\\'", "'"), text
        assert IN_PAYLOADS not in text, text


def test_no_result_shows_a_credential(case):
    run, gate = case.run(RUN), oag.gate(IN_EVENTS)(lambda _: True)
    run.note(0, IN_EVENTS)
    results = [run, run.diff("other"), run.replay(gate), case.backtest(gate)]
    results += [run.compare_approvals(), *map(run.context, run.sequences)]
    results.append(case.review({"properties": {"password": {"type": "integer"}}}))
    frames = [case.search("fish"), run.related, run.notes, run.approved_against_ran]
    pages = [run.list_related(), run.list_timeline(), case.list_runs(), case.list_matches("fish")]
    frames += [page.frame() for page in pages]
    assert_masked(text for each in results for text in (repr(each), each._repr_html_()))
    assert_masked(frame.to_csv() for frame in frames)


@pytest.mark.parametrize("option", [(), ("--at", 5), ("--diff", "other")], ids=str)
def test_show_prints_no_credential(case, cli, option):
    command = ["show", *case.inputs.arguments, "--run", RUN, *option]
    assert_masked([cli(*command).stdout, cli(*command, "--json").stdout])


def test_the_exact_values_stay_available_and_replay_uses_them(case):
    run, given = case.run(RUN), []
    assert json.loads(case.raw(RUN, 0))["password"] == run.events.actor[0] == IN_EVENTS
    assert run.context().payloads["input"].value["password"] == IN_PAYLOADS
    run.replay(oag.gate(IN_EVENTS)(lambda artifact: given.append(artifact["password"])))
    assert given == [IN_PAYLOADS]


def test_payloads_that_differ_only_in_a_credential_still_differ(case):
    assert set(case.run(RUN).diff("other").payloads.field) == {"(masked credentials)"}


def test_a_listed_run_opens_by_its_masked_id(case):
    assert {case.run(listed.run_id).id for listed in case.list_runs()} == {RUN, "other"}


def test_a_payloads_password_is_masked_where_that_payload_repeats_it(forge):
    store = oag.PayloadStore(forge.folder / "payloads")
    digest = store.put({"password": IN_PAYLOADS, "note": f"log in with {IN_PAYLOADS}"})
    events = chain("r", [{"type": "run.started", "input_digest": digest}])
    assert_masked([forge.load(events, payloads=store.folder).run("r").context(0).as_html()])


def test_no_part_of_a_passphrase_reaches_an_incident_signature(forge):
    phrase = "correct horse 7 battery"
    failed = {"type": "run.failed", "reason": f"login refused for {phrase}"}
    case = forge.load(chain("r", [{"type": "run.started", "password": phrase}, failed]))
    assert list(case.metrics().incidents.signature) == ["run: login refused for [REDACTED]"]


def test_a_password_that_an_event_names_is_not_written_into_a_test(forge, tmp_path):
    store = oag.PayloadStore(forge.folder / "payloads")
    digest = store.put({"note": f"use {IN_EVENTS}"})
    passed = {"type": "validation.passed", "gate": "ok", "artifact_digest": digest}
    events = chain("r", [{"type": "run.started", "password": IN_EVENTS}, passed])
    (stages := tmp_path / "stages.py").write_text(
        "import oag_forensics as oag\nok = oag.gate('ok')(lambda _: True)"
    )
    run = forge.load(events, payloads=store.folder).run("r")
    with pytest.raises(oag.InputError, match="a payload of event 1 seems to hold a credential"):
        run.export_test(tmp_path / "test_it.py", stages)
