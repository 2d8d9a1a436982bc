"""The period and the filters of an audit or of metrics."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self

from oag_forensics._util.text import utc
from oag_forensics.errors import InputError
from oag_forensics.ledger.times import format_time

When = str | date | None
Names = str | Iterable[str] | None
_DAY, _MIDNIGHT = timedelta(days=1), time()


@dataclass(frozen=True)
class Period:
    """From `start` up to but not including `end`. None means no bound on that side."""

    start: datetime | None = None
    end: datetime | None = None

    @classmethod
    def of(cls, since: When, until: When) -> Self:
        """A date includes that whole day, in `until` too. A time with no offset is UTC."""
        period = cls(_moment(since, "since", 0), _moment(until, "until", 1))
        if period.start and period.end and period.start >= period.end:
            raise InputError("the period is empty: `since` must be earlier than `until`")
        return period

    def __bool__(self) -> bool:
        return bool(self.start or self.end)

    def __str__(self) -> str:
        words = []
        if start := self.start:
            words += ["from", f"{start:%Y-%m-%d}" if start.time() == _MIDNIGHT else utc(start)]
        if end := self.end:
            last_day = f"{end - _DAY:%Y-%m-%d} inclusive" if end.time() == _MIDNIGHT else None
            words += ["to", last_day or utc(end)]
        return " ".join(words) or "all dates"

    @property
    def arguments(self) -> list[str]:
        bounds = (("--since", self.start), ("--until", self.end))
        return [part for flag, moment in bounds if moment for part in (flag, format_time(moment))]


def _moment(value: When, name: str, days_after_a_date: int) -> datetime | None:
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str):
            text = value.strip().upper()
            value = (date if len(text) <= len("2026-07-01") else datetime).fromisoformat(text)
        if not isinstance(value, datetime):
            value = datetime.combine(value, _MIDNIGHT, UTC) + days_after_a_date * _DAY
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f"write `{name}` as 2026-07-01 or 2026-07-01T12:00:00Z, not {value!r}"
        ) from None


def as_names(given: Names) -> list[str]:
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))
