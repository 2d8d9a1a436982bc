import json
import random
import shutil
from contextlib import suppress
from datetime import timedelta

import pytest

import oag_forensics as oag
from oag_forensics.policy import Policy
from oag_forensics.runtime import Agent, RunError, ToolCall, ToolError
from tests.audit.conftest import asked, completed, exceptions, granted, result_of, started, story
from tests.conftest import SAMPLES, VECTORS
from tests.forge import ABSENT, at
from tests.runtime.world import POLICY, Order, World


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
def test_the_samples(name, codes):
    assert (
        dict(oag.load(SAMPLES / name / "case.toml").audit().findings.code.value_counts()) == codes
    )


ROTATE = {"tool": "rotate"}
FAILED = {"type": "tool.failed", "operation_id": ABSENT}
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
    "one of two is no approver": (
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


@pytest.mark.parametrize("name", STORIES)
def test_each_story_gives_exactly_its_exceptions(case_of, name):
    steps, expected = STORIES[name]
    audit = case_of(story(*steps)).audit()
    assert exceptions(audit) == expected
    assert audit.conclusion == ("exceptions" if expected else "no exceptions")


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


def test_a_start_dated_in_the_future_buys_no_time(case_of):
    events = story({"type": "note", "timestamp": at(300_000)}, timestamp=at(400_000))
    assert [code for code, _ in exceptions(case_of(events).audit())] == [
        "limit_exceeded",
        "time_out_of_order",
    ]


def test_one_untestable_item_makes_a_control_partly_tested(case_of):
    events = story(granted(), completed()) + story(granted(), completed(tenant=ABSENT), run_id="s")
    assert result_of(case_of(events).audit(), "tenant_crossed") == "partly tested"


def test_without_a_policy_the_other_controls_still_run(case_of):
    audit = case_of(story(granted("gus"), completed(tenant="globex")), policy=None).audit()
    assert exceptions(audit) == [("self_approval", 2), ("tenant_crossed", 2)]
    assert "needs a policy" in audit.controls.set_index("code").note["approval_missing"]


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


def random_workflow(seed):
    def workflow(run, _):
        rng = random.Random(seed)
        agent = Agent("a", "Act.", Order, ["lookup", "notify", "pay"])
        steps = [
            *[
                lambda order: run.call(
                    rng.choice(["lookup", "notify", "pay", "close", "rotate", "x"]), order
                )
            ]
            * 4,
            lambda order: run.ask(agent, order),
            lambda order: run.validate("plan", order),
            lambda order: run.deliver(rng.choice(["plan", "memo"]), order),
            lambda order: run.advance(
                rng.choice(["draft", "finish"]), plan=rng.choice([order, None])
            ),
        ]
        for _ in range(rng.randrange(10)):
            with suppress(RunError):
                rng.choice(steps)(Order(amount=rng.randrange(3)))

    return workflow


def test_whatever_the_runtime_permits_raises_no_exception(forge):
    world, rng = World(forge), random.Random(4)

    def unreliable(_):
        world.sleep(rng.choice([0, 0, 1, 70_000]))
        if error := rng.choice([None, None, None, OSError(), ToolError("busy", retry=True)]):
            raise error

    def erratic(_):
        return rng.choice(
            [
                Order(amount=1),
                OSError(),
                "?",
                ToolCall(rng.choice(["pay", "notify", "close"]), {"amount": 1}),
            ]
        )

    world.behaviour = dict.fromkeys(["lookup", "notify", "pay", "close", "rotate"], unreliable)
    world.script(erratic, erratic)
    policies = []
    for number in range(150):
        who = rng.choice(["gus", "ana", "lee"])
        last_day = world.now + rng.random() * timedelta(days=2)
        ends = f'actor = "{who}", not_after = {last_day.isoformat()},'
        world.policy.write_text(POLICY.replace(f'actor = "{who}",', ends))
        policies.append(shutil.copy(world.policy, forge.folder / f"{number}.toml"))
        world.tool_options, workflow = {"idempotent": rng.random() < 0.5}, random_workflow(number)
        options = {"actor": rng.choice(["gus", "gus", "ana"]), "read_only": rng.random() < 0.1}
        outcome = world.runtime.start(workflow, {}, name="flow", tenant="acme", **options)
        while outcome.status == "waiting":
            world.sleep(rng.choice([1, 1, 40_000]))
            with (
                world.approver(rng.choice(["gus", "ana", "lee"])) as person,
                suppress(oag.WriteError),
            ):
                for request in person.pending(outcome.run_id):
                    person.reject(request, "no") if rng.random() < 0.1 else person.approve(request)
            outcome = world.runtime.resume(workflow, outcome.run_id)
    audit = forge.load(policy=policies).audit()
    assert (audit.excluded_runs, set(audit.findings.code) - {"outcome_unknown"}) == (0, set())
    assert set(audit.controls.query("tested == 0").code) == {
        "mutation_in_replay",
        "unknown_event_type",
    }
    assert list(audit.untested.lacks.unique()) in ([], ["an event is dated in the future"])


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


def test_an_action_id_used_for_many_inputs_does_not_meet_every_approval(case_of):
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
