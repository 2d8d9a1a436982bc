"""One tool call: checked, approved, attempted and recorded.

`perform` looks at the action's events, takes the one next step that they call for, and looks
again. A fresh call and one resumed after a kill therefore run the same code.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.signed import Fields
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    Diverged,
    OutcomeUnknownError,
    OutOfTime,
    RefusedError,
    ToolError,
    Waiting,
)
from oag_forensics.runtime.log import RunLog, Steps, time_of
from oag_forensics.runtime.rules import Rules
from oag_forensics.runtime.stages import Call, Tool
from oag_forensics.runtime.values import describe, from_bytes, to_bytes
from oag_forensics.words import printable, shortened

_RESULTS = ("tool.completed", "tool.failed")
_REFUSALS = ("tool.rejected", "approval.rejected")
_FIRST_RETRY_WAIT, _LONGEST_RETRY_WAIT = 0.5, 30


@dataclass(frozen=True)
class Bench:
    """What the actions of one run share. `recording` is the original of a replay."""

    log: RunLog
    rules: Rules
    tools: dict[str, Tool[Any]]
    approval_lasts: timedelta
    sleep: Callable[[float], object]
    recording: Steps | None


class Action:
    def __init__(
        self,
        bench: Bench,
        step: str,
        state: str,
        name: str,
        request: object,
        *,
        agent: str | None = None,
        allowed: Collection[str] | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        self._bench, self._log, self._rules = bench, bench.log, bench.rules
        self._step, self._state, self._allowed = step, state, allowed
        self._name = printable(shortened(name, 200))  # a model may name anything
        self._tool = bench.tools.get(name)
        self._request, self._unstorable = request, None
        try:
            self._payload = self._log.vault.clean(request)
        except ValueError as error:
            self._payload, self._unstorable = b"", f"the input is not JSON data: {error}"
        self._id = step
        self._own = self._log.vault.clean_fields(
            {"tool": self._name, "input_digest": digest_of(self._payload), "agent": agent}
        )
        self._given_key = idempotency_key

    def perform(self) -> Any:
        self._adopt_recorded_action()
        while True:
            events = self._events()
            if (last := self._settled(events)) is not None:
                return self._result(last, events)
            self._log.check_current(self._step)
            if self._bench.recording is not None:
                self._copy_from(self._bench.recording)
            elif self._is_in_flight(events):
                self._fail(self._attempts(events), "interrupted before a result was recorded", True)
            else:
                self._try(events)

    # What the record says

    def _events(self) -> list[Fields]:
        events = self._log.steps.of(self._step, "tool.", "approval.")
        return [event for event in events if event.get("action_id") == self._id]

    def _is_same(self, event: Fields) -> bool:
        return all(event.get(name) == self._own[name] for name in ("tool", "input_digest"))

    def _adopt_recorded_action(self) -> None:
        """An input that changed while the run waited is a new action, and voids the old one."""
        events = self._log.steps.of(self._step, "tool.", "approval.")
        if not events:
            return
        self._id = events[-1]["action_id"]
        earlier = self._events()
        if self._is_same(earlier[0]):
            return
        if self._attempts(earlier) or self._log.steps.is_behind(self._step):
            raise Diverged(self._difference(earlier[0]))
        if self._settled(earlier) is None:
            old = {name: earlier[0][name] for name in ("tool", "input_digest")}
            self._record("tool.rejected", reason="void: the input changed", **old)
        self._id = f"{self._step}-{len({event['action_id'] for event in events}) + 1}"

    def _difference(self, recorded: Fields) -> str:
        was, now = (f"{each['tool']} with {each['input_digest']}" for each in (recorded, self._own))
        self._log.vault.put(self._payload)
        return f"step {self._step} is recorded as {was}, but the workflow now calls {now}"

    @staticmethod
    def _attempts(events: list[Fields]) -> int:
        return sum(event["type"] == "tool.started" for event in events)

    def _is_in_flight(self, events: list[Fields]) -> bool:
        return self._attempts(events) > sum(event["type"] in _RESULTS for event in events)

    def _settled(self, events: list[Fields]) -> Fields | None:
        """The event after which nothing more is tried."""
        for event in events:
            if event["type"] in ("tool.completed", *_REFUSALS):
                return event
            if event["type"] == "tool.failed" and not event.get("will_retry"):
                return event
        return None

    def _result(self, last: Fields, events: list[Fields]) -> Any:
        if last["type"] == "tool.completed":
            output_type = self._tool and self._tool.output_type
            return from_bytes(self._log.vault.get(last["output_digest"]), output_type)
        why = f"{self._name}: {last.get('error') or last.get('reason') or 'no reason given'}"
        if any(event.get("outcome_unknown") for event in events):
            raise OutcomeUnknownError(f"the outcome is unknown for {why}")
        if last["type"] == "approval.rejected":
            raise ApprovalDeniedError(f"{last['actor']} rejected {why}")
        if last["type"] == "tool.rejected":
            raise (ApprovalDeniedError if last.get("not_approved") else RefusedError)(why)
        raise ToolError(why)

    # What happens next

    def _record(self, type: str, at: datetime | None = None, **fields: Any) -> None:
        self._log.record(self._step, type, at, action_id=self._id, **self._own | fields)

    def _copy_from(self, recording: Steps) -> None:
        """A replay runs no tool: the recorded result is served as a fixture."""
        events = recording.of(self._step, "tool.", "approval.")
        if not events:
            raise Diverged(f"step {self._step} calls {self._name}, which the recording does not")
        events = [event for event in events if event["action_id"] == events[-1]["action_id"]]
        if not self._is_same(events[0]):
            raise Diverged(self._difference(events[0]))
        if (last := self._settled(events)) is None:
            raise Waiting(f"the recording ends before step {self._step} has a result")
        kept = {
            name: last.get(name) for name in ("output_digest", "error", "reason", "not_approved")
        }
        if any(event.get("outcome_unknown") for event in events) and not kept["output_digest"]:
            kept["outcome_unknown"] = True
        if last["type"] == "approval.rejected":
            kept["not_approved"] = True
        self._record(
            "tool.rejected" if last["type"] in _REFUSALS else last["type"], fixture=True, **kept
        )

    def _try(self, events: list[Fields]) -> None:
        attempt = self._attempts(events) + 1
        if attempt > 1:
            wait = min(_FIRST_RETRY_WAIT * 2 ** min(attempt - 2, 10), _LONGEST_RETRY_WAIT)
            self._bench.sleep(max(0, min(wait, self._log.seconds_left())))
        self._log.vault.put(self._payload)
        call = replace(self._call(events), attempt=attempt)
        try:
            tool, request = self._checked(call)
            with self._log.moment() as now:
                if self._settled(self._events()):  # a person rejected it meanwhile
                    return
                self._check_permission(now)
                if self._rules.needs_approval(self._name):
                    self._check_approval(tool, request, now)
                self._record("tool.started", now, **self._attempt_fields(call))
        except RefusedError as refusal:
            not_approved = isinstance(refusal, ApprovalDeniedError) or None
            self._record("tool.rejected", reason=str(refusal), not_approved=not_approved)
        else:
            self._execute(tool, request, call, now)

    def _call(self, events: list[Fields]) -> Call:
        key = None
        if self._rules.mutates(self._name):
            used = (event["idempotency_key"] for event in events if "idempotency_key" in event)
            key = next(used, self._given_key or f"{self._log.run_id}/{self._id}")
        start = self._log.start
        return Call(self._log.run_id, start["actor"], start.get("tenant"), key)

    @staticmethod
    def _attempt_fields(call: Call) -> Fields:
        return {name: getattr(call, name) for name in ("tenant", "attempt", "idempotency_key")}

    def _checked(self, call: Call) -> tuple[Tool[Any], Any]:
        """The tool and its typed input: permission first, then shape, then business rules."""
        with self._log.moment() as now:
            self._check_permission(now)
        if self._tool is None:
            raise RefusedError(f"the runtime was not given the tool {self._name}")
        if self._unstorable:
            raise RefusedError(self._unstorable)
        try:
            request = from_bytes(to_bytes(self._request), self._tool.input_type)
        except ValueError as error:
            raise RefusedError(f"the input is {error}") from None
        if isinstance(self._request, self._tool.input_type) and request != self._request:
            raise RefusedError("the input does not survive as JSON; a SecretStr, for one, does not")
        if getattr(request, "tenant", None) not in (None, call.tenant):
            raise RefusedError("the input names another tenant than the run's")
        copy = request.model_copy(deep=True)  # a rule must not change what runs
        if broken := self._tool.broken_rule(copy, call, self._log.seconds_left()):
            raise RefusedError(broken)
        return self._tool, request

    def _check_permission(self, now: datetime) -> None:
        if refusal := self._rules.refusal(self._name, self._state, now):
            raise RefusedError(refusal)
        if self._allowed is not None and self._name not in self._allowed:
            raise RefusedError(f"{self._name} is not in the allow-list of {self._own['agent']}")
        most, ran = self._rules.workflow.max_tool_calls, self._log.steps.actions_run
        if most is not None and self._id not in ran and len(ran) >= most:
            raise RefusedError(f"the run has made its {most} tool calls")

    def _check_approval(self, tool: Tool[Any], request: Any, now: datetime) -> None:
        if self._payload != to_bytes(self._request):
            raise RefusedError("the input holds a credential, which an approver may not be shown")
        events = self._events()
        asked = next((event for event in events if event["type"] == "approval.requested"), None)
        if asked is None:
            self._ask_for_approval(tool, request, now)
        elif now > time_of(asked, "expires_at"):
            raise ApprovalDeniedError("the time for approving and running it has run out")
        elif not self._rules.approvals_lacking(asked, events, self._log.writer.keyring, now):
            return
        raise Waiting(f"{self._name} needs approval (action {self._id})")

    def _ask_for_approval(self, tool: Tool[Any], request: Any, now: datetime) -> None:
        where = tool.destination(request) if callable(tool.destination) else tool.destination
        expires_at = now + self._bench.approval_lasts
        if not self._events():
            self._record("tool.proposed", now)
        expires_at = min(expires_at, self._log.deadline or expires_at)
        self._record("approval.requested", now, expires_at=expires_at, destination=where)

    def _execute(self, tool: Tool[Any], request: Any, call: Call, began: datetime) -> None:
        try:
            returned = tool.run(request, call, self._log.seconds_left())
            payload = self._log.vault.clean(returned)
            output = from_bytes(payload, tool.output_type)
            operation_id = output.operation_id if call.idempotency_key else None
            if call.idempotency_key and operation_id in (None, ""):
                raise ValueError("the mutation returned no operation_id")
        except ToolError as error:
            self._fail(call.attempt, str(error) or "failed", error.retry, began, had_no_effect=True)
            return
        except Exception as error:
            self._fail(call.attempt, describe(error), True, began)
            return
        try:
            self._record(
                "tool.completed",
                **self._attempt_fields(call),
                output_digest=self._log.vault.put(payload),
                operation_id=None if operation_id is None else str(operation_id),
                duration_ms=self._log.milliseconds_since(began),
            )
        except OutOfTime as stop:
            late = f"{self._name} completed too late to be recorded (operation {operation_id})"
            raise OutOfTime(f"{stop}; {late}") from None

    def _fail(
        self,
        attempt: int,
        error: str,
        is_worth_retrying: bool,
        began: datetime | None = None,
        had_no_effect: bool = False,
    ) -> None:
        call = replace(self._call(self._events()), attempt=attempt)
        is_unknown = call.idempotency_key is not None and not had_no_effect
        is_safe = not is_unknown or (self._tool is not None and self._tool.idempotent)
        self._record(
            "tool.failed",
            **self._attempt_fields(call),
            error=error,
            outcome_unknown=is_unknown or None,
            will_retry=(is_worth_retrying and is_safe and attempt < self._rules.max_attempts)
            or None,
            duration_ms=began and self._log.milliseconds_since(began),
        )
