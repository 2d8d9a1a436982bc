"""Decides what one run may do.

A run must satisfy two policies: the original one that it started under, and the one in force now.
A permission that is withdrawn therefore stops the run at once, and one that is added has no effect.

A half-saved file can be a valid policy that seems to withdraw permissions. So when only the policy
in force forbids something, the run waits and no refusal is recorded.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NoReturn

from oag_forensics._util.files import StrPath
from oag_forensics.errors import InputError
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.people import is_same_person, person_key
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import CLOCK_ALLOWANCE, parse_time
from oag_forensics.policy import Policy, WorkflowRule
from oag_forensics.runtime.errors import CannotRecord, Waiting
from oag_forensics.runtime.log import time_of

DEFAULT_ATTEMPTS = 3


class PolicyReader:
    """Reads the two policies of a run.

    `current` is the file of the policy in force. `state` returns the run's state, or None before
    its first transition.
    """

    def __init__(
        self,
        start: Fields,
        store: PayloadStore,
        current: StrPath | None,
        state: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._start, self._current, self._state = start, current, state
        self._original = _original_policy(start, store, current)
        self.workflow = self._original.workflows[start["workflow"]]

    def read(self) -> "Rules":
        """The rules as they are now. Base each decision on one reading, as the file may change."""
        state = self._state() or self.workflow.initial
        try:
            in_force = Policy.load(self._current) if self._current else self._original
        except InputError as error:
            return Rules(self._start, state, self._original, error)
        return Rules(self._start, state, self._original, in_force)


@dataclass(frozen=True)
class Rules:
    """One reading of a run's two policies.

    `current` is the policy in force, or the error from reading it. That error stops the run only
    when a rule needs the policy.
    """

    start: Fields
    state: str
    original: Policy
    current: Policy | InputError

    @property
    def in_force(self) -> Policy:
        if isinstance(self.current, InputError):
            raise CannotRecord(str(self.current)) from self.current
        return self.current

    @property
    def policies(self) -> list[Policy]:
        return [self.original, self.in_force]

    @property
    def max_attempts(self) -> int:
        """Never raises, because a failed attempt must be recorded even if the policy is broken."""
        original = self._workflow_in(self.original).max_attempts or DEFAULT_ATTEMPTS
        try:
            return int(min(original, self._limit("max_attempts") or original))
        except (Waiting, CannotRecord):
            return original

    @property
    def max_tool_calls(self) -> float | None:
        return self._limit("max_tool_calls")

    @property
    def deadline(self) -> datetime | None:
        seconds = self._limit("max_seconds")
        return None if seconds is None else time_of(self.start) + timedelta(seconds=seconds)

    def _limit(self, name: str) -> float | None:
        """The stricter of the two policies' values for this limit."""
        limits: list[float | None] = [getattr(self._workflow_in(p), name) for p in self.policies]
        original, current = limits
        if current is None or (original is not None and original <= current):
            return original
        # A half-saved `max_seconds = 86400` could read as 8, which would end the run for good.
        if re.search(rf"\b{name}\W*=\s*[\d_.]+\Z", self.in_force.text):
            _wait_for_policy(
                f"the file ends right after the value of {name}, so the number may be cut short;"
                " add a newline"
            )
        return current

    def _workflow_in(self, policy: Policy) -> WorkflowRule:
        if (workflow := policy.workflows.get(self.start["workflow"])) is None:
            _wait_for_policy(f"it has no workflow {self.start['workflow']}")
        return workflow

    def workflows(self) -> list[WorkflowRule]:
        """The workflow in both policies, for checking a transition or the end of the run."""
        original, current = map(self._workflow_in, self.policies)
        was = original.states[self.state]
        if (state := current.states.get(self.state)) is None:
            _wait_for_policy(f"it has no state {self.state}")
        if was.final and not state.final:
            _wait_for_policy(f"the state {self.state} is not final")
        if lost := [name for name in was.transitions if name not in state.transitions]:
            _wait_for_policy(f"the state {self.state} has no transition {lost[0]}")
        return [original, current]

    def mutates(self, tool: str) -> bool:
        if tool not in self.original.tools or self.original.tools[tool].mutates:
            return True
        rule = self.in_force.tools.get(tool)
        if rule is None or "mutates" not in rule.model_fields_set:
            _wait_for_policy(f"it does not say whether {tool} mutates")
        return rule.mutates

    def gates_for(self, artifact_type: str) -> list[str] | None:
        """The gates that either policy requires, or None if the original lacks this type."""
        if (original := self.original.artifacts.get(artifact_type)) is None:
            return None
        if (current := self.in_force.artifacts.get(artifact_type)) is None:
            _wait_for_policy(f"it has no artifact type {artifact_type}")
        return list(dict.fromkeys([*original.gates, *current.gates]))

    def refusal(self, tool: str, state: str, moment: datetime) -> str | None:
        """Why the original policy forbids the call. Raises `Waiting` if only the current does."""
        if refusal := self._refusal_by(self.original, tool, state, moment):
            return refusal
        if refusal := self._refusal_by(self.in_force, tool, state, moment):
            _wait_for_policy(refusal)
        return None

    def _refusal_by(self, policy: Policy, tool: str, state: str, moment: datetime) -> str | None:
        actor = self.start["actor"]
        if tool not in policy.tools:
            return f"the policy has no tool {tool}"
        if not policy.may_call(actor, tool, moment):
            return f"{actor} holds no role that may call {tool}"
        if tool not in self.start["tools"] or (
            self.start.get("read_only") and policy.tools[tool].mutates
        ):
            return f"{tool} is not in this run's registry"
        states = self._workflow_in(policy).states
        if state not in states or tool not in states[state].tools:
            return f"{tool} is not offered in the state {state}"
        return None

    def needs_approval(self, tool: str) -> bool:
        return any(policy.tools[tool].approvals_needed for policy in self.policies)

    def approver_problem(self, actor: str, request: Fields, moment: datetime) -> str | None:
        tool = request["tool"]
        if is_same_person(actor, self.start["actor"]):
            return f"{actor} started this run, so someone else must decide"
        if is_same_person(actor, request["actor"]):
            return f"{actor} asked for this approval, so someone else must decide"
        if not any(tool in p.tools and p.may_approve(actor, tool, moment) for p in self.policies):
            return f"the policy does not let {actor} decide on {tool}"
        return None

    def approvals_lacking(
        self, request: Fields, decisions: list[Fields], keyring: Keyring, moment: datetime
    ) -> int:
        """How many more people must approve. Each must be authorised when signing and now."""
        tool, requesters = request["tool"], (self.start["actor"], request["actor"])
        personal_keys = {key.id for key in keyring.keys if key.role == "approver"}
        approvals = [
            approval
            for approval in decisions
            if approval["type"] == "approval.granted"
            and all(approval.get(name) == request[name] for name in ("tool", "input_digest"))
            and not any(is_same_person(approval["actor"], actor) for actor in requesters)
            and _is_valid_at(approval, request, moment)
        ]

        def lacking(policy: Policy) -> int:
            approvers = {
                person_key(approval["actor"])
                for approval in approvals
                if policy.may_approve(approval["actor"], tool, time_of(approval))
                and policy.may_approve(approval["actor"], tool, moment)
                and (approval.get("key_id") in personal_keys or not policy.personal_approval_keys)
            }
            return policy.tools[tool].approvals_needed - len(approvers)

        return max(0, *(lacking(policy) for policy in self.policies if tool in policy.tools))


