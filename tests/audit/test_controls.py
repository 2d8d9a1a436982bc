"""What each built-in control reports as an exception."""

import json

import pytest

import oag_forensics as oag
from oag_forensics.policy import Policy
from tests.audit.conftest import (
    DAY,
    FAILED,
    asked,
    completed,
    exceptions,
    granted,
    result_of,
    shared_case,
    started,
    story,
    with_own_keys,
)
from tests.conftest import SAMPLES, VECTORS
from tests.forge import ABSENT, at
from tests.runtime.world import POLICY


def test_the_conformance_vector(cli, monkeypatch):
    expected = json.loads((VECTORS / "controls" / "expected.json").read_text())
    monkeypatch.chdir(VECTORS / "controls")
    done = cli("audit", *expected["arguments"], "--json")
    found, listed = (
        {(f["code"], f["run_id"]) for f in each["findings"]}
        for each in (json.loads(done.stdout), expected)
    )
    assert (found, done.returncode) == (listed, 1)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("quarter", {}),
        ("mine_shift", {"phantom_tool": 2}),
        (
            "incident",
            {
                "approval_mismatch": 1,
                "self_approval": 1,
                "idempotency_key_missing": 3,
                "duplicate_effect": 2,
            },
        ),
    ],
)
def test_the_exceptions_in_each_sample_ledger(name, codes):
    assert (
        dict(oag.load(SAMPLES / name / "case.toml").audit().findings.code.value_counts()) == codes
    )


