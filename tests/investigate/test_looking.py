"""Search, context, diff, notes and the report."""

import json
from decimal import Decimal

import pytest

import oag_forensics as oag
from oag_forensics.investigate.differences import field_differences
from oag_forensics.investigate.notes import add_note, read_notes
from tests.conftest import SAMPLES
from tests.forge import chain, run
from tests.investigate.conftest import INPUT_CHANGED, PAID_TWICE


@pytest.mark.parametrize(
    "text", ["inv-20417", "op_d3e8056829a5", "D4472CB9", "bank for INV-20417 after"]
)
def test_search_finds_the_run(incident, text):
    assert set(incident.search(text).run_id) == {PAID_TWICE}


def test_search_takes_text_literally_and_finds_digests(forge):
    case = forge.load(run(1, note='a.*"é\\') + run(2, note="aXX"))
    assert set(case.search('.*"É\\').run_id) == {"r1"}
    digest = case.sql("select digest from events").digest.iloc[-1]
    assert list(case.search(digest).sequence) == [4]


def test_related_runs_are_those_with_the_same_failure(incident):
    related = incident.run(PAID_TWICE).related
    assert (set(related.related_by), len(related)) == ({"incident signature"}, 3)


def test_runs_are_related_by_key_operation_and_input(forge):
    marks = {"idempotency_key": "k", "operation_id": "o", "input_digest": "i"}
    events = chain("r", [{"type": "tool.completed"} | marks])
    events += [
        e
        for name, value in marks.items()
        for e in chain(name, [{"type": "tool.completed", name: value}])
    ]
    assert set(forge.load(events).run("r").related.run_id) == set(marks)


@pytest.mark.parametrize(
    ("at", "status"),
    [
        (10, "proposed"),
        (11, "waiting for approval"),
        (12, "approved"),
        (13, "started"),
        (14, "unknown"),
        (17, "completed"),
    ],
)
def test_an_actions_status_at_each_event(incident, at, status):
    assert incident.run(PAID_TWICE).context(at=at).actions[-1].status == status


def test_the_context_holds_only_what_had_happened(incident):
    early, late = (incident.run(PAID_TWICE).context(at=at) for at in (2, 17))
    assert (early.state, early.gates, early.cost_usd, early.doubts) == ("received", {}, None, [])
    assert early.payloads["output"].value["invoice"] == "INV-20417"
    assert (
        late.state,
        late.versions["prompt_version"],
        late.versions["tool_registry_version"],
    ) == ("validated", "v6", "8")
    assert (len(late.actions[-1].operation_ids), late.actions[-1].attempts) == (2, 2)
    assert late.cost_usd == Decimal(str(json.loads(incident.raw(PAID_TWICE, 5))["cost_usd"]))


def test_a_broken_run_opens_and_is_marked_from_its_break():
    broken = oag.load(SAMPLES / "tampered" / "case.toml").run("run_e40cfb67402c")
    at = int(broken.findings.sequence[0])
    assert [bool(broken.context(at=n).doubts) for n in (at - 1, at, at + 1)] == [False, True, True]
    assert "not verified" in broken._repr_html_()


def test_odd_events_and_large_or_binary_payloads_are_shown(forge):
    store = oag.PayloadStore(forge.folder / "payloads")
    steps = [
        {
            "type": "tool.started",
            "attempt": "two",
            "tool": "<b>",
            "input_digest": store.put(b"\0\xff" * 99),
        },
        {"type": "tool.odd", "tool": [1], "attempt": {}, "output_digest": store.put(b"x" * 2**22)},
    ]
    odd = forge.load(chain("r", steps), payloads=store.folder).run("r")
    assert ("not text" in repr(odd.context(at=0)), "too large" in repr(odd.context())) == (
        True,
        True,
    )
    assert odd.context().actions[0].status == "unknown"
    assert "&lt;b&gt;" in odd._repr_html_() + odd.context()._repr_html_()


