"""Checks, approves, attempts and records one tool call.

`Action.perform` reads the action's events, does the next thing that they call for, and repeats.
A new call and a call that is resumed after a crash therefore run the same code.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.values import from_bytes
from oag_forensics.runtime.context import RunContext
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    CannotRecord,
    Diverged,
    OutOfTime,
    RefusedError,
    ToolError,
    Waiting,
)
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.log import time_of
from oag_forensics.runtime.progress import REFUSALS, ActionHistory, actions_in
from oag_forensics.runtime.proposals import CheckedCall, Proposal
from oag_forensics.runtime.results import UNRECORDED_OUTPUTS, ToolOutput, checked_output, result_of
from oag_forensics.runtime.rules import Rules
from oag_forensics.runtime.stages import Call
from oag_forensics.runtime.steps import Steps

_INPUT_CHANGED = "void: the input changed"  # do not reword: a resumed run looks for this text


class Action:
    """One tool call. If a model made it, `agent` and `allowed` are its name and its allow-list."""

    def __init__(
        self,
        context: RunContext,
        step: str,
        state: str,
        proposal: Proposal,
        agent: str | None = None,
        allowed: Collection[str] | None = None,
    ) -> None:
        self._context, self._log = context, context.log
        self._step, self._state, self._agent, self._allowed = step, state, agent, allowed
        self._proposal, self._name, self._id = proposal, proposal.name, step

    def perform(self) -> Any:
        """Return the tool's output, or raise the error that the recorded events call for."""
        self._adopt_recorded_action()
        while (end := (history := self._history()).end) is None:
            self._log.check_is_latest_step(self._step)
            if self._context.replayed is not None:
                self._copy_result(self._context.replayed)
            elif history.is_in_flight:
                call = self._call_for(history.attempts, self._context.policy.read())
                if output := UNRECORDED_OUTPUTS.pop(self._attempt_key(), None):
                    self._complete(call, output)
                else:
                    self._fail(call, "interrupted before a result was recorded")
            else:
                self._attempt(history.attempts + 1)
        return result_of(end, history, self._proposal, self._log.store)

    def _actions_of_step(self, steps: Steps) -> dict[str, ActionHistory]:
        """The actions that this step recorded, without the approvers' decisions."""
        return actions_in(steps.events_of(self._step, "tool.", "approval."))

    def _history(self) -> ActionHistory:
        return self._log.steps.action(self._id)

    def _attempt_key(self) -> tuple[Path, str]:
        started = [event for event in self._history().events if event["type"] == "tool.started"]
        return self._log.writer.path, started[-1]["previous_digest"]

    def _adopt_recorded_action(self) -> None:
        """Continue the step's recorded action. If the input has changed, void it and begin anew."""
        if not (actions := self._actions_of_step(self._log.steps)):
            return
        self._id, earlier = actions.popitem()
        first, last = earlier.events[0], earlier.events[-1]
        # The process may have died after voiding this action and before proposing its replacement.
        is_void = last["type"] == "tool.rejected" and last.get("reason") == _INPUT_CHANGED
        if not is_void and (same := self._proposal.as_recorded(first)):
            self._proposal = same
            return
        is_too_late = earlier.attempts or self._log.steps.has_gone_past(self._step)
        if first["tool"] != self._name or is_too_late:
            raise self._diverged(first)
        with self._log.locked() as now:  # no rejection may arrive between the check and the write
            if obstacle := self._why_not_replaceable(is_void, now):
                raise self._diverged(first, f", and {obstacle}")
            if not is_void:
                old = {name: first.get(name) for name in self._proposal.fields}
                self._record("tool.rejected", now, reason=_INPUT_CHANGED, **old)
        self._id = f"{self._step}-{len(actions) + 2}"

    def _why_not_replaceable(self, is_void: bool, now: datetime) -> str | None:
        history, rules = self._history(), self._context.policy.read()
        if rejection := history.first("approval.rejected"):
            return f"the rejection by {rejection['actor']} is final"
        if history.end and not is_void:
            return "the recorded call was refused, which is final"
        request = history.first("approval.requested")
        if request and now > time_of(request, "expires_at"):
            return "the time for approving the recorded call has run out"
        if refusal := rules.refusal(self._name, self._state, now):
            return refusal
        if not rules.needs_approval(self._name):
            return "the policy would now run the new input without the approval that was asked for"
        return None

    def _diverged(self, recorded: Fields | None, more: str = "") -> Diverged:
        template = "{tool} with the input {input_digest}"
        was = template.format_map(recorded) if recorded else "no tool call"
        now = template.format_map(self._proposal.fields)
        called = {"tool": self._name, "input": from_bytes(self._proposal.payload)}
        message = f"step {self._step} is recorded as {was}, but the workflow now calls {now}{more}"
        return Diverged(message, recorded, called)

    def _record(self, type: str, at: datetime | None = None, **fields: Any) -> None:
        own = {"action_id": self._id, "agent": self._agent, **self._proposal.fields}
        self._log.record(self._step, type, at, **own | fields)

    def _record_attempt(
        self, type: str, call: Call, at: datetime | None = None, **more: Any
    ) -> None:
        attempt = {name: getattr(call, name) for name in ("tenant", "attempt", "idempotency_key")}
        self._record(type, at, **attempt, **more)

    def _copy_result(self, replayed: Steps) -> None:
        """A replay runs no tool. It copies the original run's result and marks it as a fixture."""
        if not (actions := self._actions_of_step(replayed)):
            raise self._diverged(None)
        action_id, written = actions.popitem()
        if not (same := self._proposal.as_recorded(written.events[0])):
            raise self._diverged(written.events[0])
        self._proposal = same
        recorded = replayed.action(action_id)
        if (end := recorded.end) is None:
            raise Waiting(f"the original run ends before step {self._step} has a result")
        self._record(
            "tool.rejected" if end["type"] in REFUSALS else end["type"],
            fixture=True,
            outcome_unknown=recorded.is_unknown or None,
            not_approved=end["type"] == "approval.rejected" or end.get("not_approved"),
            **{name: end.get(name) for name in ("output_digest", "error", "reason")},
        )

    def _call_for(self, attempt: int, rules: Rules) -> Call:
        """Only a mutation gets an idempotency key, and all of its attempts get the same one."""
        key, own_key = self._history().idempotency_key, self._proposal.key
        if key is None and rules.mutates(self._name):
            key = f"{self._log.run_id}/{self._id}" if own_key is None else own_key
        start = self._log.start
        return Call(self._log.run_id, start["actor"], start.get("tenant"), key, attempt)

    def _attempt(self, attempt: int) -> None:
        if attempt > 1:
            self._context.wait_before(attempt)
        self._proposal.store_input()
        rules = self._context.policy.read()
        call = self._call_for(attempt, rules)
        try:
            self._check_permission(rules, self._log.writer.clock())
            needs_approval = rules.needs_approval(self._name)
            checked = self._proposal.check(call, needs_approval, self._log.seconds_left())
            with self._log.locked() as now:
                if self._history().end:  # a person rejected it meanwhile
                    return
                rules = self._context.policy.read()  # again, as the tool's rules may have been slow
                self._check_permission(rules, now)
                latest = rules.needs_approval(self._name), self._call_for(attempt, rules)
                if latest != (needs_approval, call):
                    return  # the policy has just changed, so `perform` starts this attempt over
                if needs_approval:
                    self._check_approval(rules, checked.destination, now)
                self._record_attempt("tool.started", call, now)
        except RefusedError as refusal:
            not_approved = isinstance(refusal, ApprovalDeniedError) or None
            self._record("tool.rejected", reason=str(refusal), not_approved=not_approved)
        else:
            self._execute(checked, call, now)

    def _check_permission(self, rules: Rules, now: datetime) -> None:
        if refusal := rules.refusal(self._name, self._state, now):
            raise RefusedError(refusal)
        if self._allowed is not None and self._name not in self._allowed:
            raise RefusedError(f"{self._name} is not in the allow-list of {self._agent}")
        limit, started = rules.max_tool_calls, self._log.steps.started_actions
        if limit is not None and self._id not in started and len(started) >= limit:
            raise RefusedError(f"the run has made its {limit} tool calls")

    def _check_approval(self, rules: Rules, destination: str | None, now: datetime) -> None:
        """Return if the action is approved. Otherwise request approval once, and stop the run."""
        history = self._history()
        if (request := history.first("approval.requested")) is None:
            if not history.events:
                self._record("tool.proposed", now)
            expires_at = now + self._context.approval_lasts
            expires_at = min(expires_at, self._log.deadline or expires_at)
            self._record("approval.requested", now, expires_at=expires_at, destination=destination)
        elif now > time_of(request, "expires_at"):
            raise ApprovalDeniedError("the time for approving and running it has run out")
        elif destination != request.get("destination"):
            raise ApprovalDeniedError(f"its destination is now {destination}, not the one shown")
        elif not rules.approvals_lacking(request, history.events, self._log.writer.keyring, now):
            return
        raise Waiting(f"{self._name} needs approval (action {self._id})")

    def _execute(self, checked: CheckedCall, call: Call, began: datetime) -> None:
        try:
            returned = checked.tool.run(checked.request, call, self._log.seconds_left())
        except ToolError as error:
            self._fail(call, str(error) or "failed", began, bool(error.retry), had_no_effect=True)
        except Exception as error:
            self._fail(call, describe(error), began)
        else:
            is_mutation = call.idempotency_key is not None
            duration = self._log.milliseconds_since(began)
            output = checked_output(self._log.store, checked.tool, returned, is_mutation, duration)
            if output.problem and not output.operation_id:
                # A mutation that has returned is never tried again, whatever it returned.
                self._fail(call, output.problem, began, may_retry=not is_mutation)
            else:
                self._complete(call, output)

    def _complete(self, call: Call, output: ToolOutput) -> None:
        """Record the output. If that fails, the error names the operation that took effect."""
        effect = self._log.store.redact_text(f"it took effect as operation {output.operation_id}")
        try:
            self._record_output(call, output, effect)
        except (CannotRecord, OutOfTime) as stop:
            if not output.operation_id:
                raise
            if isinstance(stop, CannotRecord) and self._history().is_in_flight:
                UNRECORDED_OUTPUTS[self._attempt_key()] = output
            raise type(stop)(f"{stop}; {self._name} had returned, and {effect}") from stop

    def _record_output(self, call: Call, output: ToolOutput, effect: str) -> None:
        try:
            digest = None if output.payload is None else self._log.store.put(output.payload)
        except CannotRecord as stop:
            if output.operation_id:
                self._record_output(call, replace(output, payload=None, problem=str(stop)), effect)
            raise
        self._record_attempt(
            "tool.completed",
            call,
            output_digest=digest,
            operation_id=output.operation_id,
            error=output.problem and f"{effect}, but its output is unusable: {output.problem}",
            duration_ms=output.duration_ms,
        )

    def _fail(
        self,
        call: Call,
        error: str,
        began: datetime | None = None,
        may_retry: bool | None = None,
        had_no_effect: bool = False,
    ) -> None:
        """Record a failed attempt. By default it is retried only if no effect could repeat."""
        tool = self._proposal.tool
        is_unknown = call.idempotency_key is not None and not had_no_effect
        if may_retry is None:
            may_retry = not is_unknown or bool(tool and tool.idempotent)
        will_retry = may_retry and call.attempt < self._context.policy.read().max_attempts
        self._record_attempt(
            "tool.failed",
            call,
            error=error,
            outcome_unknown=is_unknown or None,
            will_retry=will_retry or None,
            duration_ms=began and self._log.milliseconds_since(began),
        )
