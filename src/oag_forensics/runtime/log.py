"""One run's evidence while it executes: what is recorded so far, and the way to record more.

A run resumes by executing its workflow again. Each step has an id from its place in that
execution, finds its own events under that id, and does only what they do not show as done.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from typing import Any
from urllib.parse import quote

from oag_forensics.errors import ForensicsError, InputError, WriteError
from oag_forensics.ledger.credentials import redact
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import parse_time
from oag_forensics.ledger.writer import Writer
from oag_forensics.runtime.errors import Diverged, OutOfTime, Unrecorded
from oag_forensics.runtime.values import plain, to_bytes
from oag_forensics.words import shortened

_LONGEST_MESSAGE = 2000


def step_ids(parent: str = "") -> Iterator[str]:
    """1, 2, 3, or within step 4: 4.1, 4.2."""
    return (f"{parent}.{number}".lstrip(".") for number in count(1))


def time_of(event: Fields, field: str = "timestamp") -> datetime:
    if (moment := parse_time(event.get(field))) is None:
        raise InputError(f"event {event['sequence']} has no {field}; another runtime wrote it")
    return moment


class Vault:
    """The payload store and the ledger's fields, with credentials kept out of both."""

    def __init__(self, store: PayloadStore, secrets: Sequence[str] = ()) -> None:
        self.store = store
        spellings = {
            each for s in secrets if s for each in (s, json.dumps(s)[1:-1], quote(s, safe=""))
        }
        self._secrets = sorted(spellings, key=len, reverse=True)

    def clean(self, value: object) -> bytes:
        """The bytes that would be stored. Raises ValueError for what JSON cannot hold."""
        try:
            return to_bytes(redact(plain(value), self._secrets))
        except (RecursionError, ForensicsError):
            raise ValueError("it is nested too deeply to be stored") from None

    def clean_fields(self, fields: Fields) -> Fields:
        cleaned = {name: redact(value, self._secrets) for name, value in fields.items()}
        for name in ("error", "reason"):
            if cleaned.get(name):
                cleaned[name] = shortened(cleaned[name], _LONGEST_MESSAGE)
        return cleaned

    def put(self, payload: bytes) -> str:
        try:
            return self.store.put(payload)
        except (OSError, ForensicsError) as error:
            raise Unrecorded(f"cannot store a payload: {error}") from error

    def get(self, digest: str) -> bytes:
        try:
            payload = self.store.get(digest)
        except (OSError, ForensicsError) as error:
            raise Unrecorded(str(error)) from error
        if payload is None:
            raise Unrecorded(f"the payload {digest} is not in {self.store.folder}")
        return payload


class Steps:
    """A run's events, by the step that wrote them."""

    def __init__(self, events: Sequence[Fields] = ()) -> None:
        self.events: list[Fields] = []
        self.actions_run: set[str] = set()
        self._by_step: dict[str, list[Fields]] = defaultdict(list)
        self._furthest: dict[str, int] = defaultdict(int)  # within each parent step
        for event in events:
            self.add(event)

    def add(self, event: Fields) -> None:
        self.events.append(event)
        if event["type"] == "tool.started":
            self.actions_run.add(event.get("action_id", ""))
        if isinstance(step := event.get("step"), str):
            self._by_step[step].append(event)
            for parent, number in _places(step):
                self._furthest[parent] = max(self._furthest[parent], number)

    def of(self, step: str, *kinds: str) -> list[Fields]:
        """The step's events, whose types must start with one of `kinds`."""
        events = list(self._by_step.get(step, ()))
        for event in events:
            if not event["type"].startswith(kinds):
                raise Diverged(f"step {step} is recorded as {event['type']}, not {kinds[0]}")
        if not events and step in self._furthest:
            raise Diverged(f"step {step} is recorded as a model's, not {kinds[0]}")
        return events

    def is_behind(self, step: str) -> bool:
        """Whether the record has gone on past this step."""
        return any(self._furthest.get(parent, 0) > number for parent, number in _places(step))


def _places(step: str) -> Iterator[tuple[str, int]]:
    """Parts that are no numbers name parallel branches, which have no order."""
    parts = step.split(".")
    for depth, part in enumerate(parts):
        if part.isdecimal():
            yield ".".join(parts[:depth]), int(part)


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
