"""Reads and appends the events of one run while it executes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from oag_forensics.errors import InputError, WriteError
from oag_forensics.ledger.event_types import CALL_RESULTS
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import parse_time
from oag_forensics.ledger.writer import Writer
from oag_forensics.recording.redaction import RedactingStore
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    CannotRecord,
    Diverged,
    OutOfTime,
    RefusedError,
    Waiting,
)
from oag_forensics.runtime.steps import Steps


def time_of(event: Fields, field: str = "timestamp") -> datetime:
    if (moment := parse_time(event.get(field))) is None:
        raise InputError(f"event {event['sequence']} has no {field}, which this runtime needs")
    return moment


class RunStore(RedactingStore):
    """Turns storage errors into `CannotRecord`, which a workflow's `except` cannot swallow."""

    def put(self, payload: bytes) -> str:
        try:
            return super().put(payload)
        except WriteError as error:
            raise CannotRecord(str(error)) from error

    def get(self, digest: str) -> bytes:
        try:
            return super().get(digest)
        except InputError as error:
            raise CannotRecord(str(error)) from error


class RunLog:
    def __init__(self, writer: Writer, store: RunStore, run_id: str) -> None:
        self.writer, self.store, self.run_id = writer, store, run_id
        self._read_run()
        self.start = self.steps.events[0]
        self.deadline: datetime | None = None
        self._is_closed = False

    def _read_run(self) -> None:
        events, chain = self.writer.read_run(self.run_id)
        self.steps, self._trust = Steps(events, chain.void), chain.trust

    def close(self) -> None:
        """Refuse further writes. A thread of `ask_all` can outlive a run that was interrupted."""
        self._is_closed = True

    def seconds_left(self) -> float:
        if self.deadline is None:
            return float("inf")
        return (self.deadline - self.writer.clock()).total_seconds()

    @contextmanager
    def locked(self, is_for_result: bool = False) -> Iterator[datetime]:
        """Lock the ledger, read any new events, and yield the time to put on the next event.

        Nobody can add a decision between a check and a write that are both inside this block.
        `is_for_result` skips the checks of the keyring file and the clock, because the result of
        a call that has already happened would otherwise be lost.
        """
        try:
            with self.writer.exclusive():
                if self._is_closed:
                    raise CannotRecord("the run is no longer being executed here")
                self._catch_up()
                now = self.writer.clock()
                if self.deadline and now > self.deadline:
                    raise OutOfTime("the run is past its max_seconds")
                if not is_for_result:
                    self.writer.check_can_sign()
                    self.check_clock(now)
                yield now
        except (WriteError, OSError) as error:
            raise CannotRecord(str(error)) from error

    def _catch_up(self) -> None:
        """Approvers may have added decisions, and a changed keyring may have made some void."""
        chain = self.writer.verified_chain(self.run_id)
        chain.check_can_continue()
        if chain.sequence != self.steps.events[-1]["sequence"] or chain.trust is not self._trust:
            self._read_run()

    def check_clock(self, now: datetime) -> None:
        if problem := self.steps.clock_problem(now):
            raise Waiting(problem)

    def record(self, step: str, type: str, at: datetime | None = None, **fields: Any) -> Fields:
        """Redact and append an event. Inside a `locked` block, pass its time as `at`."""
        if at is None:
            with self.locked(is_for_result=type in CALL_RESULTS) as now:
                return self.record(step, type, now, **fields)
        self.check_is_latest_step(step)
        fields = {"actor": self.start["actor"], **self.store.redact_fields(fields)}
        if type in ("tool.proposed", "approval.requested", "tool.started"):
            self._check_not_rejected(fields)
        event = self.writer.append(self.run_id, type, timestamp=at, step=step, **fields)
        self.steps.add(event)
        return event

    def end(self, type: str, **fields: Any) -> None:
        self.steps.add(self.writer.append(self.run_id, type, actor=self.start["actor"], **fields))

    def _check_not_rejected(self, call: Fields) -> None:
        if rejection := self.steps.rejection_of(call):
            is_by_a_person = rejection["type"] == "approval.rejected"
            raise (ApprovalDeniedError if is_by_a_person else RefusedError)(
                f"{rejection['actor']} rejected this call in event {rejection['sequence']}:"
                f" {rejection.get('reason') or 'no reason given'}"
            )

    def check_is_latest_step(self, step: str) -> None:
        if self.steps.has_gone_past(step):
            raise Diverged(f"step {step} would do new work, but later steps are already recorded")

    def milliseconds_since(self, began: datetime) -> int:
        """The result is never negative, even if the clock was set back meanwhile."""
        return max(0, round((self.writer.clock() - began).total_seconds() * 1000))
