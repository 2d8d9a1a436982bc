"""An item that lacks evidence neither passes nor fails, and makes the audit incomplete."""

import pytest

import oag_forensics as oag
from oag_forensics.audit.controls import FAMILIES, built_in_controls
from oag_forensics.store.sources import RECORDED_BY
from tests.audit.conftest import (
    FAILED,
    START,
    asked,
    completed,
    exceptions,
    granted,
    note_of,
    paid,
    result_of,
    story,
)
from tests.conftest import outside
from tests.forge import ABSENT, at
from tests.runtime.world import POLICY

IMPORTED = {"imported_from": {"format": "otel"}}


@pytest.mark.parametrize(
    ("code", "steps", "start"),
    [
        ("approval_expired", [granted(expires_at=at(9)), completed(timestamp=ABSENT)], {}),
        ("actor_not_permitted", [granted(), completed(timestamp=ABSENT)], {}),
        ("tenant_crossed", [granted(), completed()], {"tenant": ABSENT}),
        ("tenant_crossed", [granted(), completed(tenant="")], {}),
        ("tool_not_allowed", [granted(), completed()], {"workflow": ABSENT}),
        ("tool_not_allowed", [granted(), completed()], {"tools": ABSENT}),
        ("approval_missing", [completed(fixture=True)], {"replay_of": "absent"}),
        ("approval_missing", [completed(fixture=True)], {"replay_of": "r"}),
        ("mutation_in_replay", [completed(fixture=True)], {"replay_of": "absent"}),
        ("time_out_of_order", [{"type": "note", "timestamp": ABSENT}], {}),
        (
            "rejected_action_ran",
            [asked(), granted(), completed(**FAILED), {"type": "approval.rejected"}, completed()],
            {},
        ),
        ("unknown_workflow", [], {"workflow": ABSENT}),
        ("policy_not_supplied", [], {"policy_digest": "sha256:other"}),
        (
            "rejected_action_ran",
            [{"type": "tool.rejected", "tool": "pay"}, granted(), completed()],
            {},
        ),
    ],
)
def test_what_cannot_be_tested_is_neither_passed_nor_an_exception(case_of, code, steps, start):
    policy = POLICY.replace('actor = "gus",', f'actor = "gus", not_after = {at(999)},')
    audit = case_of(story(*steps, **start), policy).audit()
    assert (exceptions(audit), result_of(audit, code)) == ([], "not tested")


def test_a_field_that_cannot_be_read_does_not_pass_its_control(case_of):
    audit = case_of(
        story(granted(expires_at="June"), completed(outcome_unknown="true", **FAILED))
    ).audit()
    assert {result_of(audit, code) for code in ("approval_expired", "outcome_unknown")} == {
        "not tested"
    }


def test_runs_that_replay_each_other_excuse_nothing(case_of):
    events = [
        e
        for own, other in ("ab", "ba")
        for e in story(completed(fixture=True), run_id=own, replay_of=other)
    ]
    assert result_of(case_of(events).audit(), "mutation_in_replay") == "not tested"


def test_one_untestable_item_makes_a_control_partly_tested(case_of):
    events = story(granted(), completed()) + story(granted(), completed(tenant=ABSENT), run_id="s")
    assert result_of(case_of(events).audit(), "tenant_crossed") == "partly tested"


def test_without_a_policy_the_other_controls_still_run(case_of):
    audit = case_of(story(granted("gus"), completed(tenant="globex")), policy=None).audit()
    assert exceptions(audit) == [("self_approval", 2), ("tenant_crossed", 2)]
    assert "needs a policy" in audit.controls.set_index("code").note["approval_missing"]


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


def runs_with_untested_items(audit):
    assert exceptions(audit) == []
    return set(audit.untested.run_id)


def test_an_unknown_type_that_may_record_an_action_is_untestable(case_of):
    suspect = [
        completed(type="tool.complete"),
        completed(type="payment"),
        {"type": "call", "tool": {"name": "pay"}},
        {"type": "Approval.Reject", "action_id": "a"},
        {"type": "artifact_delivered"},
        {"type": "aproval.rejected", "action_id": "a"},
        {"type": "approvals.denied", "action_id": "a"},
        {"type": "artefact.delivered", "artifact_digest": "d"},
        {"type": "model.complete"},
    ]
    harmless = [{"type": "value.recorded"}, {"type": "memory.read", "text": "a tool"}]
    case = case_of([e for step in suspect + harmless for e in story(step, run_id=step["type"])])
    audit = case.audit()
    assert runs_with_untested_items(audit) == {step["type"] for step in suspect}
    assert audit.conclusion == "incomplete"
    assert case.audit(runs=[step["type"] for step in harmless]).conclusion == "no exceptions"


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


def test_a_fixture_is_excused_only_if_it_matches_the_original_run(case_of):
    matching = {"no operation": {"operation_id": ABSENT}, "same operation": {"operation_id": "r"}}
    differing = {
        "other operation": {"operation_id": "new"},
        "other input": {"operation_id": ABSENT, "input_digest": "other"},
        "other tool": {"operation_id": ABSENT, "tool": "close"},
    }
    events = paid()
    for name, fixture in (matching | differing).items():
        events += story(completed(fixture=True, **fixture), run_id=name, replay_of="r")
    case = case_of(events)
    assert runs_with_untested_items(case.audit()) == set(differing)
    assert case.audit(runs=["r", *matching]).conclusion == "no exceptions"


@pytest.mark.parametrize("name", ["terminal_chain", "retried_chain"])
def test_real_receipts_are_incomplete_and_not_accused(name):
    folder = outside("agent-receipts")
    audit = oag.load(folder / f"{name}.jsonl", keys=folder / f"{name}.pem").audit()
    assert (audit.conclusion, result_of(audit, "rejected_action_ran")) == (
        "incomplete",
        "not tested",
    )


def test_an_event_that_does_not_say_what_it_is_about_is_not_ignored(case_of):
    plan = {"artifact_type": "plan", "artifact_digest": "d", "gate": "positive"}
    passed, sent = plan | {"type": "validation.passed"}, plan | {"type": "artifact.delivered"}
    failed = plan | {"type": "validation.failed", "artifact_digest": ABSENT}
    assert result_of(case_of(story(passed, failed, sent)).audit(), "gate_bypassed") == "not tested"
    assert result_of(case_of(story(failed, passed, sent)).audit(), "gate_bypassed") == "passed"
    assert result_of(case_of(story(START)).audit(), "unknown_workflow") == "not tested"
