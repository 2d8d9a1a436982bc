"""One run's evidence while it executes: what is recorded so far, and the way to record more."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from oag_forensics.errors import InputError, WriteError
from oag_forensics.ledger.event_types import RESULTS
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import parse_time
from oag_forensics.ledger.writer import Writer
from oag_forensics.recording.redaction import Vault
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    Diverged,
    OutOfTime,
    RefusedError,
    Unrecorded,
    Waiting,
)
from oag_forensics.runtime.steps import Steps


def time_of(event: Fields, field: str = "timestamp") -> datetime:
    if (moment := parse_time(event.get(field))) is None:
        raise InputError(f"event {event['sequence']} has no {field}; another runtime wrote it")
    return moment


class RunLog:
    def __init__(self, writer: Writer, vault: Vault, run_id: str) -> None:
        self.writer, self.vault, self.run_id = writer, vault, run_id
        self._read_run()
        self.start = self.steps.events[0]
        self.deadline: datetime | None = None
        self._is_closed = False

    def _read_run(self) -> None:
        events, standing = self.writer.read_run(self.run_id)
        self.steps, self._trust = Steps(events, standing.void), standing.trust

    def close(self) -> None:
        """A specialist's thread can outlive an interrupted run. It must then do nothing more."""
        self._is_closed = True

    def seconds_left(self) -> float:
        if self.deadline is None:
            return float("inf")
        return (self.deadline - self.writer.clock()).total_seconds()

    @contextmanager
    def moment(self, is_for_result: bool = False) -> Iterator[datetime]:
        """Hold the ledger, caught up and at one time: what is checked here is what is written.

        A result is recorded even where a new step would have to wait, or it would be lost.
        """
        try:
            with self.writer.exclusive():
                if self._is_closed:
                    raise Unrecorded("the run is no longer being executed here")
                self._catch_up()
                now = self.writer.clock()
                if self.deadline and now > self.deadline:
                    raise OutOfTime("the run is past its max_seconds")
                if not is_for_result:
                    self.writer.check_can_sign()
                    self.check_clock(now)
                yield now
        except (WriteError, OSError) as error:
            raise Unrecorded(str(error)) from error

    def _catch_up(self) -> None:
        """Others may have added decisions, and a changed keyring may have made some void."""
        standing = self.writer.standing(self.run_id)
        standing.check_can_go_on()
        if (
            standing.sequence != self.steps.events[-1]["sequence"]
            or standing.trust is not self._trust
        ):
            self._read_run()

    def check_clock(self, now: datetime) -> None:
        if problem := self.steps.clock_problem(now):
            raise Waiting(problem)

    def record(self, step: str, type: str, at: datetime | None = None, **fields: Any) -> Fields:
        """`at` is the time of a `moment` that the caller holds."""
        if at is None:
            with self.moment(is_for_result=type in RESULTS) as now:
                return self.record(step, type, now, **fields)
        self.check_current(step)
        fields = {"actor": self.start["actor"], **self.vault.clean_fields(fields)}
        if type in ("tool.proposed", "approval.requested", "tool.started"):
            self._check_not_rejected(fields)
        event = self.writer.append(self.run_id, type, timestamp=at, step=step, **fields)
        self.steps.add(event)
        return event

    def _check_not_rejected(self, call: Fields) -> None:
        if rejection := self.steps.rejection_of(call):
            is_personal = rejection["type"] == "approval.rejected"
            raise (ApprovalDeniedError if is_personal else RefusedError)(
                f"{rejection['actor']} rejected this call in event {rejection['sequence']}:"
                f" {rejection.get('reason') or 'no reason given'}"
            )

    def check_current(self, step: str) -> None:
        if self.steps.is_behind(step):
            raise Diverged(f"step {step} would do something new, but the record has gone past it")

    def milliseconds_since(self, began: datetime) -> int:
        """Never negative, though the clock may have been set back meanwhile."""
        return max(0, round((self.writer.clock() - began).total_seconds() * 1000))