def test_a_diff_shows_versions_divergence_and_fields(incident):
    diff = incident.run(PAID_TWICE).diff(incident.search("INV-20410").run_id[0])
    assert ("tool_registry_version", "8", "7") in list(diff.versions.itertuples(index=False))
    assert diff.first_divergence == {
        "sequence": 14,
        "this": "tool.failed payments.refund",
        "other": "tool.completed payments.refund",
    }
    assert tuple(diff.payloads.iloc[0][["field", "this", "other"]]) == (
        "invoice",
        "INV-20417",
        "INV-20410",
    )


def test_what_was_approved_against_what_ran(incident):
    [row] = incident.run(INPUT_CHANGED).approved_against_ran.itertuples()
    assert (row.same, row.field, row.ran) == (False, "account", "ACC-9999")
    paid_twice = incident.run(PAID_TWICE).approved_against_ran
    assert (paid_twice.same.any(), "duplicate_effect" in paid_twice.why.iloc[-1]) == (False, True)


def test_field_differences_tell_types_and_absence_apart():
    assert field_differences({"a": [1, 2], "b": None, "c": 1.0}, {"a": [True], "c": 1}) == [
        ("a[0]", 1, True),
        ("a[1]", 2, "(absent)"),
        ("b", None, "(absent)"),
    ]


def test_notes_are_kept_beside_the_case_and_reach_the_report(incident, folder):
    before = (folder / "ledger" / "events.jsonl").read_bytes()
    incident.run(PAID_TWICE).note(15, "A <new> key", tags="cause", author="eva")
    with (folder / "case.notes").open("ab") as file:
        file.write(b'{"run_id": "cut by a cra')
    again = oag.load(folder / "case.toml").run(PAID_TWICE)
    again.note(17, tags=["effect"])
    assert list(again.notes.sequence) == [15, 17]
    assert (folder / "ledger" / "events.jsonl").read_bytes() == before

    for include_payloads in (False, True):
        again.report(folder / "r.html", include_payloads=include_payloads)
        page = (folder / "r.html").read_text("utf-8")
        assert ("A &lt;new&gt; key" in page, "duplicate_effect" in page) == (True, True)
        assert ("refund_cents" in page) == include_payloads


def test_the_show_command(cli, folder):
    def show(*arguments):
        return cli("show", folder / "case.toml", *arguments)

    assert "✕ duplicate_effect" in show("--run", PAID_TWICE).stdout
    assert len(json.loads(show("--run", PAID_TWICE, "--json").stdout)["timeline"]) == 21
    assert (
        json.loads(show("--run", PAID_TWICE, "--at", 14, "--json").stdout)["actions"][-1]["status"]
        == "unknown"
    )
    assert "first part at event 14" in show("--run", PAID_TWICE, "--diff", INPUT_CHANGED).stdout
    assert PAID_TWICE in show("--search", "INV-20417").stdout
    for wrong, advice in (
        (["--run", PAID_TWICE[:-2]], PAID_TWICE),
        (["--run", PAID_TWICE, "--at", 99], "0 to 20"),
    ):
        done = show(*wrong)
        assert (done.returncode, advice in done.stderr) == (2, True)


def test_what_ran_is_held_against_its_own_approval(forge):
    def pair(kind, digest, **more):
        return {"type": kind, "tool": "pay", "input_digest": digest} | more

    steps = [
        pair("approval.granted", "first", action_id="a"),
        pair("approval.granted", "second", action_id="a"),
        pair("tool.started", "second", action_id="a"),
        pair("approval.granted", "third"),
        pair("tool.started", "fourth"),
    ]
    compared = forge.load(chain("r", steps)).run("r").approved_against_ran
    changed = compared[compared.field != ""]
    assert (set(compared.approval), list(changed.approval)) == ({1, 3}, [3])


