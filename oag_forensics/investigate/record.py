"""One run as the ledger has it, trusted or not."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.ledger.events import FIELD_KINDS, MODELS, Event
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.policy import Policy
from oag_forensics.recording.values import from_bytes
from oag_forensics.store.database import Row
from oag_forensics.store.filters import known_names
from oag_forensics.store.tables import Tables

RAN = ("tool.started", "tool.completed", "tool.failed")
_EVENTS = """
select record, status, invalid_fields, body, action_of(action_id, tool, input_digest) as action
from events where run_id = ? order by sequence, record
"""
_ATTEMPTS = """
with ran as (from all_action_events where run_id = ? and is_execution(type))
select record, attempt_reached from with_attempts(ran)
"""


class BrokenRunError(ForensicsError):
    """A broken run is not replayed: what it says cannot be relied on."""


class Entry(NamedTuple):
    """`fields` holds only what can be read: a known field of the wrong type is left out.

    On a tool's or an approval's event, `action` identifies its action as the audit does.
    """

    record: int
    status: str
    fields: Fields
    action: str

    @property
    def sequence(self) -> int:
        sequence: int = self.fields["sequence"]
        return sequence

    @property
    def type(self) -> str:
        type: str = self.fields["type"]
        return type

    def get(self, name: str) -> Any:
        """A known field of this type of event. On other types the name could hold anything."""
        return self.fields.get(name) if name in _FIELDS_OF.get(self.type, _COMMON) else None

    @property
    def subject(self) -> str | None:
        """The tool, gate, model or state that the event is about."""
        names = ("tool", "gate", "model", "to_state", "artifact_type", "workflow")
        return next(filter(None, map(self.get, names)), None)

    def digests(self) -> Iterator[tuple[str, str]]:
        """The payloads that it names, each with its part."""
        for part in ("input", "output", "artifact"):
            if isinstance(digest := self.fields.get(f"{part}_digest"), str):
                yield part, digest
        yield from (self.get("inputs") or {}).items()


_COMMON = frozenset(Event.model_fields)
_FIELDS_OF = {kind: frozenset(model.model_fields) for kind, model in MODELS.items()}


class Payload(NamedTuple):
    data: bytes | None
    problem: str | None = None

    @property
    def value(self) -> Any:
        return None if self.data is None else from_bytes(self.data)


def payload_of(
    store: PayloadStore | None, digest: str | None, most_bytes: int | None = None
) -> Payload:
    """The bytes, checked against their digest, or why there are none."""
    if digest is None:
        return Payload(None, "the event names no payload")
    if store is None:
        return Payload(None, "no payload folder was given")
    try:
        if most_bytes and (path := store.path_of(digest)) and path.stat().st_size > most_bytes:
            return Payload(None, f"{path.stat().st_size:,} bytes, too large to show: {path}")
        data = store.get(digest)
    except (InputError, OSError) as error:
        return Payload(None, str(error))
    return Payload(data, "the payload is withheld" if data is None else None)


@dataclass
class RunRecord:
    tables: Tables
    store: PayloadStore | None
    summary: Row
    entries: list[Entry]
    faults: list[Row]

    @classmethod
    def read(cls, tables: Tables, store: PayloadStore | None, run_id: str) -> "RunRecord":
        database = tables.events
        known_names(database, run_id, "run", "run_id", "runs")
        [summary] = database.rows("from runs where run_id = ?", [run_id])
        entries = [_entry(row) for row in database.stream(_EVENTS, [run_id])]
        faults = database.rows("from findings where run_id = ? order by sequence", [run_id])
        return cls(tables, store, summary, entries, faults)

    @property
    def id(self) -> str:
        run_id: str = self.summary["run_id"]
        return run_id

    @property
    def events(self) -> list[Fields]:
        return [entry.fields for entry in self.entries]

    @cached_property
    def policy(self) -> Policy | None:
        """The one that the run names, or else the last one given."""
        named = [p for p in self.tables.policies if p.digest == self.summary["policy_digest"]]
        return next(reversed(named or self.tables.policies), None)

    @cached_property
    def attempts(self) -> dict[int, int]:
        """For the record of each execution, the attempt that its action had reached by then."""
        rows = self.tables.events.stream(_ATTEMPTS, [self.id])
        return {row["record"]: row["attempt_reached"] for row in rows}

    @cached_property
    def actions(self) -> dict[str, list[Entry]]:
        grouped = defaultdict(list)
        for entry in self.entries:
            if entry.type.startswith(("tool.", "approval.")) and entry.type in MODELS:
                grouped[entry.action].append(entry)
        return dict(grouped)

    def place_of(self, sequence: int) -> int:
        for place, entry in enumerate(self.entries):
            if entry.sequence == sequence:
                return place
        first, last = self.entries[0].sequence, self.entries[-1].sequence
        raise InputError(f"{self.id} has no event {sequence}; its events go from {first} to {last}")

    def check_not_broken(self) -> None:
        if self.summary["verdict"] == "broken":
            fault = next(fault for fault in self.faults if fault["verdict"] == "broken")
            raise BrokenRunError(f"{self.id} is broken ({fault['code']}), so it is not replayed")


def _entry(row: Row) -> Entry:
    fields = orjson.loads(row["body"])
    for name in (row["invalid_fields"] or "").split(", "):
        if name in FIELD_KINDS:
            del fields[name]
    return Entry(row["record"], row["status"], fields, row["action"])
