"""What a run knew, and had done, at one of its events."""

from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any

from oag_forensics.investigate.record import RAN, Entry, Payload, RunRecord, payload_of
from oag_forensics.ledger.signed import ENDINGS
from oag_forensics.store.database import Row

LARGEST_SHOWN = 2 * 2**20
_STAGE_OF = {
    "tool.proposed": "proposed",
    "approval.requested": "waiting for approval",
    "approval.granted": "approved",
    "approval.rejected": "rejected",
    "tool.rejected": "refused",
    "tool.started": "started",
    "tool.completed": "completed",
    "tool.failed": "failed",
}
_VERSIONS = ("tool_registry_version", "policy_digest", "knowledge_sources", "imported_from")


@dataclass
class ActionState:
    tool: str | None = None
    status: str = "proposed"
    approvers: list[str] = field(default_factory=list)
    attempts: int = 0
    idempotency_keys: list[str] = field(default_factory=list)
    operation_ids: list[str] = field(default_factory=list)
    doubt: bool = False  # an attempt may have taken effect
    last_event: int = 0

    def take(self, entry: Entry, attempts: int) -> None:
        self.tool, self.last_event = entry.get("tool") or self.tool, entry.sequence
        self.doubt |= entry.type == "tool.failed" and bool(entry.get("outcome_unknown"))
        # A new attempt that begins while one is open leaves that one unanswered.
        self.doubt |= self.status == "started" and attempts > self.attempts
        self.attempts = attempts
        if entry.type == "approval.granted":
            self.approvers.append(entry.fields["actor"])
        for name, seen in (
            ("idempotency_key", self.idempotency_keys),
            ("operation_id", self.operation_ids),
        ):
            if (value := entry.get(name)) and value not in seen[-20:]:
                seen.append(value)
        # What has happened is not undone by a decision that comes after it.
        if entry.type == "tool.started" or (
            self.status != "completed" and (entry.type in RAN or not self.attempts)
        ):
            self.status = _STAGE_OF[entry.type]
        if self.doubt and self.status == "failed":
            self.status = "unknown"


@dataclass
class Context:
    """`doubts` says why some of this cannot be trusted; it is empty when all of it can."""

    run_id: str
    sequence: int
    event: dict[str, Any]
    raw: str
    doubts: list[str]
    actor: str
    tenant: str | None
    workflow: str | None
    state: str | None = None
    states_visited: list[str] = field(default_factory=list)
    registry: list[str] | None = None
    versions: dict[str, Any] = field(default_factory=dict)
    actions: list[ActionState] = field(default_factory=list)
    gates: dict[str, Row] = field(default_factory=dict)
    cost_usd: Decimal | None = None
    tokens: int = 0
    calls_without_cost: int = 0
    payloads: dict[str, Payload] = field(default_factory=dict)


def context_at(run: RunRecord, place: int) -> Context:
    entry, summary = run.entries[place], run.summary
    workflow = run.policy and run.policy.workflows.get(summary["workflow"])
    context = Context(
        run_id=run.id,
        sequence=entry.sequence,
        event=entry.fields,
        raw=run.tables.database.value(
            "select decode(raw) from parts where run_id = ? and id = ?", [run.id, entry.record]
        ),
        doubts=_doubts(run, entry.sequence),
        actor=entry.fields["actor"],
        tenant=summary["tenant"],
        workflow=summary["workflow"],
        state=workflow.initial if workflow else None,
        payloads={
            part: payload_of(run.store, digest, LARGEST_SHOWN)
            for part, digest in islice(entry.digests(), 10)
        },
    )
    actions: dict[str, ActionState] = defaultdict(ActionState)
    for earlier in run.entries[: place + 1]:
        if earlier.type in _STAGE_OF:
            action = actions[earlier.action]
            action.take(earlier, run.attempts.get(earlier.record, action.attempts))
        if earlier.type != "tool.started":
            _take(context, earlier)
    context.actions = list(actions.values())
    if entry.type in ENDINGS or place == len(run.entries) - 1:
        for action in context.actions:
            action.status = "unknown" if action.status == "started" else action.status
    return context


def _take(context: Context, entry: Entry) -> None:
    kind = entry.type.partition(".")[0]
    if entry.type == "run.started":
        context.registry = entry.get("tools")
        context.versions |= {
            name: value for name in _VERSIONS if (value := entry.get(name)) is not None
        }
    elif entry.type == "state.changed":
        context.states_visited += filter(None, [context.state or entry.get("from_state")])
        context.state = entry.get("to_state")
    elif entry.type in ("validation.passed", "validation.failed"):
        verdict = {"passed": entry.type.endswith("passed"), "sequence": entry.sequence}
        context.gates[entry.get("gate") or "unnamed"] = verdict | {"reason": entry.get("reason")}
    elif entry.type in ("model.completed", "model.failed"):
        context.versions |= {
            name: entry.get(name) for name in ("provider", "model", "prompt_version")
        }
        context.tokens += (entry.get("input_tokens") or 0) + (entry.get("output_tokens") or 0)
        context.calls_without_cost += entry.get("cost_usd") is None
    if kind in ("model", "tool") and (cost := entry.get("cost_usd")) is not None:
        context.cost_usd = (context.cost_usd or 0) + Decimal(str(cost))


def _doubts(run: RunRecord, sequence: int) -> list[str]:
    """A break taints what follows it. A run that differs from its seal may differ anywhere."""
    doubts: dict[str, str] = {}
    for fault in run.faults:
        is_reached = fault["sequence"] is None or fault["sequence"] <= sequence
        if fault["verdict"] != "intact" and (
            is_reached or fault["code"] in ("rewritten", "broken_link")
        ):
            where = "" if fault["sequence"] is None else f" at event {fault['sequence']}"
            doubts.setdefault(fault["code"], f"{fault['code']}{where}: {fault['message']}")
    return list(doubts.values())