def test_only_the_last_note_may_be_cut_short(tmp_path):
    path = tmp_path / "case.notes"
    add_note(path, "r", 0, "one", (), "ana")
    whole = path.read_bytes()
    path.write_bytes(whole + whole[:20])
    add_note(path, "r", 0, "two", (), "ana")
    assert [note.text for note in read_notes(path)] == ["one", "two"]
    path.write_bytes(whole[:20] + b"\n" + whole)
    with pytest.raises(oag.ForensicsError, match="line 1"):
        read_notes(path)


def test_a_payload_that_is_nested_too_deeply_is_read_as_bytes(forge):
    store = oag.PayloadStore(forge.folder / "payloads")
    deep = {name: b"[" * 900 + name.encode() + b"]" * 900 for name in ("1", "2")}
    events = []
    for name, payload in deep.items():
        verdict = {"type": "validation.passed", "gate": "g", "artifact_digest": store.put(payload)}
        events += chain(name, [{"type": "run.started"}, verdict, {"type": "run.completed"}])
    run = forge.load(events, payloads=store.folder).run("1")
    assert run.replay(oag.gate("g")(lambda given: given == deep["1"])).conclusion == "same"
    assert "artifact" in repr(run.diff("2"))
    run.report(forge.folder / "report.html", include_payloads=True)
    assert "[[[" in (forge.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59-05:00", "9999-12-31T23:59:59Z"])
def test_a_time_at_the_end_of_the_calendar_is_shown(forge, time):
    asked = {"type": "approval.requested", "tool": "t", "expires_at": time, "timestamp": time}
    run = forge.load(chain("r", [{"type": "run.started"}, asked])).run("r")
    assert "9999-12-31" in repr(run) + repr(run.context())
    run.report(forge.folder / "report.html")
    assert "9999-12-31" in (forge.folder / "report.html").read_text("utf-8")


def test_a_run_is_compared_with_a_good_one_and_shows_who_else_was_hit(incident, cli, tmp_path):
    run = incident.run(PAID_TWICE)
    versions = run.diff().versions.set_index("field")
    assert list(versions.loc["tool_registry_version"]) == ["8", "7"]

    shown = json.loads(cli("show", *incident.inputs.arguments, "--run", run.id, "--json").stdout)
    hit = [row["run_id"] for row in shown["related"] if "duplicate" in (row["exceptions"] or "")]
    assert (hit, shown["good_run"]) == (["run_04b1234c5579"], "run_bfb07ec78328")

    run.report(tmp_path / "r.html")
    comparison, related = (tmp_path / "r.html").read_text("utf-8").split("Related runs")
    assert ("tool_registry_version" in comparison, "duplicate_effect" in related) == (True, True)


def test_a_run_with_no_good_one_beside_it_needs_one_named(forge):
    run = forge.load(chain("r", [{"type": "run.started"}, {"type": "run.completed"}])).run("r")
    with pytest.raises(oag.InputError, match="name one"):
        run.diff()
    run.report(forge.folder / "r.html")
    assert "Compared with" not in (forge.folder / "r.html").read_text("utf-8")


def test_relations_keep_to_the_tenant_and_say_what_is_broken(forge):
    def story(run_id, tenant, *steps):
        start = {"type": "run.started", "tenant": tenant, "input_digest": "sha256:1"}
        return chain(run_id, [start, *steps])

    end = {"type": "run.completed"}
    tampered = story("tampered", "acme", end)
    tampered[1] |= {"actor": "eve"}
    case = forge.load(story("open", "acme") + story("other", "globex", end) + tampered)
    run = case.run("open")
    with pytest.raises(oag.InputError, match="name one"):
        run.diff()
    assert [(row["run_id"], row["verdict"]) for row in run._related()] == [
        ("tampered", "broken"),
        ("other", "intact"),
    ]
    assert "which is broken). Their steps first part after this run's last" in repr(
        run.diff("tampered")
    )
    with pytest.raises(oag.InputError, match="a run in this ledger"):
        run.report(forge.folder / "r.html", compared_with=run)
