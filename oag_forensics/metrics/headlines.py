"""The figures at the top of the dashboard, and how they changed from an earlier period."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from oag_forensics._util.text import counted
from oag_forensics.metrics.formatting import unit_of, unpriced_calls
from oag_forensics.metrics.queries import MetricQueries
from oag_forensics.rendering.formatting import days, dollars
from oag_forensics.store.database import Row
from oag_forensics.store.filters import Period

# The title, table and column of each headline.
_HEADLINES = (
    ("Cost per accepted outcome", "cost", "cost_per_accepted"),
    ("Total spent", "cost", "cost_usd"),
    ("Spent on runs that delivered nothing", "cost", "undelivered_share"),
    ("Runs completed", "runs", "completion_rate"),
    ("Typical wait for approval", "approvals", "wait_median_s"),
)


@dataclass(frozen=True)
class Headline:
    """One of the figures at the top of the dashboard, as text.

    Attributes:
        title: What the figure is.
        value: The figure, or None if the ledger does not give one.
        basis: The counts behind the figure, or else why there is no figure.
        change: How the figure moved from the earlier period. This may be empty.
        note: What the figure leaves out. This may be empty.
    """

    title: str
    value: str | None
    basis: str
    change: str
    note: str


@dataclass(frozen=True)
class PeriodPair:
    """The chosen period and the one before it, or else the two halves of the chosen period."""

    earlier: MetricQueries
    later: MetricQueries
    is_halves: bool
    description: str


def describe_period(queries: MetricQueries) -> str:
    if (starts := queries.first_and_last_start) is None:
        return "This selection has no run with a date"
    chosen, covered = _format_days(*_bounds(queries, starts)), days(*starts)
    return chosen if chosen == covered else f"{chosen} (the runs in it date from {covered})"


def periods_to_compare(queries: MetricQueries) -> PeriodPair | None:
    if (starts := queries.first_and_last_start) is None:
        return None

    def between(start: datetime | None, end: datetime | None) -> MetricQueries:
        return queries.with_filter(period=Period(start, end))

    start, end = _bounds(queries, starts)
    length = end - start
    if queries.filter.period.start and start - datetime.min.replace(tzinfo=UTC) > length:
        previous = between(start - length, start)
        # The ledger must cover 90% of the previous period, or every total would seem to rise.
        all_time = between(None, None).first_and_last_start
        if previous.first_and_last_start and all_time and all_time[0] <= start - length * 0.9:
            text = f"The previous period is {_format_days(start - length, start)}."
            return PeriodPair(previous, between(start, end), is_halves=False, description=text)
    if length < timedelta(days=2):
        return None
    middle = start + length / 2
    first_half, second_half = between(start, middle), between(middle, end)
    if not (first_half.first_and_last_start and second_half.first_and_last_start):
        return None
    text = (
        "There is no full earlier period, so the second half of this period"
        f" ({_format_days(middle, end)}) is compared with the first half."
    )
    return PeriodPair(first_half, second_half, is_halves=True, description=text)


def build_headlines(queries: MetricQueries, periods: PeriodPair | None) -> list[Headline]:
    headlines = []
    for title, table, column in _HEADLINES:
        total = queries.total(table)
        note = _cost_note(total) if table == "cost" else ""
        if total[column] is None:
            headlines.append(Headline(title, None, _why_no_value(total, column), "", note))
        else:
            value = unit_of(column).format(total[column])
            change = _describe_change(periods, table, column) if periods else ""
            headlines.append(Headline(title, value, _basis(total, column), change, note))
    return headlines


def _bounds(queries: MetricQueries, starts: tuple[datetime, datetime]) -> tuple[datetime, datetime]:
    """The filter's start and end. A missing one becomes the first or last day with a run."""
    first_day, last_day = (datetime.combine(moment.date(), time(), UTC) for moment in starts)
    after_last_day = last_day + timedelta(days=1) if last_day.year < 9999 else last_day
    return queries.filter.period.start or first_day, queries.filter.period.end or after_last_day


def _format_days(start: datetime, end: datetime) -> str:
    return days(start, max(start, end - timedelta(microseconds=1)))


def _why_no_value(total: Row, column: str) -> str:
    match column:
        case "completion_rate":
            return "There are no runs."
        case "wait_median_s":
            return "No wait for an approval is recorded."
        case _ if total["cost_usd"] is None:
            return "No cost is recorded."
        case "cost_per_accepted":
            return "No accepted outcome is recorded."
    return "No spending is recorded for a run with a known outcome."


def _cost_note(total: Row) -> str:
    notes = []
    if total["unpriced_calls"]:
        notes.append(f"Leaves out {unpriced_calls(total['unpriced_calls'])}.")
    if total["ungraded_runs"]:
        notes.append(f"No outcome is known for {counted(total['ungraded_runs'], 'imported run')}.")
    return " ".join(notes)


def _basis(total: Row, column: str) -> str:
    match column:
        case "cost_per_accepted":
            return counted(total["accepted"], "accepted outcome")
        case "cost_usd" if total["estimated_calls"]:
            return f"includes estimates for {counted(total['estimated_calls'], 'call')}"
        case "undelivered_share":
            graded_cost = total["cost_usd"] - total["ungraded_cost_usd"]
            return f"{dollars(total['undelivered_cost_usd'])} of {dollars(graded_cost)}"
        case "completion_rate":
            return f"{total['completed']:,} of {counted(total['runs'], 'run')}"
        case "wait_median_s":
            return f"median of {counted(total['timed_decisions'], 'decision')}"
    return ""


def _describe_change(periods: PeriodPair, table: str, column: str) -> str:
    earlier, later = periods.earlier.total(table)[column], periods.later.total(table)[column]
    if earlier is None or later is None:
        return ""
    before, after = map(unit_of(column).format, (earlier, later))
    if before == after:
        return f"No change: {before} in both {'halves' if periods.is_halves else 'periods'}"
    direction = "▲ Up" if later > earlier else "▼ Down"
    if periods.is_halves:
        return f"{direction} from {before} in the first half to {after} in the second"
    return f"{direction} from {before} in the previous period"
