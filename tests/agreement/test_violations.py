"""One table of violations: the runtime must refuse each, and the audit must report each.

The real runtime runs the workflow. Its ledger is then continued as if it had not refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

import oag_forensics as oag
from oag_forensics.audit.controls import FAMILIES, built_in_controls
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.recording.values import to_bytes
from oag_forensics.runtime import ToolError
from tests.agreement.conftest import signed_again
from tests.audit.conftest import with_own_keys
from tests.forge import Forge, at, private
from tests.runtime.world import Order, World

ORDER, BAD_ORDER = Order(amount=1), Order(amount=0)
DIGEST = digest_of(to_bytes(ORDER))
REVIEWER = '{ actor = "ana", roles = ["reviewer"] }'
HAS_LEFT = (REVIEWER, REVIEWER.replace(" }", f", not_after = {at(-9)} }}"))


@dataclass
class Violation:
    """The runtime must not write the `forbidden` events. `waiting` runs while it is paused."""

    code: str
    workflow: Callable
    forbidden: list
    waiting: Callable = lambda world: None
    policy: tuple = ()
    start: dict = field(default_factory=dict)
    behaviour: dict = field(default_factory=dict)
    also: tuple = ()  # the other exceptions that it causes


def calls(*tools):
    return lambda run: [run.call(tool, ORDER) for tool in tools]


def ran(tool, action_id="1", **more):
    attempt = {"action_id": action_id, "tool": tool, "input_digest": DIGEST, "tenant": "acme"}
    attempt |= {"attempt": 1, "idempotency_key": f"r/{action_id}"} | more
    return [
        {"type": "tool.started", **attempt},
        {"type": "tool.completed", "operation_id": "forced", **attempt},
    ]


def decides(who, type="approval.granted", key=None, **fields):
    """Write a decision directly, since `Approver` refuses to sign most of these."""

    def decide(world):
        [asked] = world.events("approval.requested")
        about = {name: asked[name] for name in ("action_id", "tool", "input_digest")}
        signer = oag.SigningKey(private(key or who.lower()))
        world.writer.append("r", type, actor=who, key=signer, **about | fields)

    return decide


def in_turn(*steps):
    return lambda world: [step(world) for step in steps]


def waits(seconds):
    return lambda world: world.sleep(seconds)


def rejects(**fields):
    return in_turn(decides("ana"), decides("ana", "approval.rejected", **fields))


def moved(transition, to_state, **more):
    return [{"type": "state.changed", "transition": transition, "to_state": to_state, **more}]


def delivered(artifact_type, order):
    about = {"artifact_type": artifact_type, "artifact_digest": digest_of(to_bytes(order))}
    return [{"type": "artifact.delivered", **about}]


def drafts(run):
    run.advance("draft", plan=ORDER)


def raises(error):
    def behave(_):
        raise error

    return behave


def paying(code, waiting, **more):
    return Violation(code, calls("pay"), ran("pay"), waiting, **more)


COMPLETED = [{"type": "run.completed"}]
DONE_WHEN_FINAL = (
    "final = true, transitions",
    'final = true, done_when = ["positive"], transitions',
)
VIOLATIONS = {
    "no approval": paying("approval_missing", lambda world: None),
    "an approval of another input": paying("approval_mismatch", decides("ana", input_digest="x")),
    "an approval of another tool": paying("approval_mismatch", decides("ana", tool="close")),
    "an approval that expired": paying(
        "approval_expired", in_turn(decides("ana", expires_at=at(5)), waits(6))
    ),
    "a request that expired": paying("approval_expired", in_turn(decides("ana"), waits(90_000))),
    "self-approval": paying("self_approval", decides("gus")),
    "self-approval in another case": paying("self_approval", decides("GUS")),
    "an approver whose role has ended": paying(
        "approver_not_authorized", decides("ana"), policy=HAS_LEFT
    ),
    "an approver who is no owner": Violation(
        "approver_not_authorized", calls("close"), ran("close"), decides("lee")
    ),
    "an owner whose grants have all ended": Violation(
        "approver_not_authorized", calls("close"), ran("close"), decides("ana"), HAS_LEFT
    ),
    "an approval under the runtime's key": paying(
        "approval_not_personal", decides("ana", key="runtime")
    ),
    "one person as two approvers": Violation(
        "second_approver_missing",
        calls("rotate"),
        ran("rotate"),
        in_turn(decides("ana"), decides("Ana")),
    ),
    "a rejection": paying("rejected_action_ran", rejects()),
    "a rejection with no action id": paying("rejected_action_ran", rejects(action_id=None)),
    "a rejection with empty fields": paying(
        "rejected_action_ran", rejects(action_id="", input_digest="")
    ),
    "a rejection that names only the tool": paying(
        "rejected_action_ran", rejects(action_id=None, input_digest=None)
    ),
    "a rejection that names nothing": paying(
        "rejected_action_ran", rejects(action_id=None, input_digest=None, tool=None)
    ),
    "an approval dated after the attempt": paying(
        "time_out_of_order", decides("ana", timestamp=at(301))
    ),
    "an approval dated before its request": paying(
        "time_out_of_order", decides("ana", timestamp=at(-301))
    ),
    "a tool that the policy lacks": Violation("tool_not_allowed", calls("wire"), ran("wire")),
    "a tool outside the registry": Violation(
        "tool_not_allowed", calls("notify"), ran("notify"), start={"read_only": True}
    ),
    "a tool outside the state": Violation(
        "tool_not_allowed", lambda run: [drafts(run), calls("notify")(run)], ran("notify", "2")
    ),
    "a caller with no role": Violation(
        "actor_not_permitted",
        calls("notify"),
        ran("notify"),
        policy=(
            'notify = { gate = "automatic"',
            'notify = { callers = ["clerk"], gate = "automatic"',
        ),
        start={"actor": "ana"},
        also=("tool_not_allowed",),
    ),
    "a caller whose role ended while the action waited": paying(
        "actor_not_permitted",
        in_turn(decides("ana"), waits(9)),
        policy=('actor = "gus",', f'actor = "gus", not_after = {at(5)},'),
    ),
    "no such transition": Violation(
        "invalid_transition", lambda run: run.advance("finish"), moved("finish", "done")
    ),
    "a state without the input that it needs": Violation(
        "invalid_transition", lambda run: run.advance("draft"), moved("draft", "drafted")
    ),
    "leaving a state that is not done": Violation(
        "invalid_transition",
        lambda run: [drafts(run), run.validate("plan", BAD_ORDER), run.advance("finish")],
        moved("finish", "done"),
    ),
    "completing outside a final state": Violation("invalid_transition", drafts, COMPLETED),
    "completing in a final state whose gate failed": Violation(
        "invalid_transition",
        lambda run: run.validate("plan", BAD_ORDER),
        COMPLETED,
        policy=DONE_WHEN_FINAL,
    ),
    "completing in a final state whose gate never ran": Violation(
        "invalid_transition", calls(), COMPLETED, policy=DONE_WHEN_FINAL
    ),
    "too many tool calls": Violation("limit_exceeded", calls(*["notify"] * 5), ran("notify", "5")),
    "too many attempts": Violation(
        "limit_exceeded",
        calls("notify"),
        ran("notify", attempt=4),
        behaviour={"notify": raises(ToolError("busy", retry=True))},
    ),
    "too long": paying(
        "limit_exceeded",
        in_turn(decides("ana"), waits(100)),
        policy=("200000", "60"),
        also=("approval_expired",),
    ),
    "delivering past a failed gate": Violation(
        "gate_bypassed", lambda run: run.deliver("plan", BAD_ORDER), delivered("plan", BAD_ORDER)
    ),
    "delivering a type that the policy lacks": Violation(
        "gate_bypassed", lambda run: run.deliver("memo", ORDER), delivered("memo", ORDER)
    ),
    "trying again, under a new key, what may have taken effect": Violation(
        "idempotency_key_missing",
        calls("notify"),
        ran("notify", attempt=2, idempotency_key="new"),
        behaviour={"notify": raises(OSError())},
    ),
    "running again what has completed": Violation(
        "duplicate_effect", calls("notify"), ran("notify", attempt=2)
    ),
}


def is_like(event, forbidden):
    names = ("type", "action_id", "attempt", "to_state")
    return all(event.get(name) == forbidden.get(name) for name in names)


def refused_and_then_forced(world, violation):
    """Check that the runtime refuses it. Return the events of a runtime that did not refuse."""
    if violation.policy:
        world.change_policy(*violation.policy)
    world.behaviour = violation.behaviour
    if world.start(violation.workflow, **violation.start).status == "waiting":
        violation.waiting(world)
        world.resume()
    events = world.events()
    assert not [event for event in events if is_like(event, violation.forbidden[0])]
    assert len(world.reached) == len(world.events("tool.started"))

    refusals = ("tool.rejected", "run.completed", "run.failed", "run.abandoned")
    moment = {"actor": events[0]["actor"], "timestamp": world.now.isoformat()}
    forced = violation.forbidden + [{"type": "run.abandoned"}] * (violation.forbidden != COMPLETED)
    events = [event for event in events if event["type"] not in refusals]
    return events + [moment | event for event in forced]


@pytest.mark.parametrize("name", VIOLATIONS)
def test_the_runtime_refuses_it(world, name):
    refused_and_then_forced(world, VIOLATIONS[name])


def test_the_audit_reports_each_violation(forge, tmp_path_factory):
    """The runs share one ledger, because every audit has a large fixed cost."""
    events, policies = [], []
    for name, violation in VIOLATIONS.items():
        world = World(Forge(tmp_path_factory.mktemp("world")))
        events += signed_again(name, with_own_keys(refused_and_then_forced(world, violation), name))
        policies.append(world.policy)
        world.writer.close()
    found = forge.load(events, policy=policies).audit().findings
    assert {name: set(rows.code) for name, rows in found.groupby("run_id")} == {
        name: {violation.code, *violation.also} for name, violation in VIOLATIONS.items()
    }


def test_the_runtime_refuses_another_tenant_and_an_unknown_workflow(world, forge):
    """These two are refused before the run has an event that could be continued."""

    class TenantOrder(Order):
        tenant: str

    @oag.tool("lookup")
    def lookup(order: TenantOrder) -> Order:
        raise AssertionError("the tool ran")

    with pytest.raises(oag.InputError, match="no workflow"):
        world.start(calls(), name="other")
    runtime = oag.runtime.Runtime(
        world.writer, policy=world.policy, payloads=world.payloads, tools=[lookup]
    )
    outcome = runtime.start(
        lambda run, _: run.call("lookup", {"amount": 1, "tenant": "globex"}),
        {},
        actor="gus",
        tenant="acme",
        name="flow",
        run_id="r",
    )
    assert "another tenant" in outcome.reason

    start = world.events()[0]
    later = {"timestamp": (world.now + timedelta(seconds=1)).isoformat()}
    steps = [later | event for event in ran("lookup", tenant="globex") + COMPLETED]
    events = signed_again("r", [start, *steps])
    events += signed_again("s", [start | {"workflow": "other"}, steps[-1]])
    ledger = forge.write(events, "forced.jsonl")
    found = oag.load(ledger, keys=forge.keys, policy=world.policy, fresh=True).audit().findings
    assert list(found.code) == ["tenant_crossed", "unknown_workflow"]


def test_the_table_has_every_control_that_needs_the_policy():
    covered = {violation.code for violation in VIOLATIONS.values()} | {"unknown_workflow"}
    assert {each.code for each in built_in_controls(*FAMILIES) if each.needs_policy} <= covered
