"""What was approved, against what ran.

The audit decides whether an action was in order. This module reads that decision, and adds the
fields in which the two inputs differ.
"""

from collections import defaultdict
from collections.abc import Iterator

from oag_forensics.investigate.differences import Difference, payload_differences
from oag_forensics.investigate.record import RAN, Entry, RunRecord
from oag_forensics.store.database import Row

COLUMNS = ("tool", "approval", "ran_at", "result", "same", "why", "field", "approved", "ran")

# What the audit found, or could not test, that bears on whether an action ran once and as approved.
_AUDITED = """
select code, sequence, result, code || ': ' || message as why from (
    select code, run_id, sequence, 'diverged' as result, message from {schema}.findings
    union all
    select code, run_id, sequence, 'unproven', 'Not tested, because ' || lacks || '.'
    from {schema}.untested
)
where run_id = $run and list_contains($codes, code) order by result, sequence, code
"""
_OF_ANY_ACTION = (
    "approval_missing",
    "approval_mismatch",
    "approval_expired",
    "self_approval",
    "approver_not_authorized",
    "approval_not_personal",
    "second_approver_missing",
    "rejected_action_ran",
)
_OF_APPROVED_ACTIONS = ("idempotency_key_missing", "duplicate_effect", "outcome_unknown")
_OF_THE_RUN = ("time_out_of_order", "unknown_event_type", "policy_not_supplied")
# An exception to these counts. Their untestable items say nothing about an approval.
_OF_ANY_ACTION_IF_FOUND = ("tool_not_allowed", "actor_not_permitted", "tenant_crossed")
_UNDER_WAY = {"result": "unproven", "why": "The run is open, and the action has not completed."}


def approved_against_ran(run: RunRecord, audit_schema: str) -> list[Row]:
    """Rows with the `COLUMNS`. `audit_schema` holds the tables of an audit that covers the run.

    An action has one row that says "same", or else a row for each difference and each objection.
    """
    codes = [*_OF_ANY_ACTION, *_OF_APPROVED_ACTIONS, *_OF_THE_RUN, *_OF_ANY_ACTION_IF_FOUND]
    audited = run.tables.database.rows(
        _AUDITED.format(schema=audit_schema), {"run": run.id, "codes": codes}
    )
    of_the_run = [found for found in audited if found["code"] in _OF_THE_RUN]
    if not run.summary["trusted"]:
        of_the_run = [
            {"result": "unproven", "why": "The run is not trusted, so it was not audited."}
        ]
    action_at = {entry.sequence: entry.action for entry in run.entries}
    of_action = defaultdict(list)
    for found in audited:
        is_moot = found["code"] in _OF_ANY_ACTION_IF_FOUND and found["result"] == "unproven"
        if found["code"] not in _OF_THE_RUN and not is_moot:
            of_action[action_at[found["sequence"]]].append(found)

    rows: list[Row] = []
    for action, pairs in _pairs(run):
        objections = of_action[action]
        if not any(approval for approval, _ in pairs):
            objections = [each for each in objections if each["code"] not in _OF_APPROVED_ACTIONS]
            if not objections:
                continue  # it needed no approval
        if _is_under_way(run, action):
            objections = [*objections, _UNDER_WAY]
        rows += _rows(run, pairs, objections + of_the_run)
    return rows


def _is_under_way(run: RunRecord, action: str) -> bool:
    """The audit looks for unknown outcomes only once a run has ended."""
    *_, last = (entry for entry in run.actions[action] if entry.type in RAN)
    return run.summary["outcome"] == "open" and last.type != "tool.completed"


_Pair = tuple[Entry | None, Entry]


def _pairs(run: RunRecord) -> Iterator[tuple[str, list[_Pair]]]:
    """For each action that ran, each input that it ran with, and the approval to show beside it."""
    granted = [entry for entry in run.entries if entry.type == "approval.granted"]
    # Without an action_id, an approval of another input is grouped as a separate action, so look
    # it up by tool.
    unnamed = {entry.get("tool"): entry for entry in granted if not entry.get("action_id")}
    for action, events in run.actions.items():
        approvals = [entry for entry in events if entry.type == "approval.granted"]
        approved = {_what(entry): entry for entry in approvals}
        executions = [entry for entry in events if entry.type in RAN]
        executions = [entry for entry in executions if entry.get("input_digest")] or executions
        pairs = [
            (approved.get(what, approvals[-1] if approvals else unnamed.get(what[0])), execution)
            for what, execution in {_what(entry): entry for entry in reversed(executions)}.items()
        ]
        if pairs:
            yield action, pairs


def _rows(run: RunRecord, pairs: list[_Pair], objections: list[Row]) -> list[Row]:
    rows = [
        _row(pair, "diverged", "It differs from what was approved.", difference)
        for pair in pairs
        for difference in _differences(run, *pair)
    ]
    if rows:  # they show a mismatch in more detail than the audit does
        objections = [each for each in objections if each.get("code") != "approval_mismatch"]
    rows += [_row(pairs[-1], each["result"], each["why"]) for each in objections]
    return rows or [_row(pair, "same", "") for pair in pairs]


def _row(pair: _Pair, result: str, why: str, difference: Difference | None = None) -> Row:
    approval, execution = pair
    tool = (approval or execution).get("tool")
    place = (tool, approval and approval.sequence, execution.sequence)
    values = (*place, result, result == "same", why, *(difference or ("", None, None)))
    return dict(zip(COLUMNS, values, strict=True))


def _differences(run: RunRecord, approval: Entry | None, execution: Entry) -> list[Difference]:
    if approval is None:
        return []
    (tool, digest), (ran_tool, ran_digest) = _what(approval), _what(execution)
    if digest and ran_digest:
        found = payload_differences((run, run), (digest, ran_digest))
    else:
        found = [Difference("(no digest to compare)", digest, ran_digest)]
    if ran_tool not in (tool, None):
        found.append(Difference("(tool)", tool, ran_tool))
    return found


def _what(entry: Entry) -> tuple[str | None, str | None]:
    return entry.get("tool"), entry.get("input_digest")
