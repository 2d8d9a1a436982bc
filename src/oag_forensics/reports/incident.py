"""The incident report: one run's findings, notes and timeline in an offline page."""

import json
from collections import Counter

from oag_forensics.database import Row
from oag_forensics.files import StrPath
from oag_forensics.inputs import Inputs
from oag_forensics.investigate.context import LARGEST_SHOWN
from oag_forensics.investigate.notes import Note
from oag_forensics.investigate.record import Payload, RunRecord, payload_of
from oag_forensics.investigate.search import RELATED
from oag_forensics.reports.output import checked_output, writing
from oag_forensics.verify.integrity import Integrity
from oag_forensics.version import __version__
from oag_forensics.views.html import render
from oag_forensics.views.timeline import LANES, headline_of, payload_text, timeline_rows, wait_of
from oag_forensics.words import printable, shortened

_AT_EACH_END, _MOST_OF_A_CODE, _MOST_RELATED = 500, 200, 50


def write_incident(
    run: RunRecord,
    integrity: Integrity,
    inputs: Inputs,
    findings: list[Row],
    notes: list[Note],
    to: StrPath,
    include_payloads: bool,
) -> None:
    path, mask, total = checked_output(inputs, to, ".html"), run.tables.mask, len(run.entries)
    listed = _first_of_each_code(findings)
    marked = {note.sequence for note in notes} | {finding["sequence"] for finding in listed}
    places = [
        place
        for place, entry in enumerate(run.entries)
        if min(place, total - 1 - place) < _AT_EACH_END or entry.sequence in marked
    ]
    first_related = f"select *, count(*) over () as total from ({RELATED}) limit {_MOST_RELATED}"
    related = run.tables.failures.rows(first_related, [run.id])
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
        related=[
            [
                printable(shortened(row[name], 200))
                for name in ("run_id", "related_by", "value", "outcome")
            ]
            for row in map(mask.row, related)
        ],
        more_related=related[0]["total"] - len(related) if related else 0,
        payloads=_payloads(run, places) if include_payloads else [],
    )
    with writing(path) as file:
        file.write(page.encode())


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
