"""One run's events, read into memory with their exact values. The run need not be trusted."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from oag_forensics._util.text import counted, utc
from oag_forensics.errors import InputError
from oag_forensics.investigate.payloads import Payload, read_payload
from oag_forensics.ledger.events import FIELD_KINDS, MODELS, Event
from oag_forensics.ledger.signed import Fields
from oag_forensics.policy import Policy
from oag_forensics.store.database import Row
from oag_forensics.store.names import known_names
from oag_forensics.verify.verified import VerifiedLedger

logger = logging.getLogger(__name__)

TOOL_RESULTS = ("tool.completed", "tool.failed")
EXECUTIONS = ("tool.started", *TOOL_RESULTS)
GATE_VERDICTS = ("validation.passed", "validation.failed")
_COMMON_FIELDS = frozenset(Event.model_fields)
_FIELDS_BY_TYPE = {kind: frozenset(model.model_fields) for kind, model in MODELS.items()}
_EVENTS = """
select record, status, invalid_fields, body, action_of(action_id, tool, input_digest) as action
from events where run_id = ? order by sequence, record
"""
_ATTEMPTS = """
with ran as (from all_action_events where run_id = ? and is_execution(type))
select record, attempt_reached from with_attempts(ran)
"""


class RunEvent(NamedTuple):
    """One event of a run. A known field that has the wrong type is left out of `fields`."""

    record: int
    sequence: int
    type: str
    status: str
    fields: Fields
    action: str  # on a tool or approval event, the key by which the audit groups its action

    def get(self, name: str) -> Any:
        """A field's value, or None if this type of event does not define, and so check, it."""
        is_defined = name in _FIELDS_BY_TYPE.get(self.type, _COMMON_FIELDS)
        return self.fields.get(name) if is_defined else None

    @property
    def subject(self) -> str | None:
        """The tool, gate, model or state that the event is about."""
        names = ("tool", "gate", "model", "to_state", "artifact_type", "workflow")
        return next(filter(None, map(self.get, names)), None)

    def digests(self) -> Iterator[tuple[str, str]]:
        """The payloads that the event names, as pairs such as `("input", digest)`."""
        for part in ("input", "output", "artifact"):
            if isinstance(digest := self.fields.get(f"{part}_digest"), str):
                yield part, digest
        yield from (self.get("inputs") or {}).items()


class LoadedRun:
    """One run. `summary` is its row of the table `runs`. `findings` are its integrity findings."""

    def __init__(self, ledger: VerifiedLedger, run_id: str) -> None:
        self.ledger, self.tables, self.mask = ledger, ledger.tables, ledger.tables.mask
        database = ledger.tables.events
        [run_id] = known_names(ledger.tables, [run_id], "run", "run_id", "runs")
        [self.summary] = database.rows("from runs where run_id = ?", [run_id])
        self.id, self.masked_id = run_id, self.mask(run_id)
        self.verdict, self.trusted = self.summary["verdict"], self.summary["trusted"]
        self.events = [_parse_event(row) for row in database.stream(_EVENTS, [run_id])]
        self.findings = database.rows("from findings where run_id = ? order by sequence", [run_id])
        logger.debug("Read a run: %d events, %d findings", len(self.events), len(self.findings))

    @property
    def headline(self) -> str:
        """Describes the run, and says if it lacks the trust or the policy to be tested."""
        summary = self.mask.row(self.summary)
        facts = [summary["workflow"], summary["tenant"], summary["outcome"]]
        facts.append(counted(summary["events"], "event"))
        facts.append(summary["started_at"] and f"started {utc(summary['started_at'])}")
        facts.append(summary["replay_of"] and f"a replay of {summary['replay_of']}")
        headline = f"{', '.join(filter(None, facts))}."
        if summary["imported_from"]:
            headline += " It was imported, so its signatures protect it only since the import."
        if not self.trusted:
            headline += " The run is not trusted, so no control was tested on it."
        elif self.policy is None:
            headline += " No policy was given, so the controls that need one were not tested."
        elif self.summary["policy_digest"] not in (None, self.policy.digest):
            headline += (
                " Its own policy was not given, so it was tested against the last one given."
            )
        return headline

    @cached_property
    def policy(self) -> Policy | None:
        """The policy that the run names, or else the last policy that the user gave."""
        named = [p for p in self.tables.policies if p.digest == self.summary["policy_digest"]]
        return next(reversed(named or self.tables.policies), None)

    @cached_property
    def attempts(self) -> dict[int, int]:
        """Maps each execution event's `record` to the attempts that its action had made by then."""
        rows = self.tables.events.stream(_ATTEMPTS, [self.id])
        return {row["record"]: row["attempt_reached"] for row in rows}

    @cached_property
    def actions(self) -> dict[str, list[RunEvent]]:
        """The tool and approval events, grouped by action."""
        grouped = defaultdict(list)
        for event in self.events:
            if event.type.startswith(("tool.", "approval.")) and event.type in MODELS:
                grouped[event.action].append(event)
        return dict(grouped)

    def payload(self, digest: str | None, max_bytes: int | None = None) -> Payload:
        return read_payload(self.ledger.payloads, digest, max_bytes)

    def position_of(self, sequence: int) -> int:
        """An event's index in `events`. After a gap or a fork, this is not its sequence number."""
        for position, event in enumerate(self.events):
            if event.sequence == sequence:
                return position
        first, last = self.events[0].sequence, self.events[-1].sequence
        raise InputError(
            f"{self.masked_id} has no event {sequence}; its events go from {first} to {last}"
        )


def _parse_event(row: Row) -> RunEvent:
    fields = orjson.loads(row["body"])
    for name in (row["invalid_fields"] or "").split(", "):
        if name in FIELD_KINDS:
            del fields[name]
    sequence, kind = fields["sequence"], fields["type"]
    return RunEvent(row["record"], sequence, kind, row["status"], fields, row["action"])
