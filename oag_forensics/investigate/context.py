"""What a run knew, and what it had done, at one of its events."""

import json
from codecs import BOM_UTF8
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any

from oag_forensics._util.text import counted, printable
from oag_forensics.investigate.loaded_run import EXECUTIONS, GATE_VERDICTS, LoadedRun, RunEvent
from oag_forensics.investigate.payloads import MAX_SHOWN_BYTES, Payload, payload_text
from oag_forensics.investigate.summary import pick
from oag_forensics.ledger.signed import ENDINGS
from oag_forensics.policy import State
from oag_forensics.rendering.formatting import dollars
from oag_forensics.rendering.html import render
from oag_forensics.rendering.terminal import as_text, section
from oag_forensics.store.database import Row

_MAX_PAYLOADS, _MAX_ACTIONS_IN_HTML = 10, 12
_STATUS_AFTER = {
    "tool.proposed": "proposed",
    "approval.requested": "waiting for approval",
    "approval.granted": "approved",
    "approval.rejected": "rejected",
    "tool.rejected": "refused",
    "tool.started": "started",
    "tool.completed": "completed",
    "tool.failed": "failed",
}
_RUN_VERSIONS = ("tool_registry_version", "policy_digest", "knowledge_sources", "imported_from")
_MODEL_VERSIONS = ("provider", "model", "prompt_version")


@dataclass
class ActionState:
    """An action's progress. `doubt` means that an attempt got no answer and may have run."""

    tool: str | None = None
    status: str = "proposed"
    approvers: list[str] = field(default_factory=list)
    attempts: int = 0
    idempotency_keys: list[str] = field(default_factory=list)
    operation_ids: list[str] = field(default_factory=list)
    doubt: bool = False
    last_event: int = 0


def _update_action(action: ActionState, event: RunEvent, attempts: int) -> None:
    action.tool, action.last_event = event.get("tool") or action.tool, event.sequence
    action.doubt |= event.type == "tool.failed" and bool(event.get("outcome_unknown"))
    # A new attempt that begins while one is open leaves the open one unanswered.
    action.doubt |= action.status == "started" and attempts > action.attempts
    action.attempts = attempts
    if event.type == "approval.granted":
        action.approvers.append(event.fields["actor"])
    lists = {"idempotency_key": action.idempotency_keys, "operation_id": action.operation_ids}
    for name, seen in lists.items():
        if (value := event.get(name)) and value not in seen[-20:]:  # a full search is quadratic
            seen.append(value)
    # Only a new start undoes a completion, and a late approval or rejection changes nothing.
    if event.type == "tool.started" or (
        action.status != "completed" and (event.type in EXECUTIONS or not action.attempts)
    ):
        action.status = _STATUS_AFTER[event.type]
    if action.doubt and action.status == "failed":
        action.status = "unknown"


def _actions_at(run: LoadedRun, position: int) -> list[ActionState]:
    actions: dict[str, ActionState] = defaultdict(ActionState)
    for event in run.events[: position + 1]:
        if event.type in _STATUS_AFTER:
            action = actions[event.action]
            _update_action(action, event, run.attempts.get(event.record, action.attempts))
    has_ended = run.events[position].type in ENDINGS or position == len(run.events) - 1
    for action in actions.values():
        if has_ended and action.status == "started":
            action.status = "unknown"
    return list(actions.values())


