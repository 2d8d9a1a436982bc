"""Which runs, events and integrity findings an audit of a period, workflow or run covers."""

import pytest

from tests.audit.conftest import (
    DAY,
    START,
    asked,
    completed,
    exceptions,
    granted,
    note_of,
    paid,
    started,
    story,
)
from tests.forge import ABSENT, at, chain
from tests.runtime.world import POLICY

Q3 = {"since": "2026-07-01", "until": "2026-09-30"}
END_OF_Q3, IN_Q4 = 92 * DAY, 120 * DAY


def test_a_period_keeps_an_approval_from_before_it(case_of):
    ending = {"type": "run.completed", "timestamp": at(DAY)}
    approved = chain("r", [START, granted(), completed(timestamp=at(DAY)), ending])
    before, after = (
        story(completed(idempotency_key=n), run_id=n, at=t) for n, t in (("b", 9), ("a", 2 * DAY))
    )
    undated = story(completed(timestamp=ABSENT, idempotency_key="u"), run_id="u")
    audit = case_of(approved + before + after + undated).audit(
        since="2026-07-02", until="2026-07-02"
    )
    assert (audit.audited_runs, list(audit.findings.run_id)) == (2, ["u"])
    assert list(audit.sample.run_id) == ["r", "u"]


def test_a_period_drops_nothing_that_may_belong_to_it(case_of, tmp_path):
    (tmp_path / "own.sql").write_text(
        "select 'elsewhere' as run_id, 7 as sequence, false as passed"
    )
    case = case_of(story(completed(timestamp="1999-01-01T00:00:00Z")))
    found = case.audit(since="2026-07-01", controls=tmp_path / "own.sql").findings
    assert {"approval_missing", "own"} <= set(found.code)


def test_an_unknown_outcome_does_not_fall_between_two_periods(case_of):
    ending = {"type": "run.abandoned", "timestamp": at(DAY + 5)}
    events = chain("r", [START, granted(), started(), ending])
    assert exceptions(case_of(events[:-1]).audit(until="2026-07-01")) == []
    case = case_of(events)
    for period in ({"until": "2026-07-01"}, {"since": "2026-07-02"}):
        assert exceptions(case.audit(**period)) == [("outcome_unknown", 2)]
    assert exceptions(case.audit(since="2026-07-03")) == []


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
