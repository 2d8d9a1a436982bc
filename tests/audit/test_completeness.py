"""An audit is clean only with the evidence: results, sources, waivers and the scope."""

import json

import pytest

import oag_forensics as oag
from oag_forensics.audit.controls import FAMILIES, built_in_controls
from oag_forensics.store.sources import RECORDED_BY
from tests.audit.conftest import (
    START,
    asked,
    completed,
    exceptions,
    granted,
    result_of,
    started,
    story,
)
from tests.audit.test_exports import text_of
from tests.conftest import outside
from tests.forge import ABSENT, at, chain
from tests.runtime.world import POLICY

DAY = 86_400
IMPORTED = {"imported_from": {"format": "otel"}}
Q3 = {"since": "2026-07-01", "until": "2026-09-30"}
END_OF_Q3, IN_Q4 = 92 * DAY, 120 * DAY


def paid(run_id="r", at=0, **start):
    steps = [granted(), completed(idempotency_key=run_id, operation_id=run_id)]
    return story(*steps, run_id=run_id, at=at, **start)


def note_of(audit, code):
    return audit.controls.set_index("code").note[code]


def test_an_honest_run_has_only_controls_that_passed_or_do_not_apply(case_of):
    audit = case_of(paid()).audit()
    assert set(audit.controls.result) == {"passed", "not applicable"}
    assert (audit.conclusion, len(audit.untested)) == ("no exceptions", 0)


def test_a_control_counts_only_the_items_that_it_could_have_failed(case_of):
    audit = case_of(paid(), POLICY.replace("keys = true", "keys = false")).audit()
    for code in ("approval_expired", "approval_not_personal", "second_approver_missing"):
        assert result_of(audit, code) == "not applicable"
    expiring = story(granted(expires_at=at(99)), completed(), run_id="s")
    assert (
        case_of(paid() + expiring).audit().controls.set_index("code").tested["approval_expired"]
        == 1
    )


def test_the_result_says_how_many_approvals_a_runtime_key_signed(case_of):
    events = paid() + story(granted(by="runtime"), completed(), run_id="s")
    audit = case_of(events, POLICY.replace("keys = true", "keys = false")).audit()
    assert audit.conclusion == "no exceptions"
    assert "not the approver's own, signed 1 of 2 approvals" in repr(audit).splitlines()[0]


def test_tenants_are_not_tested_only_where_the_ledger_has_any(case_of):
    single = story(granted(), completed(tenant=ABSENT), run_id="s", tenant=ABSENT)
    assert result_of(case_of(single).audit(), "tenant_crossed") == "not applicable"
    audit = case_of(single + paid()).audit()
    assert audit.conclusion == "incomplete"
    assert note_of(audit, "tenant_crossed") == "For 1 action, the run has no `tenant`."


@pytest.mark.parametrize(
    ("event", "conclusion"),
    [
        (completed(type="tool.complete"), "incomplete"),
        (completed(type="payment"), "incomplete"),
        ({"type": "call", "tool": {"name": "pay"}}, "incomplete"),
        ({"type": "Approval.Reject", "action_id": "a"}, "incomplete"),
        ({"type": "artifact_delivered"}, "incomplete"),
        ({"type": "aproval.rejected", "action_id": "a"}, "incomplete"),
        ({"type": "approvals.denied", "action_id": "a"}, "incomplete"),
        ({"type": "artefact.delivered", "artifact_digest": "d"}, "incomplete"),
        ({"type": "model.complete"}, "incomplete"),
        ({"type": "value.recorded"}, "no exceptions"),
        ({"type": "memory.read", "text": "a tool"}, "no exceptions"),
    ],
)
def test_an_unknown_type_that_may_record_an_action(case_of, event, conclusion):
    assert case_of(story(event)).audit().conclusion == conclusion


def test_a_trace_lists_the_gated_actions_that_could_not_be_tested(case_of):
    calls = [completed(action_id=tool, tool=tool) for tool in ("lookup", "pay", "close")]
    audit = case_of(story(*calls, tools=ABSENT, **IMPORTED)).audit()
    listed = audit.untested.query("code == 'approval_missing'")
    assert (audit.conclusion, list(listed.sequence)) == ("incomplete", [2, 3])
    assert note_of(audit, "approval_missing") == "For 2 actions, traces do not record approvals."
    assert "Expected an approval (owner) before close ran." in repr(audit)
    for code in ("self_approval", "rejected_action_ran", "gate_bypassed", "invalid_transition"):
        assert result_of(audit, code) == "not tested"