class EventContext:
    """What a run knew and had done at one event. Credentials are masked, except in `payloads`.

    Attributes:
        event: The event's fields. `raw` is its line in the ledger.
        doubts: The reasons why this context cannot be trusted. It is empty if there are none.
        state: The workflow's state. `states_visited` lists the states before it.
        registry: The tools that the run listed when it started.
        versions: The versions in use, such as the model's, the prompt's and the policy's.
        gates: The latest verdict of each gate.
        cost_usd: The recorded cost so far. `calls_without_cost` counts model calls with none.
        payloads: The event's exact payloads, by part, such as `"input"`.
    """

    def __init__(self, run: LoadedRun, position: int) -> None:
        event, mask = run.events[position], run.mask
        self._mask, self._type = mask, mask(event.type)
        self._workflow = run.policy.workflows.get(run.summary["workflow"]) if run.policy else None
        self.run_id, self.sequence, self.event = run.masked_id, event.sequence, mask(event.fields)
        self.raw = _masked_line(run, event)
        self.doubts = _doubts(run, event.sequence)
        self.actor = mask(event.fields["actor"])
        self.tenant, self.workflow = mask(run.summary["tenant"]), mask(run.summary["workflow"])
        self.state = self._workflow.initial if self._workflow else None
        self.states_visited: list[str] = []
        self.registry: list[str] | None = None
        self.versions: dict[str, Any] = {}
        self._actions = _actions_at(run, position)
        self.gates: dict[str, Row] = {}
        self.cost_usd: Decimal | None = None
        self.tokens = self.calls_without_cost = 0
        self.payloads = {
            part: run.payload(digest, MAX_SHOWN_BYTES)
            for part, digest in islice(event.digests(), _MAX_PAYLOADS)
        }
        for earlier in run.events[: position + 1]:
            self._add(earlier)
        self.state, self.states_visited = mask(self.state), list(map(mask, self.states_visited))
        self.registry, self.versions = mask(self.registry), mask.row(self.versions)
        self.gates = {mask(gate): mask.row(verdict) for gate, verdict in self.gates.items()}

    @cached_property
    def actions(self) -> list[ActionState]:
        """The state of each action so far."""
        return list(map(self._masked, self._actions))

    def as_data(self) -> dict[str, Any]:
        """The context as `show --at --json` prints it. The payloads are masked too."""
        payloads = {
            self._mask(part): {
                "text": None if payload.data is None else payload_text(payload, self._mask),
                "problem": self._mask(payload.problem),
            }
            for part, payload in self.payloads.items()
        }
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return public | {"actions": list(map(asdict, self.actions)), "payloads": payloads}

    def __repr__(self) -> str:
        actions = (
            f"  {action.status:22}{action.tool}  {counted(action.attempts, 'attempt')}  "
            + " ".join(action.approvers + action.operation_ids)
            for action in self.actions
        )
        gates = (
            f"  {'passed' if verdict['passed'] else 'failed':22}{gate}  {verdict['reason'] or ''}"
            for gate, verdict in self.gates.items()
        )
        lines = [
            f"{self.run_id}, event {self.sequence}: {self._type}",
            *section("Cannot be trusted", (f"  {doubt}" for doubt in self.doubts)),
            *section("Context", (f"  {name:22}{text}" for name, text in self._facts().items())),
            *section("Actions", actions),
            *section("Gates", gates),
        ]
        for part, text in self._payload_texts():
            lines += section(f"Payload: {part}", (f"  {line}" for line in text.split("\n")))
        return f"{as_text(lines)}\n\nRaw line\n  {printable(self.raw)}"

    def as_html(self) -> str:
        """What a notebook shows."""
        # Only the actions that are drawn are masked, which keeps the slider fast in a long run.
        latest = sorted(self._actions, key=lambda action: action.last_event)[-_MAX_ACTIONS_IN_HTML:]
        return render(
            "context.html",
            context=self,
            event_type=self._type,
            facts=self._facts(),
            states=self._states(),
            actions=list(map(self._masked, latest)),
            action_count=len(self._actions),
            payloads=self._payload_texts(),
            mask=self._mask,
        )

    _repr_html_ = as_html

    def _masked(self, action: ActionState) -> ActionState:
        names = ("tool", "approvers", "idempotency_keys", "operation_ids")
        return replace(action, **self._mask.row(pick(vars(action), *names)))

    def _add(self, event: RunEvent) -> None:
        if event.type == "run.started":
            self.registry = event.get("tools")
            versions = {name: event.get(name) for name in _RUN_VERSIONS}
            self.versions |= {name: value for name, value in versions.items() if value is not None}
        elif event.type == "state.changed":
            self.states_visited += filter(None, [self.state or event.get("from_state")])
            self.state = event.get("to_state")
        elif event.type in GATE_VERDICTS:
            self.gates[event.get("gate") or "unnamed"] = {
                "passed": event.type == "validation.passed",
                "sequence": event.sequence,
                "reason": event.get("reason"),
            }
        elif event.type in ("model.completed", "model.failed"):
            self.versions |= {name: event.get(name) for name in _MODEL_VERSIONS}
            self.tokens += (event.get("input_tokens") or 0) + (event.get("output_tokens") or 0)
            self.calls_without_cost += event.get("cost_usd") is None
        can_cost = event.type.startswith(("model.", "tool.")) and event.type != "tool.started"
        if can_cost and (cost := event.get("cost_usd")) is not None:
            self.cost_usd = (self.cost_usd or 0) + Decimal(str(cost))

    def _facts(self) -> dict[str, str]:
        spend = "none recorded" if self.cost_usd is None else dollars(self.cost_usd)
        if self.calls_without_cost:
            spend += f", and {counted(self.calls_without_cost, 'call')} with no recorded cost"
        facts = {name: getattr(self, name) for name in ("actor", "tenant", "state", "registry")}
        facts |= self.versions | {"spend so far": f"{spend}; {counted(self.tokens, 'token')}"}
        return {name.replace("_", " "): _fact_text(value) for name, value in facts.items()}

    def _payload_texts(self) -> list[tuple[str, str]]:
        mask = self._mask
        return [(mask(part), payload_text(each, mask)) for part, each in self.payloads.items()]

    def _states(self) -> dict[str, State]:
        """The workflow's states, breadth first from its start, then any others that were used."""
        known = self._workflow.states if self._workflow else {}
        reachable = [self._workflow.initial] if self._workflow else []
        for name in reachable:
            targets = dict.fromkeys(known[name].transitions.values())
            reachable += [target for target in targets if target not in reachable]
        states = {self._mask(name): known[name] for name in [*reachable, *known]}
        for name in filter(None, [*self.states_visited[-50:], self.state]):
            states.setdefault(name, State())
        return states


def _fact_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "not recorded" if value is None else str(value)


def _masked_line(run: LoadedRun, event: RunEvent) -> str:
    """The line is parsed before it is masked, since JSON's escapes can disguise a credential."""
    query = "select raw from parts where run_id = ? and id = ?"
    line: bytes = run.ledger.database.value(query, [run.id, event.record])
    value = Payload(line.removeprefix(BOM_UTF8)).value
    if (masked := run.mask(value)) == value:
        return line.decode()
    return json.dumps(masked, ensure_ascii=False, default=bytes.decode)


def _doubts(run: LoadedRun, sequence: int) -> list[str]:
    """A finding puts later events in doubt. A rewrite or broken link puts every event in doubt."""
    doubts: dict[str, str] = {}
    for finding in run.findings:
        code, at = finding["code"], finding["sequence"]
        applies = at is None or at <= sequence or code in ("rewritten", "broken_link")
        if applies and finding["verdict"] != "intact" and code not in doubts:
            where = "" if at is None else f" at event {at}"
            doubts[code] = f"{code}{where}: {run.mask(finding['message'])}"
    return list(doubts.values())
