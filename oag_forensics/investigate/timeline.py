"""A run's events in order, each with the wait before it and the findings at it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from oag_forensics._util.text import shortened
from oag_forensics.investigate.loaded_run import LoadedRun, RunEvent
from oag_forensics.ledger.events import MODELS
from oag_forensics.ledger.times import parse_time
from oag_forensics.rendering.formatting import duration
from oag_forensics.rendering.terminal import section
from oag_forensics.store.database import Row

_LANES = {
    "model": "model",
    "tool": "tools",
    "approval": "approvals",
    "validation": "gates",
    "artifact": "gates",
}
_LONG_WAIT_SECONDS = 10


@dataclass(frozen=True)
class TimelineRow:
    """One event of a run's timeline.

    Attributes:
        place: The event's position in the run, counted from 0.
        after_s: The seconds since the event before it.
        lane: The timeline's column: `run`, `model`, `tools`, `approvals` or `gates`.
        findings: The codes of the findings and exceptions at this event.
    """

    place: int
    sequence: int
    time: datetime | None
    after_s: float | None
    lane: str
    type: str
    subject: str | None
    details: list[str]
    went_wrong: bool
    verified: bool
    findings: list[str]

    @property
    def long_wait(self) -> str | None:
        """The time since the event before, in words, if it is long enough to point out."""
        seconds = self.after_s or 0
        return duration(seconds) if seconds >= _LONG_WAIT_SECONDS else None


def timeline_rows(
    run: LoadedRun, findings: list[Row], positions: Iterable[int]
) -> Iterator[TimelineRow]:
    codes = defaultdict(list)
    for finding in findings:
        codes[finding["sequence"]].append(finding["code"])
    for position in positions:
        event = run.events[position]
        time = parse_time(event.get("timestamp"))
        before = parse_time(run.events[position - 1].get("timestamp")) if position else None
        kind, _, verb = event.type.partition(".")
        yield TimelineRow(
            place=position,
            sequence=event.sequence,
            time=time,
            after_s=(time - before).total_seconds() if time and before else None,
            lane=_LANES.get(kind, "run") if event.type in MODELS else "run",
            type=run.mask(event.type),
            subject=run.mask(event.subject),
            details=list(map(run.mask, _details(event))),
            went_wrong=verb in ("failed", "rejected", "abandoned"),
            verified=event.status == "verified",
            findings=codes[event.sequence],
        )


def _details(event: RunEvent) -> Iterator[str]:
    if (event.get("attempt") or 0) > 1:
        yield f"retry: attempt {event.get('attempt')}"
    if event.type in ("approval.granted", "approval.rejected"):
        yield f"by {event.fields['actor']}"
    for flag in filter(event.get, ("fallback", "fixture", "outcome_unknown")):
        yield flag.replace("_", " ")
    yield from filter(None, map(event.get, ("agent", "operation_id", "error", "reason")))


def timeline_lines(run: LoadedRun, headline: str, findings: list[Row]) -> Iterator[str]:
    yield f"{run.verdict.upper()}  {run.masked_id}: {headline}"
    listed = (f"  {f['code']} at event {f['sequence']}: {f['message']}" for f in findings)
    yield from section("Findings", listed)
    yield ""
    for row in timeline_rows(run, findings, range(len(run.events))):
        if row.long_wait:
            yield f"{'':7}… {row.long_wait}"
        marks = "".join(f"  ✕ {code}" for code in row.findings)
        what = shortened("  ".join(filter(None, [row.subject, "; ".join(row.details)])), 300)
        yield f"{row.sequence:>5}  {row.lane:<10}{row.type:<20}{what}{marks}".rstrip()
