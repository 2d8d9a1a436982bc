"""What one run may do.

A run is held to the policy that it started under and to the one in force now. So a permission that
is withdrawn stops it at once, and one that is added later cannot loosen it.

A file that is half saved can be a valid policy, and looks like one that withdrew permissions. So
where only the policy in force lacks something, the run waits and nothing is signed.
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
from oag_forensics.policy import Policy, Workflow
from oag_forensics.runtime.errors import Unrecorded, Waiting
from oag_forensics.runtime.log import time_of

DEFAULT_ATTEMPTS = 3


class Rulebook:
    """Where a run's rules come from. `current` is the file of the policy in force.

    `state` gives the state that the run has moved to, if any.
    """

    def __init__(
        self,
        start: Fields,
        store: PayloadStore,
        current: StrPath | None,
        state: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._start, self._current, self._state = start, current, state
        self.original = _original(start, store, current)
        self.workflow = self.original.workflows[start["workflow"]]

    def read(self) -> "Rules":
        """The rules as they are now. One decision takes one reading, as the file may change."""
        state = self._state() or self.workflow.initial
        try:
            in_force = Policy.load(self._current) if self._current else self.original
        except InputError as error:
            return Rules(self._start, state, self.original, error)
        return Rules(self._start, state, self.original, in_force)


@dataclass(frozen=True)
class Rules:
    """`reading` is the policy in force, or why it cannot be read. That stops whatever needs it."""

    start: Fields
    state: str
    original: Policy
    reading: Policy | InputError

    @property
    def in_force(self) -> Policy:
        if isinstance(self.reading, InputError):
            raise Unrecorded(str(self.reading)) from self.reading
        return self.reading

    @property
    def policies(self) -> list[Policy]:
        return [self.original, self.in_force]

    @property
    def max_attempts(self) -> int:
        """This never stops the run, because it is asked before a failed attempt is recorded."""
        original = self._workflow_in(self.original).max_attempts or DEFAULT_ATTEMPTS
        try:
            return int(min(original, self._limit("max_attempts") or original))
        except (Waiting, Unrecorded):
            return original

    @property
    def max_tool_calls(self) -> float | None:
        return self._limit("max_tool_calls")

    @property
    def deadline(self) -> datetime | None:
        seconds = self._limit("max_seconds")
        return None if seconds is None else time_of(self.start) + timedelta(seconds=seconds)

    def _limit(self, name: str) -> float | None:
        limits: list[float | None] = [getattr(self._workflow_in(p), name) for p in self.policies]
        original, now = limits
        if now is None or (original is not None and original <= now):
            return original
        if re.search(rf"\b{name}\W*=\s*[\d_.]+\Z", self.in_force.text):
            _wait(
                f"the file ends right after the value of {name}, so the number may be cut short;"
                " add a newline"
            )
        return now

    def _workflow_in(self, policy: Policy) -> Workflow:
        if (workflow := policy.workflows.get(self.start["workflow"])) is None:
            _wait(f"it has no workflow {self.start['workflow']}")
        return workflow

    def workflows(self) -> list[Workflow]:
        """For leaving the run's state, by a transition or by ending there."""
        original, now = map(self._workflow_in, self.policies)
        was = original.states[self.state]
        if (state := now.states.get(self.state)) is None:
            _wait(f"it has no state {self.state}")
        if was.final and not state.final:
            _wait(f"the state {self.state} is not final")
        if lost := [name for name in was.transitions if name not in state.transitions]:
            _wait(f"the state {self.state} has no transition {lost[0]}")
        return [original, now]

    def mutates(self, tool: str) -> bool:
        if tool not in self.original.tools or self.original.tools[tool].mutates:
            return True
        rule = self.in_force.tools.get(tool)
        if rule is None or "mutates" not in rule.model_fields_set:
            _wait(f"it does not say whether {tool} mutates")
        return rule.mutates

    def gates_for(self, artifact_type: str) -> list[str] | None:
        """None if the run's own policy does not know the type."""
        if (original := self.original.artifacts.get(artifact_type)) is None:
            return None
        if (now := self.in_force.artifacts.get(artifact_type)) is None:
            _wait(f"it has no artifact type {artifact_type}")
        return list(dict.fromkeys([*original.gates, *now.gates]))

    def refusal(self, tool: str, state: str, moment: datetime) -> str | None:
        """Why the run's own policy forbids this call. If only the one in force does, it waits."""
        if refusal := self._refusal_by(self.original, tool, state, moment):
            return refusal
        if refusal := self._refusal_by(self.in_force, tool, state, moment):
            _wait(refusal)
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
        """An approver must have been entitled when deciding, and must still be."""
        tool, personal = request["tool"], {k.id for k in keyring.keys if k.role == "approver"}
        grants = [
            grant
            for grant in decisions
            if grant["type"] == "approval.granted"
            and (grant.get("tool"), grant.get("input_digest")) == (tool, request["input_digest"])
            and not any(is_same_person(grant["actor"], e["actor"]) for e in (self.start, request))
            and _is_in_date(grant, request, moment)
        ]

        def lacking(policy: Policy) -> int:
            approvers = {
                person_key(grant["actor"])
                for grant in grants
                if policy.may_approve(grant["actor"], tool, time_of(grant))
                and policy.may_approve(grant["actor"], tool, moment)
                and (grant.get("key_id") in personal or not policy.personal_approval_keys)
            }
            return policy.tools[tool].approvals_needed - len(approvers)

        return max(0, *(lacking(policy) for policy in self.policies if tool in policy.tools))


def _wait(why: str) -> NoReturn:
    raise Waiting(
        f"the policy in force does not let the run go on: {why}. If the file is half saved or"
        " wrong, mend it and resume the run. If the change is meant, abandon the run"
    )


def _is_in_date(grant: Fields, request: Fields, moment: datetime) -> bool:
    """Without its time, nobody can tell whether the approver was entitled."""
    granted = parse_time(grant.get("timestamp"))
    expiry = moment if grant.get("expires_at") is None else parse_time(grant["expires_at"])
    if granted is None or expiry is None or moment > expiry:
        return False
    follows_request = grant["sequence"] > request["sequence"]
    is_too_early = follows_request and time_of(request) - granted > CLOCK_ALLOWANCE
    return not is_too_early and granted - moment <= CLOCK_ALLOWANCE


def _original(start: Fields, store: PayloadStore, current: StrPath | None) -> Policy:
    digest = start.get("policy_digest", "")
    if current and (policy := Policy.load(current)).digest == digest:
        return policy
    if (text := store.get(digest)) is None:
        raise InputError(
            f"the policy that {start['run_id']} started under is not in {store.folder}"
        )
    return Policy.parse(text.decode(), f"the policy {digest}")
