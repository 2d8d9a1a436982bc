"""The events behind one item of an audit, such as an approval beside the action that ran."""

from dataclasses import dataclass

import orjson

from oag_forensics.audit.items import AuditItem
from oag_forensics.audit.results import AuditResults
from oag_forensics.errors import InputError
from oag_forensics.rendering.html import render
from oag_forensics.verify.chain import fields_of

_MAX_EVENTS = 4  # more would not fit side by side
_UNINFORMATIVE_FIELDS = ("run_id", "sequence", "type", "previous_digest", "step")
_FIELDS_THAT_SHOULD_AGREE = (
    "tool",
    "input_digest",
    "idempotency_key",
    "operation_id",
    "tenant",
    "contract_digest",
    "artifact_digest",
)
_EVENT_AND_ITS_APPROVALS = """
select list(sequence order by sequence) from action_events
where run_id = $1 and (sequence = $2 or type = 'approval.granted')
  and action in (select action from action_events where run_id = $1 and sequence = $2)
"""
_EVENTS = """
select sequence, type, body from events
where run_id = ? and list_contains(?::bigint[], sequence) order by sequence
"""


@dataclass(frozen=True)
class ItemEvidence:
    """The events behind an item, with credentials masked. A notebook shows them side by side.

    Attributes:
        title: The exception's message, or else the place of the item.
        headings: The sequence number and type of each event.
        events: The fields of each event, as text. If there are more than four events, only the
            first three and the last are given.
    """

    title: str
    headings: list[tuple[int, str]]
    events: list[dict[str, str]]

    @property
    def differing_fields(self) -> list[str]:
        """The fields, such as `input_digest`, that should agree between the events but do not."""
        return [
            name
            for name in _FIELDS_THAT_SHOULD_AGREE
            if len({event[name] for event in self.events if name in event}) > 1
        ]

    def as_html(self) -> str:
        """A table with a column for each event, in which the differing fields are marked."""
        names = dict.fromkeys(name for event in self.events for name in event)
        shown = [name for name in names if name not in _UNINFORMATIVE_FIELDS]
        return render("evidence.html", evidence=self, names=shown[:200])

    _repr_html_ = as_html


def evidence_of(audit: AuditResults, item: AuditItem) -> ItemEvidence:
    database, mask = audit.database, audit.mask
    # The item's own run id may be masked, so the real one is looked up by position.
    rows = database.rows(f"{audit.query(item.table)} where rowid = ?", [item.position])
    if [(mask(row["run_id"]), row["sequence"]) for row in rows] != [(item.run_id, item.sequence)]:
        raise InputError("this item belongs to another audit; take it from a list of this one")
    [row] = rows
    run_id, sequence = row["run_id"], row["sequence"]
    if run_id is None or sequence is None:
        return ItemEvidence(mask(row.get("message") or "This item is not an event."), [], [])
    sequences = (
        row.get("evidence")
        or database.value(_EVENT_AND_ITS_APPROVALS, [run_id, sequence])
        or [sequence]
    )
    events = database.rows(_EVENTS, [run_id, [*sequences[: _MAX_EVENTS - 1], sequences[-1]]])
    return ItemEvidence(
        title=mask(row.get("message")) or f"{item.run_id}, event {sequence}",
        headings=[(event["sequence"], mask(event["type"])) for event in events],
        events=[fields_of(orjson.dumps(mask(orjson.loads(event["body"])))) for event in events],
    )