def _wait_for_policy(why: str) -> NoReturn:
    raise Waiting(
        f"the policy in force does not let the run go on: {why}. If the file is half saved or"
        " wrong, repair it and resume the run. If the change is intended, abandon the run"
    )


def _is_valid_at(approval: Fields, request: Fields, moment: datetime) -> bool:
    """Whether an approval is dated after its request, is not in the future and has not expired."""
    granted = parse_time(approval.get("timestamp"))
    expiry = moment if approval.get("expires_at") is None else parse_time(approval["expires_at"])
    # An undated approval is invalid, because the approver's role at that time is unknown.
    if granted is None or expiry is None or moment > expiry:
        return False
    follows_request = approval["sequence"] > request["sequence"]
    is_too_early = follows_request and time_of(request) - granted > CLOCK_ALLOWANCE
    return not is_too_early and granted - moment <= CLOCK_ALLOWANCE


def _original_policy(start: Fields, store: PayloadStore, current: StrPath | None) -> Policy:
    digest = start.get("policy_digest", "")
    if current and (policy := Policy.load(current)).digest == digest:
        return policy
    if (text := store.get(digest)) is None:
        raise InputError(
            f"the policy that run {start['run_id']} started under is not in {store.folder}"
        )
    return Policy.parse(text.decode(), f"the policy {digest}")
