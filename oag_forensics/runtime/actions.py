"""One tool call: checked, approved, attempted and recorded.

`perform` looks at the action's events, takes the one next step that they call for, and looks
again. A fresh call and one resumed after a kill therefore run the same code.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.values import from_bytes
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    Diverged,
    OutOfTime,
    RefusedError,
    ToolError,
    Unrecorded,
    Waiting,
)
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.log import RunLog, time_of
from oag_forensics.runtime.progress import REFUSALS, Progress, actions_in
from oag_forensics.runtime.proposals import Cleared, Proposal
from oag_forensics.runtime.results import UNRECORDED_OUTPUTS, ToolOutput, checked_output, result_of
from oag_forensics.runtime.rules import Rulebook, Rules
from oag_forensics.runtime.stages import Call, Tool
from oag_forensics.runtime.steps import Steps

_FIRST_RETRY_WAIT, _LONGEST_RETRY_WAIT = 0.5, 30
_VOID = "void: the input changed"


@dataclass(frozen=True)
class Bench:
    """What the actions of one run share. `recording` is the original of a replay."""

    log: RunLog
    rulebook: Rulebook
    tools: dict[str, Tool[Any]]
    approval_lasts: timedelta
    sleep: Callable[[float], object]
    recording: Steps | None

    def propose(self, name: str, request: object, key: object = None) -> Proposal:
        if name in self.log.start["tools"] and name not in self.tools:
            raise Diverged(f"the run's registry has the tool {name}, which this runtime lacks")
        return Proposal(self.log.vault, name, self.tools.get(name), request, key)

    def wait_before(self, attempt: int, at_least: float = 0) -> None:
        """The wait doubles with each further attempt, and never passes the run's deadline."""
        wait = min(_FIRST_RETRY_WAIT * 2 ** min(attempt - 2, 10), _LONGEST_RETRY_WAIT)
        self.sleep(max(0, min(max(wait, at_least), self.log.seconds_left())))


