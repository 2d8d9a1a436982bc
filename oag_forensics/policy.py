"""The policy file. The runtime enforces it, and the audit tests a ledger against it."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, StrictBool, model_validator

from oag_forensics._util.files import StrPath, read_text
from oag_forensics._util.settings import Moment, Settings, parse_toml
from oag_forensics._util.text import did_you_mean
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import redact
from oag_forensics.ledger.people import is_same_person, person_key

Limit = Annotated[int, Field(strict=True, ge=0, le=10**10)]
# A comment, a string in any of TOML's four forms, or a bare key.
_TOML_TOKEN = re.compile(
    r"""#[^\n]*|"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|[\w.-]+""",
    re.DOTALL,
)


class Grant(Settings):
    """The roles that one person holds, and for which period."""

    actor: str
    roles: tuple[str, ...]
    not_before: Moment | None = None
    not_after: Moment | None = None

    def holds_at(self, moment: datetime) -> bool:
        return (self.not_before or moment) <= moment <= (self.not_after or moment)


class ToolRule(Settings):
    """Who may call a tool, and who must approve each call."""

    gate: Literal["automatic", "peer_review", "owner", "two_person"]
    mutates: StrictBool = True
    callers: tuple[str, ...] | None = None
    owners: tuple[str, ...] = ()
    approvers: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_approvers(self) -> Self:
        required = {"automatic": None, "owner": "owners"}.get(self.gate, "approvers")
        if required and not getattr(self, required):
            raise ValueError(f'gate = "{self.gate}" needs a list of {required}')
        for name in ("owners", "approvers"):
            if name != required and getattr(self, name):
                raise ValueError(f'{name} has no effect with gate = "{self.gate}"')
        return self

    @property
    def approvals_needed(self) -> int:
        return {"automatic": 0, "two_person": 2}.get(self.gate, 1)


class ArtifactRule(Settings):
    gates: tuple[str, ...] = ()


class State(Settings):
    """One state of a workflow: its tools, and the conditions to enter and leave it."""

    tools: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    done_when: tuple[str, ...] = ()
    transitions: dict[str, str] = Field(default_factory=dict)
    final: StrictBool = False


class WorkflowRule(Settings):
    initial: str
    max_tool_calls: Limit | None = None
    max_attempts: Annotated[Limit, Field(ge=1)] | None = None
    max_seconds: Annotated[float, Field(strict=True, ge=0, le=10**10)] | None = None
    states: dict[str, State]


class Policy(Settings):
    personal_approval_keys: StrictBool = False
    grants: tuple[Grant, ...] = ()
    tools: dict[str, ToolRule] = Field(default_factory=dict)
    artifacts: dict[str, ArtifactRule] = Field(default_factory=dict)
    workflows: dict[str, WorkflowRule] = Field(default_factory=dict)
    _text: str = PrivateAttr("")

    @staticmethod
    def load(path: StrPath) -> "Policy":
        """Read a policy file. Raises `InputError` if it is unreadable or not a valid policy."""
        return Policy.parse(read_text(Path(path).expanduser(), "policy"), f"the policy {path}")

    @staticmethod
    @lru_cache(maxsize=16)  # the runtime reads its policy again before every action
    def parse(text: str, source: str) -> "Policy":
        """Parse a policy's text. Raises `InputError`, whose message names the text as `source`."""
        policy = parse_toml(text, Policy, source)
        policy._text = text  # noqa: SLF001 (the instance that this method is making)
        return policy

    @property
    def text(self) -> str:
        """The file's text with LF line ends."""
        return self._text

    @cached_property
    def digest(self) -> str:
        return digest_of(self._text.encode())

    @property
    def roles(self) -> set[str]:
        return {role for grant in self.grants for role in grant.roles}

    def line_with_credential(self, known: Sequence[str] = ()) -> int | None:
        """The number of the first line that holds a credential or one of the `known` secrets.

        Each key, string and comment is checked separately. Otherwise a transition such as
        `reset_password = "done"` would look like a password.
        """
        offsets = [self._text.find(secret) for secret in known if secret in self._text]
        offsets += self._credential_offsets
        return self._text.count("\n", 0, min(offsets)) + 1 if offsets else None

    @cached_property
    def _credential_offsets(self) -> list[int]:
        tokens = _TOML_TOKEN.finditer(self._text)
        return [token.start() for token in tokens if redact(token[0]) != token[0]]

    def may_call(self, actor: str, tool: str, moment: datetime) -> bool:
        rule = self.tools[tool]
        return rule.callers is None or self._has_role(actor, rule.callers, moment)

    def may_approve(self, actor: str, tool: str, moment: datetime) -> bool:
        rule = self.tools[tool]
        if any(is_same_person(actor, owner) for owner in rule.owners):
            # An owner needs no grant. If they have any, at least one must be in force.
            grants = self.grants_of(actor)
            return not grants or any(grant.holds_at(moment) for grant in grants)
        return self._has_role(actor, rule.approvers, moment)

    def grants_of(self, actor: str) -> list[Grant]:
        return self._grants_by_person.get(person_key(actor), [])

    @cached_property
    def _grants_by_person(self) -> dict[str, list[Grant]]:
        grouped: dict[str, list[Grant]] = {}
        for grant in self.grants:
            grouped.setdefault(person_key(grant.actor), []).append(grant)
        return grouped

    def _has_role(self, actor: str, roles: Iterable[str], moment: datetime) -> bool:
        held = (grant.roles for grant in self.grants_of(actor) if grant.holds_at(moment))
        return not set().union(*held).isdisjoint(roles)

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, tool in self.tools.items():
            _check_defined(f"tools.{name}.callers", tool.callers or (), "role", self.roles)
            _check_defined(f"tools.{name}.approvers", tool.approvers, "role", self.roles)
        for name, workflow in self.workflows.items():
            _check_defined(
                f"workflows.{name}.initial", [workflow.initial], "state", workflow.states
            )
            for state_name, state in workflow.states.items():
                key = f"workflows.{name}.states.{state_name}"
                _check_defined(f"{key}.tools", state.tools, "tool", self.tools)
                _check_defined(
                    f"{key}.transitions", state.transitions.values(), "state", workflow.states
                )
        return self


def _check_defined(key: str, names: Iterable[str], kind: str, known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: there is no {kind} {name!r}{did_you_mean(name, known)}")