ROTATE = {"tool": "rotate"}
STORIES = {
    "a completion leaves out what its start said": (
        [
            granted(),
            started(),
            completed(tool=ABSENT, input_digest=ABSENT, tenant=ABSENT, idempotency_key=ABSENT),
        ],
        [],
    ),
    "no action ids": ([step(action_id=ABSENT) for step in (granted, started, completed)], []),
    "an approval between start and completion": (
        [started(), granted(), completed()],
        [("approval_missing", 1)],
    ),
    "the action names no input": (
        [granted(), completed(input_digest=ABSENT)],
        [("approval_mismatch", 2)],
    ),
    "neither names an input": (
        [granted(input_digest=ABSENT), completed(input_digest=ABSENT)],
        [("approval_mismatch", 2)],
    ),
    "the request expires first": (
        [asked(expires_at=at(2)), granted(expires_at=at(99)), completed()],
        [("approval_expired", 3)],
    ),
    "a retry after expiry": (
        [granted(expires_at=at(2)), started(), completed(**FAILED), started(), completed()],
        [("approval_expired", 4)],
    ),
    "whoever asked may not approve": (
        [asked(actor="ana"), granted(), completed()],
        [("self_approval", 3)],
    ),
    "one of two approvers is not authorised": (
        [granted(**ROTATE), granted("kim", by="runtime", **ROTATE), completed(**ROTATE)],
        [
            ("approval_not_personal", 3),
            ("approver_not_authorized", 3),
            ("second_approver_missing", 3),
        ],
    ),
    "an approval after a rejection": (
        [asked(type="tool.rejected"), granted(), started(), completed()],
        [("rejected_action_ran", 3)],
    ),
    "an attempt dated before its late approval": (
        [asked(expires_at=at(100)), granted(timestamp=at(200)), completed()],
        [("approval_expired", 3)],
    ),
    "a fresh approval after one that expired": (
        [granted(expires_at=at(0)), granted(), completed()],
        [],
    ),
    "a needless approval that comes too late": (
        [
            asked(expires_at=at(100)),
            granted(),
            started(),
            granted(timestamp=at(120)),
            completed(timestamp=at(130)),
        ],
        [],
    ),
    "a late approval, and then one in time for a new request": (
        [asked(expires_at=at(1)), granted(), asked(expires_at=at(99)), granted(), completed()],
        [],
    ),
    "the last of many inputs was approved": (
        [*(granted(input_digest=name) for name in "abcd"), completed(input_digest="d")],
        [],
    ),
    "none of many inputs was the one that ran": (
        [*(granted(input_digest=name) for name in "abcd"), completed(input_digest="e")],
        [("approval_mismatch", 5)],
    ),
    "the first of many inputs ran after its approval expired": (
        [
            granted(expires_at=at(2)),
            *(granted(input_digest=name) for name in "bcd"),
            completed(),
        ],
        [("approval_expired", 5), ("approval_mismatch", 5)],
    ),
    "a second attempt that shows only as its result": (
        [
            granted(expires_at=at(2)),
            started(attempt=1),
            completed(attempt=2, idempotency_key=ABSENT),
        ],
        [("approval_expired", 3), ("idempotency_key_missing", 3)],
    ),
    "a retry that hides its input": (
        [granted(), started(), completed(**FAILED), started(input_digest=ABSENT), completed()],
        [("approval_mismatch", 4)],
    ),
    "attempts of mixed shapes": (
        [granted(), *[completed(**FAILED)] * 2, started(), started(), completed()],
        [("limit_exceeded", 5)],
    ),
    "empty digests": (
        [granted(input_digest=""), completed(input_digest="")],
        [("approval_mismatch", 2)],
    ),
    "an empty key": ([granted(), completed(idempotency_key="")], [("idempotency_key_missing", 2)]),
    "the attempt's own number": ([granted(), completed(attempt=4)], [("limit_exceeded", 2)]),
    "attempts that all claim to be the first": (
        [granted(), *[completed(attempt=1, **FAILED)] * 4],
        [("limit_exceeded", 5)],
    ),
    "a clean failure after an unknown one": (
        [granted(), completed(outcome_unknown=True, **FAILED), completed(**FAILED)],
        [("outcome_unknown", 2)],
    ),
    "a late answer to an earlier attempt is no further attempt": (
        [
            granted(),
            *(
                step
                for n in (1, 2)
                for step in (started(attempt=n), completed(attempt=n, **FAILED))
            ),
            started(attempt=3),
            completed(attempt=3),
            completed(attempt=1),
        ],
        [],
    ),
    "an unanswered attempt before a clean failure": (
        [granted(), started(), started(), completed(**FAILED)],
        [("outcome_unknown", 2)],
    ),
    "an unanswered attempt before a clean failure that has no start": (
        [granted(), started(attempt=1), completed(attempt=2, **FAILED)],
        [("outcome_unknown", 2)],
    ),
    "an unanswered attempt that claims the number of the next": (
        [granted(), started(attempt=1), started(attempt=1), completed(attempt=1, **FAILED)],
        [("outcome_unknown", 3)],
    ),
    "an unanswered attempt after the completion": (
        [granted(), started(), completed(), started()],
        [("outcome_unknown", 4)],
    ),
    "an unanswered attempt that a completion settles": (
        [granted(), started(), started(), completed()],
        [],
    ),
    "overlapping attempts that both fail cleanly": (
        [
            granted(),
            *(started(attempt=n) for n in (1, 2)),
            *(completed(attempt=n, **FAILED) for n in (1, 2)),
        ],
        [],
    ),
    "a rejection that comes while the attempt is under way": (
        [granted(), started(), granted(type="approval.rejected"), completed()],
        [],
    ),
    "a rejection by id of an action that runs without its id": (
        [granted(type="approval.rejected"), *(s(action_id=ABSENT) for s in (granted, completed))],
        [("rejected_action_ran", 3)],
    ),
    "a rejection with no id, of another input": (
        [
            granted(),
            granted(type="approval.rejected", action_id=ABSENT, input_digest="x"),
            completed(),
        ],
        [],
    ),
    "a rejection that names nothing, while the action waits": (
        [asked(), granted(), {"type": "approval.rejected"}, completed()],
        [("rejected_action_ran", 4)],
    ),
    "a clock set back by less than five minutes": (
        [granted(timestamp=at(290)), completed()],
        [],
    ),
    "an approval dated after its payment": (
        [granted(timestamp=at(310)), completed()],
        [("time_out_of_order", 2)],
    ),
    "a clock that slips back in small steps": (
        [{"type": "note", "timestamp": at(seconds)} for seconds in (600, 400, 200)],
        [("time_out_of_order", 3)],
    ),
    "leaving a state whose gate failed last": (
        [
            {
                "type": "state.changed",
                "transition": "draft",
                "to_state": "drafted",
                "inputs": {"plan": "x"},
            },
            {"type": "validation.passed", "gate": "positive"},
            {"type": "validation.failed", "gate": "positive"},
            {"type": "state.changed", "transition": "finish", "to_state": "done"},
        ],
        [("invalid_transition", 4)],
    ),
    "a transition that leads elsewhere": (
        [{"type": "state.changed", "transition": "draft", "to_state": "done"}],
        [("invalid_transition", 1)],
    ),
    "a delivery with no digest": (
        [
            {"type": "validation.passed", "gate": "positive"},
            {"type": "artifact.delivered", "artifact_type": "plan"},
        ],
        [("gate_bypassed", 2)],
    ),
}


@pytest.fixture(scope="module")
def audit_of_stories(tmp_path_factory):
    """One ledger with a run for each story, because every audit has a large fixed cost."""
    events = [
        event
        for name, (steps, _) in STORIES.items()
        for event in story(*with_own_keys(steps, name), run_id=name)
    ]
    audit = shared_case(tmp_path_factory, events).audit()
    assert (audit.audited_runs, audit.verdict_in_scope) == (len(STORIES), "intact")
    return audit


