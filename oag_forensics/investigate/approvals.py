"""Comparing what was approved with what ran.

The audit decides whether an action was in order. This module reads that decision, and adds the
fields in which the approved input differs from the input that ran.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from oag_forensics.audit.controls import FAMILIES, built_in_controls
from oag_forensics.audit.partial import PartialAudit
from oag_forensics.audit.results import AuditResults
from oag_forensics.investigate.differences import Difference, payload_differences
from oag_forensics.investigate.loaded_run import EXECUTIONS, LoadedRun, RunEvent
from oag_forensics.investigate.payloads import MAX_SHOWN_BYTES
from oag_forensics.investigate.summary import ResultSummary, ShownResult, as_frame, pick, with_json
from oag_forensics.store.database import Row

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("tool", "approval", "ran_at", "result", "same", "why", "field", "approved", "ran")
# An objection is an exception, or an item that a control could not test.
_OBJECTIONS = """
select code, sequence, result, code || ': ' || message as why from (
    select code, run_id, sequence, 'diverged' as result, message from {schema}.findings
    union all
    select code, run_id, sequence, 'unproven', 'Not tested, because ' || lacks || '.'
    from {schema}.untested
)
where run_id = ? order by result, sequence, code
"""
_UNTRUSTED = {"result": "unproven", "why": "The run is not trusted, so it was not audited."}
_UNFINISHED = {"result": "unproven", "why": "The run is open, and the action has not completed."}
_ApprovalAndExecution = tuple[RunEvent | None, RunEvent]


class ApprovalComparison(ShownResult):
    """Each action that had or needed an approval, compared with that approval.

    Attributes:
        conclusion: `same` if every action ran as approved, `diverged` if any action did not, and
            otherwise `unproven`.
    """

    def __init__(self, run: LoadedRun, audit: AuditResults | PartialAudit) -> None:
        self._rows = list(_compare(run, audit.schema))
        results = {row["result"] for row in self._rows}
        self.conclusion = (
            "diverged" if "diverged" in results else "same" if results == {"same"} else "unproven"
        )

    @property
    def actions(self) -> "pd.DataFrame":
        """One row for an action that is the same, or one for each thing that is wrong with it."""
        return as_frame(self._rows, _COLUMNS)

    def _summary(self) -> ResultSummary:
        if not self._rows:
            return ResultSummary("unproven", "No action that ran is known to need an approval.", {})
        sentences = {
            "same": "What ran is what was approved.",
            "diverged": "What ran differs from what was approved, or the audit found an exception.",
            "unproven": "The evidence does not show that what ran was approved.",
        }
        where = ("tool", "approval", "ran_at")
        changed = [with_json(row, "approved", "ran") for row in self._rows if row["field"]]
        objections = [row for row in self._rows if not (row["same"] or row["field"])]
        tables = {
            "Differences": [pick(row, *where, "field", "approved", "ran") for row in changed],
            "From the audit": [pick(row, *where, "why") for row in objections],
        }
        return ResultSummary(self.conclusion, sentences[self.conclusion], tables)


def _compare(run: LoadedRun, schema: str) -> Iterator[Row]:
    to_run, to_action = _objections(run, schema)
    for action, pairs in _pair_with_approvals(run):
        objections = to_action[action]
        is_approved = any(approval for approval, _ in pairs)
        if not is_approved:
            objections = [each for each in objections if each["family"] != "effects"]
        if is_approved or objections:  # otherwise the action needed no approval
            if _is_unfinished(run, action):
                objections.append(_UNFINISHED)
            yield from _action_rows(run, pairs, objections + to_run)


def _objections(run: LoadedRun, schema: str) -> tuple[list[Row], dict[str, list[Row]]]:
    """The objections that bear on approvals: those to the whole run, and those to each action."""
    families = {control.code: control.family for control in built_in_controls(*FAMILIES)}
    action_at = {event.sequence: event.action for event in run.events}
    to_run: list[Row] = [] if run.summary["trusted"] else [_UNTRUSTED]
    to_action = defaultdict(list)
    for found in run.ledger.database.rows(_OBJECTIONS.format(schema=schema), [run.id]):
        family, is_exception = families[found["code"]], found["result"] == "diverged"
        if family in ("approvals", "effects") or (family == "permissions" and is_exception):
            to_action[action_at[found["sequence"]]].append(found | {"family": family})
        # An unreadable event may hide an action, and wrong times may hide a late approval.
        elif (family == "record" and not is_exception) or found["code"] == "time_out_of_order":
            to_run.append(found)
    return to_run, to_action


def _is_unfinished(run: LoadedRun, action: str) -> bool:
    """The audit looks for unknown outcomes only in ended runs, so open runs are checked here."""
    *_, last = (event for event in run.actions[action] if event.type in EXECUTIONS)
    return run.summary["outcome"] == "open" and last.type != "tool.completed"


def _pair_with_approvals(run: LoadedRun) -> Iterator[tuple[str, list[_ApprovalAndExecution]]]:
    """For each action that ran: each input that it ran with, and the approval to compare it to."""
    granted = [event for event in run.events if event.type == "approval.granted"]
    # Without an action_id, an approval of another input is grouped as a separate action, so look
    # it up by tool.
    by_tool = {event.get("tool"): event for event in granted if not event.get("action_id")}
    for action, events in run.actions.items():
        approvals = [event for event in events if event.type == "approval.granted"]
        by_call = {_call(event): event for event in approvals}
        executions = [event for event in events if event.type in EXECUTIONS]
        executions = [event for event in executions if event.get("input_digest")] or executions
        first_of_each_call = {_call(event): event for event in reversed(executions)}
        pairs = [
            (by_call.get(call, approvals[-1] if approvals else by_tool.get(call[0])), execution)
            for call, execution in first_of_each_call.items()
        ]
        if pairs:
            yield action, pairs


def _action_rows(
    run: LoadedRun, pairs: list[_ApprovalAndExecution], objections: list[Row]
) -> list[Row]:
    def row(pair: _ApprovalAndExecution, result: str, why: str, found: Difference | None) -> Row:
        approval, execution = pair
        tool = run.mask((approval or execution).get("tool"))
        where = (tool, approval and approval.sequence, execution.sequence)
        values = (*where, result, result == "same", run.mask(why), *(found or ("", None, None)))
        return dict(zip(_COLUMNS, values, strict=True))

    rows = [
        row(pair, "diverged", "It differs from what was approved.", difference)
        for pair in pairs
        for difference in _differences(run, *pair)
    ]
    if rows:  # these rows show a mismatch in more detail than the audit's exception does
        objections = [each for each in objections if each.get("code") != "approval_mismatch"]
    rows += [row(pairs[-1], each["result"], each["why"], None) for each in objections]
    return rows or [row(pair, "same", "", None) for pair in pairs]


def _differences(
    run: LoadedRun, approval: RunEvent | None, execution: RunEvent
) -> Iterator[Difference]:
    if approval is None:
        return
    (tool, digest), (ran_tool, ran_digest) = _call(approval), _call(execution)
    if not (digest and ran_digest):
        yield Difference("(no digest to compare)", run.mask(digest), run.mask(ran_digest))
    elif digest != ran_digest:
        payloads = run.payload(digest, MAX_SHOWN_BYTES), run.payload(ran_digest, MAX_SHOWN_BYTES)
        yield from payload_differences(payloads, (digest, ran_digest), run.mask)
    if ran_tool not in (tool, None):
        yield Difference("(tool)", run.mask(tool), run.mask(ran_tool))


def _call(event: RunEvent) -> tuple[str | None, str | None]:
    return event.get("tool"), event.get("input_digest")
