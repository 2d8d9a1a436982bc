"""One run's evidence while it executes: what is recorded so far, and the way to record more."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from oag_forensics.errors import InputError, WriteError
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import parse_time
from oag_forensics.ledger.writer import Writer
from oag_forensics.runtime.errors import Diverged, OutOfTime, Unrecorded
from oag_forensics.runtime.steps import Steps
from oag_forensics.runtime.vault import Vault


def time_of(event: Fields, field: str = "timestamp") -> datetime:
    if (moment := parse_time(event.get(field))) is None:
        raise InputError(f"event {event['sequence']} has no {field}; another runtime wrote it")
    return moment


class RunLog:
    def __init__(self, writer: Writer, vault: Vault, run_id: str) -> None:
        self.writer, self.vault, self.run_id = writer, vault, run_id
        self.steps = Steps(writer.history(run_id))
        self.start = self.steps.events[0]
        self.deadline: datetime | None = None
        self._is_closed = False

    def close(self) -> None:
        """A specialist's thread can outlive an interrupted run. It must then do nothing more."""
        self._is_closed = True

    def seconds_left(self) -> float:
        if self.deadline is None:
            return float("inf")
        return (self.deadline - self.writer.clock()).total_seconds()

    @contextmanager
    def moment(self) -> Iterator[datetime]:
        """Hold the ledger, caught up and at one time: what is checked here is what is written."""
        try:
            with self.writer.exclusive():
                if self._is_closed:
                    raise Unrecorded("the run is no longer being executed here")
                if self.writer.last_sequence(self.run_id) != self.steps.events[-1]["sequence"]:
                    self.steps = Steps(self.writer.history(self.run_id))
                now = self.writer.clock()
                if self.deadline and now > self.deadline:
                    raise OutOfTime("the run is past its max_seconds")
                yield now
        except (WriteError, OSError) as error:
            raise Unrecorded(str(error)) from error

    def record(self, step: str, type: str, at: datetime | None = None, **fields: Any) -> Fields:
        """`at` is the time of a `moment` that the caller holds."""
        if at is None:
            with self.moment() as now:
                return self.record(step, type, now, **fields)
        self.check_current(step)
        fields = {"actor": self.start["actor"], **self.vault.clean_fields(fields)}
        event = self.writer.append(self.run_id, type, timestamp=at, step=step, **fields)
        self.steps.add(event)
        return event

    def check_current(self, step: str) -> None:
        if self.steps.is_behind(step):
            raise Diverged(f"step {step} would do something new, but the record has gone past it")

    def milliseconds_since(self, began: datetime) -> int:
        return round((self.writer.clock() - began).total_seconds() * 1000)