@pytest.mark.parametrize("name", STORIES)
def test_each_story_gives_exactly_its_exceptions(audit_of_stories, name):
    _, expected = STORIES[name]
    found = [each for each in audit_of_stories.list_exceptions() if each.run_id == name]
    assert sorted((each.code, each.sequence) for each in found) == expected
    if not expected:
        assert name not in {each.run_id for each in audit_of_stories.list_untested()}


@pytest.mark.parametrize(
    ("grant", "reason"),
    [
        (f"not_after = {at(-DAY)}", "their role ended at 2026-06-30 00:00:00 UTC"),
        (f"not_before = {at(DAY)}", "their role did not begin until 2026-07-02 00:00:00 UTC"),
    ],
)
def test_the_message_says_when_a_role_ended_or_began(case_of, grant, reason):
    policy = POLICY.replace(", roles =", f", {grant}, roles =")
    events = story(
        granted(),
        granted("kim", by="runtime", action_id="b"),
        completed(),
        completed(action_id="b"),
    )
    assert set(case_of(events, policy).audit().findings.happened) >= {
        f"ana approved at 2026-07-01 00:00:01 UTC, but {reason}",
        "kim approved at 2026-07-01 00:00:02 UTC, but the policy gives them no such role",
        f"gus ran it at 2026-07-01 00:00:03 UTC, but {reason}",
    }


def test_a_start_dated_in_the_future_does_not_extend_the_time_limit(case_of):
    events = story({"type": "note", "timestamp": at(300_000)}, timestamp=at(400_000))
    assert [code for code, _ in exceptions(case_of(events).audit())] == [
        "limit_exceeded",
        "time_out_of_order",
    ]


def test_a_run_is_tested_against_the_policy_that_it_names(forge):
    lax = POLICY.replace(
        '"peer_review", callers = ["clerk"], approvers = ["reviewer"]', '"automatic"'
    )
    paths = [forge.folder / "lax.toml", forge.folder / "strict.toml"]
    for path, text in zip(paths, (lax, POLICY), strict=True):
        path.write_text(text)
    events = story(completed(), policy_digest=Policy.load(paths[0]).digest)
    events += story(completed(), run_id="s", policy_digest="sha256:other")
    audit = forge.load(events, policy=paths).audit()
    assert list(audit.findings.run_id) == ["s"]
    assert "1 run named a policy that was not supplied" in repr(audit)


@pytest.mark.parametrize("claims_at", [0, 1])
def test_a_run_cannot_excuse_itself_by_claiming_to_be_imported(case_of, claims_at):
    claim = {"type": "run.started", "imported_from": {"format": "otel"}}
    steps = [claim] * claims_at + [asked(), started(), completed()]
    events = story(*steps, **({} if claims_at else claim))
    assert "approval_missing" in dict(exceptions(case_of(events).audit()))


@pytest.mark.parametrize("operations", [(ABSENT, "op"), ("op", ABSENT)])
def test_a_key_used_twice_passes_only_if_both_runs_name_the_operation(case_of, operations):
    first, second = (completed(operation_id=name) for name in operations)
    events = story(granted(), first) + story(granted(), second, run_id="s", at=100)
    assert result_of(case_of(events).audit(), "duplicate_effect") == "partly tested"


def test_an_action_id_used_for_many_inputs_is_not_paired_with_every_approval(case_of):
    steps = [step(input_digest=str(n)) for n in range(100) for step in (granted, completed)]
    case = case_of(story(*steps))
    assert result_of(case.audit(), "approval_mismatch") == "passed"
    assert len(case.sql("from approval_checks")) <= 3 * 100


def test_each_delivery_of_one_digest_rests_on_the_latest_verdicts_before_it(case_of):
    plan = {"artifact_type": "plan", "artifact_digest": "d"}
    passed, failed = (
        plan | {"type": f"validation.{verdict}", "gate": "positive"}
        for verdict in ("passed", "failed")
    )
    sent, nameless = plan | {"type": "artifact.delivered"}, failed | {"gate": ABSENT}
    steps = [sent, passed, sent, failed, sent, passed, sent, nameless, sent]
    found = case_of(story(*steps)).audit().findings
    assert [list(events) for events in found.evidence] == [[1], [4, 5], [6, 8, 9]]


def test_an_expired_approval_shows_behind_many_for_other_inputs(case_of):
    others = [granted(input_digest=f"sha256:{n}") for n in (2, 3)]
    expired = granted(input_digest="sha256:4", expires_at=at(3.5))
    audit = case_of(story(*others, expired, completed())).audit()
    assert exceptions(audit) == [("approval_expired", 4), ("approval_mismatch", 4)]