def test_a_trace_with_no_gated_action_has_no_approval_to_test(case_of):
    audit = case_of(story(completed(tool="lookup"), **IMPORTED)).audit()
    assert result_of(audit, "approval_missing") == "not applicable"


def test_what_a_trace_does_show_is_still_an_exception(case_of):
    audit = case_of(story(completed(tool="wire"), **IMPORTED)).audit()
    assert exceptions(audit) == [("tool_not_allowed", 1)]


def test_each_declared_kind_of_record_is_assumed_by_some_control():
    rules = "".join(control.sql for control in built_in_controls(*FAMILIES))
    assert [kind for kind in RECORDED_BY["native"] if f"'{kind}'" not in rules] == []


@pytest.mark.parametrize(
    ("fixture", "conclusion"),
    [
        ({"operation_id": ABSENT}, "no exceptions"),
        ({"operation_id": "r"}, "no exceptions"),
        ({"operation_id": "new"}, "incomplete"),
        ({"operation_id": ABSENT, "input_digest": "other"}, "incomplete"),
        ({"operation_id": ABSENT, "tool": "close"}, "incomplete"),
    ],
)
def test_a_fixture_is_excused_only_if_the_original_bears_it_out(case_of, fixture, conclusion):
    replay = story(completed(fixture=True, **fixture), run_id="s", replay_of="r")
    assert case_of(paid() + replay).audit().conclusion == conclusion


@pytest.mark.parametrize("name", ["terminal_chain", "retried_chain"])
def test_real_receipts_are_incomplete_and_not_accused(name):
    folder = outside("agent-receipts")
    audit = oag.load(folder / f"{name}.jsonl", keys=folder / f"{name}.pem").audit()
    assert (audit.conclusion, result_of(audit, "rejected_action_ran")) == (
        "incomplete",
        "not tested",
    )


@pytest.fixture
def lacks_a_tenant(case_of):
    return case_of(paid() + story(granted(), completed(tenant=ABSENT), run_id="s"))


def test_a_waiver_accepts_a_lack_of_evidence_and_is_shown(lacks_a_tenant, cli, tmp_path):
    arguments = ["audit", *lacks_a_tenant.inputs.arguments]
    assert cli(*arguments).returncode == 3
    for name in ("w.html", "w.xlsx"):
        done = cli(*arguments, "--waive", "tenant_crossed=One tenant = acme", "-o", tmp_path / name)
        assert done.returncode == 0
        assert "waived for tenant_crossed (One tenant = acme)" in done.stdout.splitlines()[0]
        assert "Reason for the waiver: One tenant = acme" in text_of(tmp_path / name)
        assert "tenant_crossed=One tenant = acme" in text_of(tmp_path / name)


def test_a_case_file_holds_waivers(lacks_a_tenant, cli, tmp_path):
    (path := tmp_path / "case.toml").write_text(
        'ledger = "ledger"\nkeys = "keys.toml"\npolicy = "policy.toml"\n'
        '[waive]\ntenant_crossed = "One tenant."'
    )
    done = cli("audit", path, "--json")
    assert (done.returncode, json.loads(done.stdout)["waivers"]) == (
        0,
        {"tenant_crossed": "One tenant."},
    )


def test_a_waiver_hides_no_exception_no_other_gap_and_no_open_run(case_of):
    waive = {"tenant_crossed": "One tenant."}
    lacking = story(granted(), completed(tenant=ABSENT), run_id="s")
    for other, conclusion in (
        (story(granted(), completed(tenant="globex")), "exceptions"),
        (story(completed(type="tool.complete")), "incomplete"),
        (paid()[:-1], "incomplete"),
    ):
        assert case_of(lacking + other).audit(waive=waive).conclusion == conclusion


