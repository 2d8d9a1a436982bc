"""The runtime's own rules, applied to a run that is already written."""

from oag_forensics.runtime.errors import RefusedError
from oag_forensics.runtime.log import time_of
from oag_forensics.runtime.progress import REFUSALS, ActionHistory
from oag_forensics.runtime.rules import Rules
from oag_forensics.runtime.steps import Steps
from oag_forensics.runtime.transitions import check_can_complete, target_of

EXECUTIONS = ("tool.started", "tool.completed", "tool.failed")


def broken_rules(events, policy, keyring):
    """The kinds of rule under which the runtime would have refused to write one of these events."""
    start, steps = events[0], Steps()
    rules = Rules(start, "", policy, policy)
    broken, latest, verdicts = set(), {}, {}
    for event in events:
        kind, now = event["type"], time_of(event)
        state = steps.state or policy.workflows[start["workflow"]].initial
        if steps.clock_problem(now):
            broken.add("time")
        if now > rules.deadline and kind not in ("run.failed", "run.abandoned", "model.failed"):
            broken.add("limit")
        if kind in EXECUTIONS:
            broken |= _broken_by_execution(event, steps, rules, state, keyring)
        elif kind.startswith("validation."):
            latest[event["gate"]] = kind == "validation.passed"
            verdicts[event["artifact_digest"], event["gate"]] = latest[event["gate"]]
        elif kind == "artifact.delivered":
            gates = rules.gates_for(event["artifact_type"])
            if not all(verdicts.get((event["artifact_digest"], gate)) for gate in gates):
                broken.add("gate")
        elif kind in ("state.changed", "run.completed"):
            broken |= _broken_by_move(event, policy.workflows[start["workflow"]], state, latest)
        steps.add(event)
    return broken


def _broken_by_move(event, workflow, state, latest):
    try:
        if event["type"] == "run.completed":
            check_can_complete(workflow, state, latest)
        else:
            target_of(workflow, state, event["transition"], event.get("inputs", {}), latest)
    except RefusedError:
        return {"transition"}
    return set()


def _broken_by_execution(event, steps, rules, state, keyring):
    before, now, tool = steps.action(event["action_id"]), time_of(event), event["tool"]
    broken = set()
    if rules.refusal(tool, state, time_of(_beginning(event, before))):
        broken.add("permission")
    if _beginning(event, before) is not event:
        return broken
    if before.first(*REFUSALS) or steps.rejection_of(event):
        broken.add("rejection")
    ran = {each["action_id"] for each in steps.events if each["type"] in EXECUTIONS}
    if len(ran | {event["action_id"]}) > rules.max_tool_calls:
        broken.add("limit")
    # The runtime would make a missing request first. The policy asks only for the approval.
    request = before.first("approval.requested") or event
    if rules.approvals_lacking(request, before.events, keyring, now):
        broken.add("approval")
    return broken


def _beginning(event, before: ActionHistory):
    """The event that began this event's attempt: its start if that is open, or else itself."""
    is_result = event["type"] != "tool.started"
    earlier = [each for each in before.events if each["type"] in EXECUTIONS]
    is_open = earlier and (before.is_in_flight or earlier[-1]["type"] == "tool.started")
    starts = [each for each in earlier if each["type"] == "tool.started"]
    return starts[-1] if is_result and is_open else event
