"""The policies as tables. The column `policy` is the index in the list that the user gave."""

from collections.abc import Iterator

from oag_forensics.ledger.people import person_key
from oag_forensics.policy import Policy
from oag_forensics.store.database import Database, Row

_NAMES = "text[]"
_COLUMNS = {
    "policies": {"digest": "text", "personal_approval_keys": "boolean"},
    "policy_grants": {
        "person_key": "text",
        "roles": _NAMES,
        "not_before": "timestamptz",
        "not_after": "timestamptz",
    },
    "policy_tools": {
        "tool": "text",
        "gate": "text",
        "approvals_needed": "integer",
        "mutates": "boolean",
        "callers": _NAMES,
        "owners": _NAMES,
        "owner_keys": _NAMES,
        "approvers": _NAMES,
    },
    "policy_artifacts": {"artifact_type": "text", "gates": _NAMES},
    "policy_workflows": {
        "workflow": "text",
        "initial": "text",
        "max_tool_calls": "bigint",
        "max_attempts": "bigint",
        "max_seconds": "double",
    },
    "policy_states": {
        "workflow": "text",
        "state": "text",
        "tools": _NAMES,
        "needs": _NAMES,
        "done_when": _NAMES,
        "transitions": "map(text, text)",
        "final": "boolean",
    },
}


def create_policies(database: Database, policies: list[Policy]) -> None:
    rows: dict[str, list[Row]] = {table: [] for table in _COLUMNS}
    for index, policy in enumerate(policies):
        for table, row in _rows(policy):
            rows[table].append(row | {"policy": index})
    for table, columns in _COLUMNS.items():
        database.create(table, {"policy": "integer"} | columns, rows[table])


def _rows(policy: Policy) -> Iterator[tuple[str, Row]]:
    needs_own_key = policy.personal_approval_keys
    yield "policies", {"digest": policy.digest, "personal_approval_keys": needs_own_key}
    for grant in policy.grants:
        yield "policy_grants", grant.model_dump() | {"person_key": person_key(grant.actor)}
    for tool, rule in policy.tools.items():
        row = rule.model_dump() | {"tool": tool, "approvals_needed": rule.approvals_needed}
        yield "policy_tools", row | {"owner_keys": [person_key(owner) for owner in rule.owners]}
    for artifact_type, artifact in policy.artifacts.items():
        yield "policy_artifacts", {"artifact_type": artifact_type, "gates": artifact.gates}
    for workflow, rules in policy.workflows.items():
        yield "policy_workflows", rules.model_dump() | {"workflow": workflow}
        for name, state in rules.states.items():
            yield "policy_states", state.model_dump() | {"workflow": workflow, "state": name}
