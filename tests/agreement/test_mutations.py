"""Honest runs are mutated at random, and the Python rules and the SQL must agree on each."""

import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta

import oag_forensics as oag
from oag_forensics.policy import Policy
from tests.agreement.conftest import signed_again
from tests.agreement.python_rules import broken_rules
from tests.forge import at
from tests.runtime.world import Order

SEED, MUTANTS = 12, 1500
RULE_OF_CODE = {
    "approval_missing": "approval",
    "approval_mismatch": "approval",
    "approval_expired": "approval",
    "self_approval": "approval",
    "approver_not_authorized": "approval",
    "approval_not_personal": "approval",
    "second_approver_missing": "approval",
    "rejected_action_ran": "rejection",
    "tool_not_allowed": "permission",
    "actor_not_permitted": "permission",
    "invalid_transition": "transition",
    "limit_exceeded": "limit",
    "gate_bypassed": "gate",
    "time_out_of_order": "time",
}
PEOPLE = ["gus", "Gus", "ana", "ANA", "lee", "kim", "eve"]
ORDER = Order(amount=1)


def drafts_and_finishes(run):
    run.call("pay", ORDER)
    run.advance("draft", plan=ORDER)
    run.call("lookup", ORDER)
    run.validate("plan", Order(amount=0))
    run.deliver("plan", ORDER)
    run.advance("finish")


def is_rejected_once(run):
    try:
        run.call("close", Order(amount=7))
    except oag.runtime.ApprovalDeniedError:
        run.call("close", ORDER)


WORKFLOWS = [
    (drafts_and_finishes, ["lee"]),
    (lambda run: run.call("rotate", ORDER), ["ana", "lee"]),
    (lambda run: [run.call(tool, ORDER) for tool in ("notify", "close")], ["ana"]),
    (is_rejected_once, ["not ana", "ana"]),
]


def honest_runs(world):
    for number, (workflow, deciders) in enumerate(WORKFLOWS):
        outcome = world.start(workflow, run_id=str(number))
        for who in deciders:
            world.sleep(100)
            with world.approver(who.removeprefix("not ")) as person:
                [request] = person.pending(outcome.run_id)
                person.reject(request, "no") if who.startswith("not") else person.approve(request)
            world.sleep(100)
            outcome = world.resume(run_id=outcome.run_id)
        assert outcome.status == "completed"
        yield world.writer.history(outcome.run_id)


def drop(events, place, rng):
    del events[place]


def repeat(events, place, rng):
    events.insert(rng.randrange(place, len(events)), events[place])


def reorder(events, place, rng):
    """The times stay where they were, or every such run would only be out of order."""
    times = [event["timestamp"] for event in events]
    moved = events.pop(place)
    events.insert(rng.randrange(1, len(events)), moved)
    events[:] = [event | {"timestamp": time} for event, time in zip(events, times, strict=True)]


def redate(events, place, rng):
    """Shift the time of one event, or of that event and all after it."""
    shift = timedelta(seconds=rng.choice([-4000, -290, -90, 90, 290, 50_000, 90_000, 250_000]))
    for index in range(place, rng.choice([place + 1, len(events)])):
        moment = datetime.fromisoformat(events[index]["timestamp"]) + shift
        events[index] = events[index] | {"timestamp": moment.isoformat()}


def reattribute(events, place, rng):
    """Attribute one decision, or else the whole run, to another person."""
    who = rng.choice(PEOPLE)
    decisions = [n for n, event in enumerate(events) if event["key_id"] != "runtime"]
    if decisions and rng.random() < 0.6:
        key = who.lower() if who != "eve" and rng.random() < 0.8 else "runtime"
        place = rng.choice(decisions)
        events[place] = events[place] | {"actor": who, "key_id": key}
    else:
        requester = events[0]["actor"]
        events[:] = [
            event | {"actor": who}
            if event["actor"] == requester and event["key_id"] == "runtime"
            else event
            for event in events
        ]


def turn_into_a_rejection(events, place, rng):
    if about := [event for event in events[: place + 1] if event["type"] == "approval.requested"]:
        left_out = rng.sample(["action_id", "tool", "input_digest"], rng.randrange(4))
        fields = {n: v for n, v in rng.choice(about).items() if n not in (*left_out, "step")}
        own = {"actor": "ana", "key_id": "ana", "timestamp": events[place]["timestamp"]}
        events.insert(place + 1, fields | own | {"type": "approval.rejected"})


def mutated(events, rng):
    events = list(events)
    for _ in range(rng.choice([1, 1, 2, 3])):
        mutate = rng.choice([drop, repeat, reorder, redate, reattribute, turn_into_a_rejection])
        mutate(events, rng.randrange(1, len(events) - 1), rng)
    return events


def test_the_python_rules_and_the_sql_agree_on_mutated_runs(world, forge):
    forge.keyring(kim='role = "approver"\nactor = "kim"')
    world.change_policy(
        "grants = [",
        f'grants = [{{ actor = "kim", roles = ["reviewer"], not_after = {at(-(10**6))} }},',
    )
    world.change_policy('owners = ["ana"]', 'owners = ["ana", "Kim"]')
    world.change_policy('actor = "gus",', f'actor = "gus", not_after = {at(40_000)},')
    world.change_policy("done = { final = true", 'done = { done_when = ["positive"], final = true')
    world.change_policy("max_attempts = 3\n", "")  # a repeated event has no number of its own
    honest, rng = list(honest_runs(world)), random.Random(SEED)
    runs = {f"honest {n}": events for n, events in enumerate(honest)}
    runs |= {f"mutant {n}": mutated(rng.choice(honest), rng) for n in range(MUTANTS)}
    runs = {run_id: signed_again(run_id, events) for run_id, events in runs.items()}

    ledger = forge.write([event for events in runs.values() for event in events], "mutants.jsonl")
    audit = oag.load(ledger, keys=forge.keys, policy=world.policy, fresh=True).audit()
    assert audit.audited_runs == len(runs)
    by_sql, untested = defaultdict(set), defaultdict(set)
    for kinds, rows in ((by_sql, audit.findings), (untested, audit.untested)):
        for row in rows[rows.code.isin(RULE_OF_CODE)].itertuples():
            kinds[row.run_id].add(RULE_OF_CODE[row.code])

    policy, keyring = Policy.load(world.policy), oag.Keyring.load(forge.keys)
    seen, disagreements = Counter(), []
    for run_id, events in runs.items():
        by_python, found = broken_rules(events, policy, keyring), by_sql[run_id]
        seen.update(by_python or ["none"])
        assert not (run_id.startswith("honest") and by_python)
        # The runtime treats a misdated approval as invalid. The audit reports its time instead.
        ignored = {"approval"} if "time" in by_python else set()
        # The runtime obeys a rejection that names no action. The audit calls that untestable.
        ignored |= untested[run_id] & by_python & {"rejection"}
        if by_python - ignored != found - ignored:
            story = [(e["type"], e["actor"], e.get("action_id"), e["timestamp"]) for e in events]
            disagreements.append((run_id, by_python, found, story))
    assert disagreements == []
    assert min(seen[kind] for kind in (*RULE_OF_CODE.values(), "none")) >= 10
