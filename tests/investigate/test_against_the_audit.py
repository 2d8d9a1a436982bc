"""The comparison with approvals, and the context, must agree with the audit."""

from tests.audit.conftest import (
    FAILED,
    case_of,  # noqa: F401
    completed,
    granted,
    started,
    story,
    with_own_keys,
)
from tests.audit.test_controls import STORIES
from tests.forge import at

NOT_AS_APPROVED = {
    "paid twice": [granted(), completed(), completed(operation_id="2")],
    "unapproved": [completed()],
    "unapproved, beside an approved one": [
        granted(),
        completed(),
        completed(action_id="b", idempotency_key="b"),
    ],
    "rejected": [granted(), granted(type="approval.rejected"), completed()],
    "before its approval": [started(), granted(), completed()],
    "dated before its approval": [granted(timestamp=at(9000)), completed()],
    "for another tenant": [granted(), completed(tenant="globex")],
    "approved by the requester": [granted("gus"), completed()],
    "a tool that the policy lacks": [granted(), completed(), completed(action_id="b", tool="wire")],
}


def conclusion(case):
    return case.run("r").compare_approvals().conclusion


def test_an_action_that_the_audit_objects_to_has_diverged(case_of):  # noqa: F811
    events = [
        event
        for name, steps in NOT_AS_APPROVED.items()
        for event in story(*with_own_keys(steps, name), run_id=name)
    ]
    case = case_of(events)
    found = {name: case.run(name).compare_approvals().conclusion for name in NOT_AS_APPROVED}
    assert found == dict.fromkeys(NOT_AS_APPROVED, "diverged")


def test_an_action_is_the_same_as_approved_only_with_full_evidence(case_of, forge):  # noqa: F811
    events = story(granted(), completed(), completed(action_id="b", tool="lookup"))
    assert conclusion(case_of(events)) == "same"
    assert conclusion(case_of(story(granted(), started(), started())[:-1])) == "unproven"
    case_of(events)
    assert conclusion(forge.load()) == "unproven"
    assert conclusion(forge.load(keys=None, policy=forge.folder / "policy.toml")) == "unproven"
    assert (
        conclusion(case_of(story(granted(), completed(), {"type": "x", "tool": "pay"})))
        == "unproven"
    )


def test_the_context_counts_attempts_as_the_audit_does(case_of):  # noqa: F811
    case = case_of([e for name, (steps, _) in STORIES.items() for e in story(*steps, run_id=name)])
    case.audit()
    counted = case.sql(
        "select run_id, max(attempt_reached) as attempts from executions group by all"
    )
    for run_id, attempts in counted.itertuples(index=False):
        assert max(action.attempts for action in case.run(run_id).context().actions) == attempts
    assert case.run("attempts that all claim to be the first").context().actions[0].attempts == 4


def test_the_context_does_not_take_a_clean_failure_for_an_earlier_answer(case_of):  # noqa: F811
    case = case_of(story(granted(), started(), started(), completed(**FAILED)))
    assert case.run("r").context().actions[0].status == "unknown"


def test_a_run_that_a_control_could_not_test_does_not_look_clean(case_of):  # noqa: F811
    case = case_of(
        story(granted(), completed(), run_id="clean")
        + story(completed(fixture=True, idempotency_key="2"), run_id="odd", replay_of="gone")
        + story(run_id="other", policy_digest="sha256:" + "0" * 64)
    )
    assert "lack the evidence" not in repr(case.run("clean"))
    for shown in (repr(case.run("odd")), case.run("odd").heading_html()):
        assert "lack the evidence to test it: " in shown
        assert "approval_missing" in shown
    assert "Its own policy was not given" in repr(case.run("other"))
    assert {run.run_id: run.exceptions for run in case.list_runs(audit=True)} == {
        "clean": None,
        "odd": "not fully tested",
        "other": "not fully tested",
    }
