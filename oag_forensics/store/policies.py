"""The policies as tables. The column `policy` is the index in the list that the user gave."""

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
    each = [_rows(policy) for policy in policies]
    for table, columns in _COLUMNS.items():
        rows = [row | {"policy": index} for index, rows in enumerate(each) for row in rows[table]]
        database.create(table, {"policy": "integer"} | columns, rows)


def _rows(policy: Policy) -> dict[str, list[Row]]:
    return {
        "policies": [
            {"digest": policy.digest, "personal_approval_keys": policy.personal_approval_keys}
        ],
        "policy_grants": [
            grant.model_dump() | {"person_key": person_key(grant.actor)} for grant in policy.grants
        ],
        "policy_tools": [
            rule.model_dump()
            | {"tool": name, "approvals_needed": rule.approvals_needed}
            | {"owner_keys": [person_key(owner) for owner in rule.owners]}
            for name, rule in policy.tools.items()
        ],
        "policy_artifacts": [
            {"artifact_type": name, "gates": rule.gates} for name, rule in policy.artifacts.items()
        ],
        "policy_workflows": [
            workflow.model_dump() | {"workflow": name}
            for name, workflow in policy.workflows.items()
        ],
        "policy_states": [
            state.model_dump() | {"workflow": workflow, "state": name}
            for workflow, rules in policy.workflows.items()
            for name, state in rules.states.items()
        ],
    }