@pytest.mark.parametrize(
    ("waivers", "cause"),
    [
        (["tenant_crosed=x"], "did you mean 'tenant_crossed'"),
        (["tenant_crossed"], "needs a reason"),
        (["tenant_crossed= "], "needs a reason"),
        (["tenant_crossed=a", "tenant_crossed=b"], "two reasons"),
    ],
)
def test_a_wrong_waiver_is_refused(lacks_a_tenant, cli, waivers, cause):
    done = cli("audit", *lacks_a_tenant.inputs.arguments, *(f"--waive={w}" for w in waivers))
    assert (done.returncode, cause in done.stderr) == (2, True)


def waiting(at, **start):
    return chain("waits", [START | start, asked()], at)


@pytest.mark.parametrize(
    ("other", "scope", "sealed", "conclusion"),
    [
        (waiting(9), {}, False, "incomplete"),
        (waiting(9), {"runs": "r"}, False, "no exceptions"),
        (waiting(9, workflow="other"), {"workflow": "flow"}, False, "no exceptions"),
        (waiting(IN_Q4), Q3, False, "no exceptions"),
        (waiting(9), Q3, True, "incomplete"),
        # Its later events, which would be in the period, may have been cut. A seal rules that out.
        (waiting(-DAY), Q3, False, "incomplete"),
        (waiting(-DAY), Q3, True, "no exceptions"),
    ],
)
def test_an_open_run_spoils_only_an_audit_that_it_may_belong_to(
    forge, case_of, other, scope, sealed, conclusion
):
    case = case_of(events := paid() + other)
    if sealed:
        case = forge.load(policy=case.inputs.policy, seals=forge.seal(events, END_OF_Q3))
    assert case.audit(**scope).conclusion == conclusion


def by_the_thief(seconds):
    return chain(
        "stolen", [START | {"by": "thief"}, {"type": "run.completed", "by": "thief"}], seconds
    )


def continued_by_the_thief():
    ending = {"type": "run.completed", "by": "thief", "timestamp": at(IN_Q4)}
    return chain("s", [START, asked(), ending], 9)


@pytest.mark.parametrize(
    ("sealed", "later", "sealed_at", "scope", "status"),
    [
        ([], by_the_thief(IN_Q4), END_OF_Q3, ["--until", "2026-09-30"], 0),
        ([], by_the_thief(IN_Q4), END_OF_Q3, ["--run", "r"], 0),
        ([], by_the_thief(IN_Q4), END_OF_Q3, [], 1),
        ([], by_the_thief(IN_Q4), END_OF_Q3 - 60, ["--until", "2026-09-30"], 1),
        ([], by_the_thief(IN_Q4), 30 * DAY, ["--until", "2026-09-30"], 1),
        ([], by_the_thief(IN_Q4), None, ["--until", "2026-09-30"], 1),
        ([], by_the_thief(IN_Q4), None, ["--run", "r"], 1),
        ([], by_the_thief(50 * DAY), END_OF_Q3, ["--until", "2026-09-30"], 1),
        (
            continued_by_the_thief()[:2],
            continued_by_the_thief()[2:],
            END_OF_Q3,
            ["--until", "2026-09-30"],
            3,
        ),
    ],
)
def test_a_key_stolen_later_does_not_spoil_what_a_seal_closed(
    forge, case_of, cli, sealed, later, sealed_at, scope, status
):
    forge.keyring(thief=f"revoked_at = {at(IN_Q4 - DAY)}")
    # The thief's key was the runtime's while it was still good.
    honest = chain("r", [START | {"by": "thief"}, {"type": "run.completed", "by": "thief"}])
    events = (honest if sealed_at else paid()) + sealed
    seal = ["--seal", forge.seal(events, sealed_at)] if sealed_at else []
    case = case_of(events + later)
    assert cli("audit", *case.inputs.arguments, *seal, *scope).returncode == status


def test_a_sealed_run_that_was_changed_spoils_every_scope(forge, case_of, cli):
    seal = forge.seal(events := paid() + paid("s", 9), END_OF_Q3)
    for event in events[4:]:
        event["timestamp"] = at(IN_Q4)
    arguments = ["audit", *case_of(events).inputs.arguments, "--seal", seal]
    assert cli(*arguments, "--until", "2026-09-30").returncode == 1
    assert cli(*arguments, "--run", "r").returncode == 1


@pytest.mark.parametrize("dated", ["1999-01-01T00:00:00Z", at(IN_Q4), "2999-01-01T00:00:00Z"])
def test_a_payment_dated_outside_its_run_stays_in_the_runs_period(case_of, dated):
    events = story(started(timestamp=dated), completed(timestamp=dated))
    assert {"approval_missing", "time_out_of_order"} <= set(
        case_of(events).audit(**Q3).findings.code
    )


