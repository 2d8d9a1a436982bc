"""The incident report: one offline page with a run's findings, notes, timeline and related runs."""

from collections import Counter

from oag_forensics.investigate.loaded_run import LoadedRun
from oag_forensics.investigate.payloads import MAX_SHOWN_BYTES, payload_text
from oag_forensics.investigate.related import RelatedRun
from oag_forensics.investigate.run_diff import RunDiff
from oag_forensics.investigate.summary import pick
from oag_forensics.investigate.timeline import timeline_rows
from oag_forensics.rendering.html import render
from oag_forensics.store.database import Row
from oag_forensics.store.pages import Page
from oag_forensics.version import __version__

_EVENTS_AT_EACH_END, _MAX_FINDINGS_PER_CODE = 500, 200
_RELATED_COLUMNS = ("run_id", "tenant", "related_by", "value", "outcome", "verdict", "exceptions")


def report_html(
    run: LoadedRun,
    headline: str,
    findings: list[Row],
    notes: list[Row],
    related: Page[RelatedRun],
    diff: RunDiff | None,
    include_payloads: bool,
) -> str:
    """The findings, notes and related runs must already be masked."""
    listed, total = _first_of_each_code(findings), len(run.events)
    marked = {each["sequence"] for each in (*notes, *listed)}
    positions = [
        position
        for position, event in enumerate(run.events)
        if min(position, total - 1 - position) < _EVENTS_AT_EACH_END or event.sequence in marked
    ]
    return render(
        "incident.html",
        run=run,
        headline=headline,
        version=__version__,
        findings=listed,
        finding_count=len(findings),
        notes=notes,
        rows=list(timeline_rows(run, findings, positions)),
        related=[pick(vars(each), *_RELATED_COLUMNS) for each in related],
        related_count=related.total,
        diff=diff,
        payloads=_titled_payloads(run, positions) if include_payloads else [],
    )


def _first_of_each_code(findings: list[Row]) -> list[Row]:
    """Thousands of findings of one kind would swell the page and bury the other kinds."""
    seen: Counter[str] = Counter()
    listed = []
    for finding in findings:
        seen[finding["code"]] += 1
        if seen[finding["code"]] <= _MAX_FINDINGS_PER_CODE:
            listed.append(finding)
    return listed


def _titled_payloads(run: LoadedRun, positions: list[int]) -> list[tuple[str, str]]:
    """Each payload once, under the first event that names it."""
    titles: dict[str, str] = {}
    for event in (run.events[position] for position in positions):
        for part, digest in event.digests():
            titles.setdefault(digest, f"Event {event.sequence}: {event.type}, {part}")
    return [
        (run.mask(title), payload_text(run.payload(digest, MAX_SHOWN_BYTES), run.mask))
        for digest, title in titles.items()
    ]
