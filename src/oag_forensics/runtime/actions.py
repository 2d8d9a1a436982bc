"""One tool call: checked, approved, attempted and recorded.

`perform` looks at the action's events, takes the one next step that they call for, and looks
again. A fresh call and one resumed after a kill therefore run the same code.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from oag_forensics.ledger.signed import Fields
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    Diverged,
    InvalidOutputError,
    OutcomeUnknownError,
    OutOfTime,
    RefusedError,
    ToolError,
    Waiting,
)
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.log import RunLog, time_of
from oag_forensics.runtime.progress import REFUSALS, Progress, actions_in
from oag_forensics.runtime.proposals import Cleared, Proposal
from oag_forensics.runtime.rules import Rulebook, Rules
from oag_forensics.runtime.stages import Call, Tool
from oag_forensics.runtime.steps import Steps
from oag_forensics.runtime.values import from_bytes

_FIRST_RETRY_WAIT, _LONGEST_RETRY_WAIT = 0.5, 30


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
                self._fail(call, "interrupted before a result was recorded")
            else:
                self._try(progress.attempts + 1)
        return self._result(end, progress)

    def _actions(self, steps: Steps) -> dict[str, Progress]:
        """What the step itself wrote, which leaves out people's decisions."""
        return actions_in(steps.of(self._step, "tool.", "approval."))

    def _progress(self) -> Progress:
        return self._log.steps.action(self._id)

    def _adopt_recorded_action(self) -> None:
        """An input that changed while the run waited is a new action, and voids the old one."""
        if not (actions := self._actions(self._log.steps)):
            return
        self._id, earlier = actions.popitem()
        first = earlier.events[0]
        if self._proposal.adopt(first):
            return
        if earlier.attempts or self._log.steps.is_behind(self._step):
            raise self._diverged(first)
        if self._progress().end is None:
            old = {name: first.get(name) for name in self._proposal.fields}
            self._record("tool.rejected", reason="void: the input changed", **old)
        self._id = f"{self._step}-{len(actions) + 2}"

    def _diverged(self, recorded: Fields | None) -> Diverged:
        was = f"{recorded['tool']} with {recorded['input_digest']}" if recorded else "nothing"
        now = "{tool} with {input_digest}".format(**self._proposal.fields)
        called = {"tool": self._name, "input": from_bytes(self._proposal.payload)}
        message = f"step {self._step} is recorded as {was}, but the workflow now calls {now}"
        return Diverged(message, recorded, called)

    def _result(self, end: Fields, progress: Progress) -> Any:
        why = f"{self._name}: {end.get('error') or end.get('reason') or 'no reason given'}"
        if end["type"] == "tool.completed":
            if "error" in end:
                raise InvalidOutputError(why)
            tool, payload = self._proposal.tool, self._log.vault.get(end["output_digest"])
            return tool.read_output(payload) if tool else from_bytes(payload)
        if progress.is_unknown:
            raise OutcomeUnknownError(f"the outcome is unknown for {why}")
        if end["type"] == "approval.rejected":
            raise ApprovalDeniedError(f"{end['actor']} rejected {why}")
        if end["type"] == "tool.rejected":
            raise (ApprovalDeniedError if end.get("not_approved") else RefusedError)(why)
        raise ToolError(why)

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
        if not self._proposal.adopt(written.events[0]):
            raise self._diverged(written.events[0])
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
            wait = min(_FIRST_RETRY_WAIT * 2 ** min(attempt - 2, 10), _LONGEST_RETRY_WAIT)
            self._bench.sleep(max(0, min(wait, self._log.seconds_left())))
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
            self._accept(cleared.tool, returned, call, began)

    def _accept(self, tool: Tool[Any], returned: object, call: Call, began: datetime) -> None:
        """A mutation that has returned is over, whatever it returned: it is never tried again."""
        vault, is_mutation = self._log.vault, call.idempotency_key is not None
        payload = problem = None
        try:
            payload = vault.clean(returned)
            returned = tool.read_output(payload)
            payload = vault.clean(returned)
        except Exception as error:
            problem = describe(error)
        operation_id = _operation_id(returned) if is_mutation else None
        if is_mutation and not operation_id:
            problem = problem or "the mutation returned no operation_id"
            return self._fail(call, problem, began, may_retry=False)
        if problem and not is_mutation:
            return self._fail(call, problem, began)
        try:
            return self._record_attempt(
                "tool.completed",
                call,
                output_digest=None if payload is None else vault.put(payload),
                operation_id=operation_id,
                error=problem and f"it took effect, but its output is unusable: {problem}",
                duration_ms=self._log.milliseconds_since(began),
            )
        except OutOfTime as stop:
            late = f"{self._name} completed too late to be recorded (operation {operation_id})"
            raise OutOfTime(f"{stop}; {late}") from None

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


def _operation_id(output: object) -> str | None:
    """From the typed output, or from whatever came in its place."""
    if isinstance(output, dict):
        found = output.get("operation_id")
    else:
        found = getattr(output, "operation_id", None)
    return None if found is None else str(found)