class Action:
    def __init__(
        self,
        bench: Bench,
        step: str,
        state: str,
        proposal: Proposal,
        agent: str | None = None,
        allowed: Collection[str] | None = None,
    ) -> None:
        self._bench, self._log = bench, bench.log
        self._step, self._state, self._agent, self._allowed = step, state, agent, allowed
        self._proposal, self._name, self._id = proposal, proposal.name, step

    def perform(self) -> Any:
        self._adopt_recorded_action()
        while (end := (progress := self._progress()).end) is None:
            self._log.check_current(self._step)
            if self._bench.recording is not None:
                self._copy_from(self._bench.recording)
            elif progress.is_in_flight:
                call = self._call(progress.attempts, self._bench.rulebook.read())
                if output := UNRECORDED_OUTPUTS.pop(self._attempt_key(), None):
                    self._complete(call, output)
                else:
                    self._fail(call, "interrupted before a result was recorded")
            else:
                self._try(progress.attempts + 1)
        return result_of(end, progress, self._proposal, self._log.vault)

    def _actions(self, steps: Steps) -> dict[str, Progress]:
        """What the step itself wrote, which leaves out people's decisions."""
        return actions_in(steps.of(self._step, "tool.", "approval."))

    def _progress(self) -> Progress:
        return self._log.steps.action(self._id)

    def _attempt_key(self) -> tuple[Path, str]:
        started = [event for event in self._progress().events if event["type"] == "tool.started"]
        return self._log.writer.path, started[-1]["previous_digest"]

    def _adopt_recorded_action(self) -> None:
        """Go on with the step's action, or replace one that waits if only its input changed."""
        if not (actions := self._actions(self._log.steps)):
            return
        self._id, earlier = actions.popitem()
        first, last = earlier.events[0], earlier.events[-1]
        # Only a kill between voiding an action and proposing the next leaves a void one last.
        is_void = last["type"] == "tool.rejected" and last.get("reason") == _VOID
        if not is_void and (same := self._proposal.as_recorded(first)):
            self._proposal = same
            return
        if first["tool"] != self._name or earlier.attempts or self._log.steps.is_behind(self._step):
            raise self._diverged(first)
        with self._log.moment() as now:  # so that no rejection comes between the check and the void
            if obstacle := self._why_not_replaceable(is_void, now):
                raise self._diverged(first, f", and {obstacle}")
            if not is_void:
                old = {name: first.get(name) for name in self._proposal.fields}
                self._record("tool.rejected", now, reason=_VOID, **old)
        self._id = f"{self._step}-{len(actions) + 2}"

    def _why_not_replaceable(self, is_void: bool, now: datetime) -> str | None:
        progress, rules = self._progress(), self._bench.rulebook.read()
        if rejection := progress.first("approval.rejected"):
            return f"the rejection by {rejection['actor']} is final"
        if progress.end and not is_void:
            return "the recorded call was refused, which is final"
        if (asked := progress.first("approval.requested")) and now > time_of(asked, "expires_at"):
            return "the time for approving the recorded call has run out"
        if refusal := rules.refusal(self._name, self._state, now):
            return refusal
        if not rules.needs_approval(self._name):
            return "the policy would now run the new input without the approval that was asked for"
        return None

    def _diverged(self, recorded: Fields | None, more: str = "") -> Diverged:
        was = f"{recorded['tool']} with {recorded['input_digest']}" if recorded else "nothing"
        now = "{tool} with {input_digest}".format(**self._proposal.fields)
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

    def _copy_from(self, recording: Steps) -> None:
        """A replay runs no tool: the recorded result is served as a fixture."""
        if not (actions := self._actions(recording)):
            raise self._diverged(None)
        action_id, written = actions.popitem()
        if not (same := self._proposal.as_recorded(written.events[0])):
            raise self._diverged(written.events[0])
        self._proposal = same
        recorded = recording.action(action_id)
        if (end := recorded.end) is None:
            raise Waiting(f"the recording ends before step {self._step} has a result")
        self._record(
            "tool.rejected" if end["type"] in REFUSALS else end["type"],
            fixture=True,
            outcome_unknown=recorded.is_unknown or None,
            not_approved=end["type"] == "approval.rejected" or end.get("not_approved"),
            **{name: end.get(name) for name in ("output_digest", "error", "reason")},
        )

    def _call(self, attempt: int, rules: Rules) -> Call:
        key = self._progress().idempotency_key
        if key is None and rules.mutates(self._name):
            key = (
                f"{self._log.run_id}/{self._id}"
                if self._proposal.key is None
                else self._proposal.key
            )
        start = self._log.start
        return Call(self._log.run_id, start["actor"], start.get("tenant"), key, attempt)

    def _try(self, attempt: int) -> None:
        if attempt > 1:
            self._bench.wait_before(attempt)
        self._proposal.store()
        rules = self._bench.rulebook.read()
        call = self._call(attempt, rules)
        try:
            self._check_permission(rules, self._log.writer.clock())
            is_gated = rules.needs_approval(self._name)
            cleared = self._proposal.cleared(call, is_gated, self._log.seconds_left())
            with self._log.moment() as now:
                if self._progress().end:  # a person rejected it meanwhile
                    return
                rules = self._bench.rulebook.read()  # the tool's own rules may have taken long
                self._check_permission(rules, now)
                if (rules.needs_approval(self._name), self._call(attempt, rules)) != (
                    is_gated,
                    call,
                ):
                    return  # the policy changed just now, so look again
                if is_gated:
                    self._check_approval(rules, cleared.destination, now)
                self._record_attempt("tool.started", call, now)
        except RefusedError as refusal:
            not_approved = isinstance(refusal, ApprovalDeniedError) or None
            self._record("tool.rejected", reason=str(refusal), not_approved=not_approved)
        else:
            self._execute(cleared, call, now)

    def _check_permission(self, rules: Rules, now: datetime) -> None:
        if refusal := rules.refusal(self._name, self._state, now):
            raise RefusedError(refusal)
        if self._allowed is not None and self._name not in self._allowed:
            raise RefusedError(f"{self._name} is not in the allow-list of {self._agent}")
        most, ran = rules.max_tool_calls, self._log.steps.actions_run
        if most is not None and self._id not in ran and len(ran) >= most:
            raise RefusedError(f"the run has made its {most} tool calls")

    def _check_approval(self, rules: Rules, destination: str | None, now: datetime) -> None:
        progress = self._progress()
        if (asked := progress.first("approval.requested")) is None:
            if not progress.events:
                self._record("tool.proposed", now)
            expires_at = now + self._bench.approval_lasts
            expires_at = min(expires_at, self._log.deadline or expires_at)
            self._record("approval.requested", now, expires_at=expires_at, destination=destination)
        elif now > time_of(asked, "expires_at"):
            raise ApprovalDeniedError("the time for approving and running it has run out")
        elif destination != asked.get("destination"):
            raise ApprovalDeniedError(f"its destination is now {destination}, not the one shown")
        elif not rules.approvals_lacking(asked, progress.events, self._log.writer.keyring, now):
            return
        raise Waiting(f"{self._name} needs approval (action {self._id})")

    def _execute(self, cleared: Cleared, call: Call, began: datetime) -> None:
        try:
            returned = cleared.tool.run(cleared.request, call, self._log.seconds_left())
        except ToolError as error:
            self._fail(call, str(error) or "failed", began, bool(error.retry), had_no_effect=True)
        except Exception as error:
            self._fail(call, describe(error), began)
        else:
            is_mutation = call.idempotency_key is not None
            duration = self._log.milliseconds_since(began)
            output = checked_output(self._log.vault, cleared.tool, returned, is_mutation, duration)
            if output.problem and not output.operation_id:
                # A mutation that has returned is never tried again, whatever it returned.
                self._fail(call, output.problem, began, may_retry=not is_mutation)
            else:
                self._complete(call, output)

    def _complete(self, call: Call, output: ToolOutput) -> None:
        """If a write fails, the error still names the id of the operation that took effect."""
        effect = self._log.vault.clean_text(f"it took effect as operation {output.operation_id}")
        try:
            self._record_output(call, output, effect)
        except (Unrecorded, OutOfTime) as stop:
            if not output.operation_id:
                raise
            if isinstance(stop, Unrecorded) and self._progress().is_in_flight:
                UNRECORDED_OUTPUTS[self._attempt_key()] = output
            raise type(stop)(f"{stop}; {self._name} had returned, and {effect}") from stop

    def _record_output(self, call: Call, output: ToolOutput, effect: str) -> None:
        try:
            digest = None if output.payload is None else self._log.vault.put(output.payload)
        except Unrecorded as stop:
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
        """Where `may_retry` is left unsaid, it is tried again if that cannot repeat an effect."""
        tool = self._proposal.tool
        is_unknown = call.idempotency_key is not None and not had_no_effect
        if may_retry is None:
            may_retry = not is_unknown or bool(tool and tool.idempotent)
        will_retry = may_retry and call.attempt < self._bench.rulebook.read().max_attempts
        self._record_attempt(
            "tool.failed",
            call,
            error=error,
            outcome_unknown=is_unknown or None,
            will_retry=will_retry or None,
            duration_ms=began and self._log.milliseconds_since(began),
        )