def test_a_run_dated_in_the_future_is_in_every_period(case_of):
    audit = case_of(paid() + story(completed(), run_id="s", at=900 * 365 * DAY)).audit(**Q3)
    assert list(audit.findings.code) == ["approval_missing"]
    assert note_of(audit, "time_out_of_order") == "For 1 run, an event is dated in the future."


def test_a_clock_set_back_makes_a_run_no_longer(case_of):
    events = story({"type": "note", "timestamp": at(-120)})
    audit = case_of(events, POLICY.replace("200000", "60")).audit()
    assert audit.conclusion == "no exceptions"


@pytest.mark.parametrize(
    ("dated", "is_sealed", "period"),
    [(2 * DAY, False, {"since": "2026-08-01"}), (70 * DAY, True, {"until": "2026-07-31"})],
    ids=["written after the seal, and dated before it", "sealed, and dated after the seal"],
)
def test_a_run_whose_dates_a_seal_contradicts_stays_in_scope(
    forge, case_of, dated, is_sealed, period
):
    july, guilty = paid(), story(completed(), run_id="guilty", at=dated)
    seal = forge.seal(july + guilty * is_sealed, 31 * DAY)
    policy = case_of(july + guilty + paid("august", 40 * DAY)).inputs.policy
    assert list(forge.load(policy=policy, seals=seal).audit(**period).findings.run_id) == ["guilty"]


def test_a_writer_slightly_behind_the_sealer_is_not_backdating(forge):
    seal = forge.seal(paid(), 1000)
    assert forge.load(paid() + paid("s", 880), seals=seal).verdict == "intact"
    assert forge.load(paid() + paid("s", 600), seals=seal).verdict == "unproven"


def test_each_period_sees_its_own_times_that_are_out_of_order(case_of):
    notes = [{"type": "note", "timestamp": at(t)} for t in (900, 9, 9 * DAY + 900, 9 * DAY)]
    events = chain("r", [START, *notes, {"type": "run.abandoned", "timestamp": at(10 * DAY)}])
    case = case_of(events, POLICY.replace("max_seconds = 200000", ""))
    assert exceptions(case.audit(since="2026-07-05")) == [("time_out_of_order", 4)]


@pytest.mark.parametrize(
    ("start", "early"),
    [({"policy_digest": "sha256:other"}, {"type": "note"}), ({}, {"type": "approval.denied"})],
)
def test_what_a_run_lacked_before_the_period_bears_on_its_actions_within_it(case_of, start, early):
    late = [step | {"timestamp": at(DAY)} for step in (completed(), {"type": "run.completed"})]
    case = case_of(chain("r", [START | start, granted(), early, *late]))
    assert case.audit(since="2026-07-02").conclusion == "incomplete"


def test_a_later_seal_does_not_let_a_backdated_run_escape(forge, case_of):
    july, august, guilty = paid(), paid("a", 40 * DAY), story(completed(), run_id="g", at=2 * DAY)
    seals = [
        forge.seal(july, 31 * DAY),
        forge.seal(july + august + guilty, 62 * DAY, name="2.seal"),
    ]
    policy = case_of(july + august + guilty + paid("s", 70 * DAY)).inputs.policy
    case = forge.load(policy=policy, seals=seals)
    assert list(case.audit(since="2026-08-01", until="2026-08-31").findings.run_id) == ["g"]
    assert case.audit(since="2026-09-01").conclusion == "no exceptions"


def test_evidence_that_cannot_be_placed_is_not_passed_over(case_of):
    plan = {"artifact_type": "plan", "artifact_digest": "d", "gate": "positive"}
    passed, sent = plan | {"type": "validation.passed"}, plan | {"type": "artifact.delivered"}
    failed = plan | {"type": "validation.failed", "artifact_digest": ABSENT}
    assert result_of(case_of(story(passed, failed, sent)).audit(), "gate_bypassed") == "not tested"
    assert result_of(case_of(story(failed, passed, sent)).audit(), "gate_bypassed") == "passed"
    assert result_of(case_of(story(START)).audit(), "unknown_workflow") == "not tested"
