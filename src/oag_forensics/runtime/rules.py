"""What one run may do.

A run is held to the policy that it started under and to the one in force now. So a permission that
is withdrawn stops it at once, and one that is added later cannot loosen it.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from oag_forensics.errors import InputError
from oag_forensics.files import StrPath
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import parse_time
from oag_forensics.policy import Policy, Workflow
from oag_forensics.runtime.errors import Unrecorded
from oag_forensics.runtime.log import time_of

DEFAULT_ATTEMPTS = 3


class Rulebook:
    """Where a run's rules come from. `current` is the file of the policy in force."""

    def __init__(self, start: Fields, store: PayloadStore, current: StrPath | None) -> None:
        self._start, self._current = start, current
        self.original = _original(start, store, current)
        self.workflow = self.original.workflows[start["workflow"]]

    def read(self) -> "Rules":
        """The rules as they are now. One decision takes one reading, as the file may change."""
        try:
            current = [Policy.load(self._current)] if self._current else []
        except InputError as error:
            raise Unrecorded(str(error)) from error
        return Rules(self._start, [self.original, *current])


@dataclass(frozen=True)
class Rules:
    start: Fields
    policies: list[Policy]

    @property
    def max_attempts(self) -> int:
        return int(self._limit("max_attempts") or DEFAULT_ATTEMPTS)

    @property
    def max_tool_calls(self) -> float | None:
        return self._limit("max_tool_calls")

    @property
    def deadline(self) -> datetime | None:
        seconds = self._limit("max_seconds")
        return None if seconds is None else time_of(self.start) + timedelta(seconds=seconds)

    def _limit(self, name: str) -> float | None:
        limits = (getattr(workflow, name) for workflow in self.workflows() if workflow)
        return min((limit for limit in limits if limit is not None), default=None)

    def workflows(self) -> list[Workflow | None]:
        return [policy.workflows.get(self.start["workflow"]) for policy in self.policies]

    def mutates(self, tool: str) -> bool:
        return any(tool not in each.tools or each.tools[tool].mutates for each in self.policies)

    def gates_for(self, artifact_type: str) -> list[str] | None:
        """None if a policy does not know the type."""
        rules = [policy.artifacts.get(artifact_type) for policy in self.policies]
        if None in rules:
            return None
        return list(dict.fromkeys(gate for rule in rules if rule for gate in rule.gates))

    def refusal(self, tool: str, state: str, moment: datetime) -> str | None:
        """Why the run may not call this tool in this state now."""
        actor = self.start["actor"]
        for policy in self.policies:
            workflow = policy.workflows.get(self.start["workflow"])
            if tool not in policy.tools:
                return f"the policy has no tool {tool}"
            if not policy.may_call(actor, tool, moment):
                return f"{actor} holds no role that may call {tool}"
            if tool not in self.start["tools"] or (
                self.start.get("read_only") and policy.tools[tool].mutates
            ):
                return f"{tool} is not in this run's registry"
            if not (workflow and state in workflow.states and tool in workflow.states[state].tools):
                return f"{tool} is not offered in the state {state}"
        return None

    def needs_approval(self, tool: str) -> bool:
        return any(policy.tools[tool].approvals_needed for policy in self.policies)

    def approver_problem(self, actor: str, tool: str, moment: datetime) -> str | None:
        if actor == self.start["actor"]:
            return f"{actor} started this run, so someone else must decide"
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
            and grant["actor"] != self.start["actor"]
            and _is_in_date(grant, moment)
        ]

        def lacking(policy: Policy) -> int:
            approvers = {
                grant["actor"]
                for grant in grants
                if policy.may_approve(grant["actor"], tool, time_of(grant))
                and policy.may_approve(grant["actor"], tool, moment)
                and (grant.get("key_id") in personal or not policy.personal_approval_keys)
            }
            return policy.tools[tool].approvals_needed - len(approvers)

        return max(0, *(lacking(policy) for policy in self.policies if tool in policy.tools))


def _is_in_date(grant: Fields, moment: datetime) -> bool:
    """Without its time, nobody can tell whether the approver was entitled."""
    expiry = moment if grant.get("expires_at") is None else parse_time(grant["expires_at"])
    return bool(parse_time(grant.get("timestamp")) and expiry and moment <= expiry)


def _original(start: Fields, store: PayloadStore, current: StrPath | None) -> Policy:
    digest = start.get("policy_digest", "")
    if current and (policy := Policy.load(current)).digest == digest:
        return policy
    if (text := store.get(digest)) is None:
        raise InputError(
            f"the policy that {start['run_id']} started under is not in {store.folder}"
        )
    return Policy.parse(text.decode(), f"the policy {digest}")
