"""The incident report: one run's findings, notes and timeline in an offline page."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from oag_forensics._util.files import StrPath
from oag_forensics.investigate.comparisons import cell_text, divergence_of
from oag_forensics.investigate.context import LARGEST_SHOWN
from oag_forensics.investigate.differences import RunDiff
from oag_forensics.investigate.notes import Note
from oag_forensics.investigate.record import Payload, RunRecord, payload_of
from oag_forensics.investigate.timeline import (
    LANES,
    headline_of,
    payload_text,
    timeline_rows,
    wait_of,
)
from oag_forensics.ledger.inputs import Inputs
from oag_forensics.rendering.html import render
from oag_forensics.rendering.output import checked_output, writing
from oag_forensics.store.database import Row
from oag_forensics.verify.integrity import Integrity
from oag_forensics.version import __version__

_AT_EACH_END, _MOST_OF_A_CODE = 500, 200
_RELATED_COLUMNS = ("run_id", "tenant", "related_by", "value", "outcome", "verdict", "exceptions")


class Inquiry(NamedTuple):
    """What is known about the run, beside its own events."""

    findings: list[Row]
    notes: list[Note]
    related: list[Row]
    diff: RunDiff | None


def write_incident(
    run: RunRecord,
    integrity: Integrity,
    inputs: Inputs,
    inquiry: Inquiry,
    to: StrPath,
    include_payloads: bool,
) -> None:
    path, mask, total = checked_output(inputs, to, ".html"), run.tables.mask, len(run.entries)
    findings, notes, related, diff = inquiry
    listed = _first_of_each_code(findings)
    marked = {note.sequence for note in notes} | {finding["sequence"] for finding in listed}
    places = [
        place
        for place, entry in enumerate(run.entries)
        if min(place, total - 1 - place) < _AT_EACH_END or entry.sequence in marked
    ]
    page = render(
        "incident.html",
        integrity=integrity,
        version=__version__,
        run_id=mask(run.id),
        verdict=run.summary["verdict"],
        headline=mask(headline_of(run)),
        findings=list(map(mask.row, listed)),
        finding_count=len(findings),
        notes=[mask.row(note.model_dump()) for note in notes],
        rows=list(map(mask.row, timeline_rows(run, findings, places))),
        total=total,
        lanes=LANES,
        wait_of=wait_of,
        related=[_cells(mask.row(row), _RELATED_COLUMNS) for row in related],
        related_columns=[name.replace("_", " ") for name in _RELATED_COLUMNS],
        more_related=related[0]["_total"] - len(related) if related else 0,
        comparison=diff and mask(divergence_of(diff)),
        versions=[_cells(mask.row(row), list(row)) for row in diff.versions] if diff else [],
        payloads=_payloads(run, places) if include_payloads else [],
    )
    with writing(path) as file:
        file.write(page.encode())


def _cells(row: Row, columns: Sequence[str]) -> list[str]:
    return [cell_text(row[name]) for name in columns]


def _first_of_each_code(findings: list[Row]) -> list[Row]:
    """So that thousands of one kind neither swell the page nor crowd out another kind."""
    seen: Counter[str] = Counter()
    listed = []
    for finding in findings:
        seen[finding["code"]] += 1
        if seen[finding["code"]] <= _MOST_OF_A_CODE:
            listed.append(finding)
    return listed


def _payloads(run: RunRecord, places: list[int]) -> list[tuple[str, str]]:
    mask = run.tables.mask
    first_named: dict[str, tuple[int, str]] = {}
    for entry in map(run.entries.__getitem__, reversed(places)):
        first_named |= {
            digest: (entry.sequence, f"{entry.type}, {part}") for part, digest in entry.digests()
        }

    def masked(payload: Payload) -> Payload:
        if payload.data is None:
            return payload
        value = payload.value
        if isinstance(value, bytes):
            return Payload(mask(value.decode(errors="replace")).encode())
        return Payload(json.dumps(mask(value)).encode())

    return [
        (
            mask(f"Event {sequence}: {what}"),
            payload_text(masked(payload_of(run.store, digest, LARGEST_SHOWN))),
        )
        for digest, (sequence, what) in sorted(first_named.items(), key=lambda each: each[1])
    ]
