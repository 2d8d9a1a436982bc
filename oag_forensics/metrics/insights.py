"""Headline figures against an earlier period, and sentences on what stands out."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from oag_forensics._util.text import counted
from oag_forensics.metrics.comparison import CHEAPEST, DEARER, FEWEST_RUNS
from oag_forensics.metrics.definitions import COMPARISONS
from oag_forensics.metrics.measuring import Bucket, Measures
from oag_forensics.rendering.formatting import day, days, dollars, duration, percent
from oag_forensics.store.database import Row
from oag_forensics.store.filters import Period

_MOST_OF_A_KIND = 2
_STANDS_OUT = 3  # times the usual figure
_NEARLY = 0.75
_MOST_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_NOTABLE_CHANGE = 0.1


@dataclass(frozen=True)
class Figure:
    title: str
    table: str
    measure: str
    show: Callable[[Any], str]
    absent: str


FIGURES = (
    Figure(
        "Cost per accepted outcome",
        "cost",
        "cost_per_accepted",
        dollars,
        "No cost, or no accepted outcome, is recorded.",
    ),
    Figure("Total spent", "cost", "cost_usd", dollars, "No cost is recorded."),
    Figure(
        "Spent on runs that delivered nothing",
        "cost",
        "undelivered_share",
        percent,
        "No cost is recorded.",
    ),
    Figure("Runs completed", "runs", "completion_rate", percent, "There are no runs."),
    Figure(
        "Typical wait for approval",
        "approvals",
        "wait_median_s",
        duration,
        "No timed approval is recorded.",
    ),
)


@dataclass(frozen=True)
class Change:
    """Two stretches of time to compare."""

    earlier: Measures
    later: Measures
    is_of_halves: bool

    @property
    def earlier_name(self) -> str:
        return "the first half" if self.is_of_halves else "the previous period"

    @property
    def description(self) -> str:
        earlier, later = (dates_of(each.filter.period) for each in (self.earlier, self.later))
        if self.is_of_halves:
            return (
                f"With no full period before, the second half ({later}) is set against the first."
            )
        return f"The previous period is {earlier}."


def whole_period(measures: Measures) -> Period | None:
    """The chosen period, with an open end closed at the first or last day that has a run."""
    if measures.span is None:
        return None
    first, last = (datetime.combine(moment.date(), time(), UTC) for moment in measures.span)
    chosen = measures.filter.period
    return Period(chosen.start or first, chosen.end or last + timedelta(days=last.year < 9999))


def dates_of(period: Period) -> str:
    assert period.start
    assert period.end
    return days(period.start, max(period.start, period.end - timedelta(microseconds=1)))


def change_in(measures: Measures) -> Change | None:
    if (period := whole_period(measures)) is None or period.start is None or period.end is None:
        return None
    length = period.end - period.start
    if measures.filter.period.start and period.start - datetime.min.replace(tzinfo=UTC) > length:
        previous = measures.narrowed(period=Period(period.start - length, period.start))
        # A ledger that begins well into that period would make everything look like a rise.
        ever = measures.narrowed(period=Period()).span
        if previous.span and ever and ever[0] <= period.start - length * 0.9:
            return Change(previous, measures.narrowed(period=period), is_of_halves=False)
    if length < 2 * timedelta(days=1):
        return None
    middle = period.start + length / 2
    first, second = (
        measures.narrowed(period=half)
        for half in (Period(period.start, middle), Period(middle, period.end))
    )
    return Change(first, second, is_of_halves=True) if first.span and second.span else None


def headlines(measures: Measures, change: Change | None) -> list[Row]:
    stretches = [measures, *([change.earlier, change.later] if change else [])]
    totals = [{t: each.total(t) for t in {f.table for f in FIGURES}} for each in stretches]
    cards = []
    for figure in FIGURES:
        value, *compared = (total[figure.table][figure.measure] for total in totals)
        cards.append(
            {
                "title": figure.title,
                "value": None if value is None else figure.show(value),
                "absent": _why_absent(figure, totals[0][figure.table]),
                "basis": _basis(figure, totals[0][figure.table]),
                "change": change and None not in compared and _compared(figure, change, *compared),
                "caveat": figure.table == "cost" and _cost_caveat(totals[0]["cost"]),
            }
        )
    return cards


def _why_absent(figure: Figure, total: Row) -> str:
    if figure.measure == "undelivered_share" and total["cost_usd"] is not None:
        return "Nothing is recorded as spent on a run with a known outcome."
    return figure.absent


def _cost_caveat(total: Row) -> str:
    unpriced, ungraded = total["unpriced_calls"], total["ungraded_runs"]
    caveats = (
        unpriced and f"Leaves out {counted(unpriced, 'unpriced call')}.",
        ungraded and f"No outcome is known for {counted(ungraded, 'imported run')}.",
    )
    return " ".join(filter(None, caveats))


def _basis(figure: Figure, total: Row) -> str:
    match figure.measure:
        case "cost_per_accepted":
            return counted(total["accepted"] or 0, "accepted outcome")
        case "cost_usd" if total["estimated_calls"]:
            return f"{counted(total['estimated_calls'], 'call')} priced from a list"
        case "undelivered_share" if total["cost_usd"] is not None:
            graded = total["cost_usd"] - total["ungraded_cost_usd"]
            return f"{dollars(total['undelivered_cost_usd'])} of {dollars(graded)}"
        case "completion_rate":
            return f"{total['completed']:,} of {counted(total['runs'], 'run')}"
        case "wait_median_s":
            return f"median of {counted(total['timed_decisions'], 'decision')}"
    return ""


def _compared(figure: Figure, change: Change, earlier: Any, later: Any) -> str:
    before, after = figure.show(earlier), figure.show(later)
    arrow = "=" if before == after else "▲" if later > earlier else "▼"
    if change.is_of_halves:
        return f"{arrow} from {before} in the first half to {after} in the second"
    return f"{arrow} from {before} in the previous period"


def sentences(
    measures: Measures, change: Change | None, tables: Callable[..., list[Row]]
) -> list[str]:
    """`tables` is `measures.table`, or a cache of it."""
    kinds = [
        *(_cheaper(tables(name), subject) for name, subject in COMPARISONS.items()),
        _bad_spells(tables("tools", measures.bucket), measures.bucket, "tool", "attempts"),
        _bad_spells(tables("models", measures.bucket), measures.bucket, "provider", "calls"),
        _slow_approvers(tables("approvers")),
        _moved(change) if change else (),
    ]
    strongest = (sorted(kind, reverse=True)[:_MOST_OF_A_KIND] for kind in kinds)
    return [sentence for kind in strongest for _, sentence in kind]


def period_name(start: date, bucket: Bucket) -> str:
    first = day(datetime.combine(start, time()))
    return {
        "day": f"on {first}",
        "week": f"in the week of {first}",
        "year": f"in {start.year}",
    }.get(bucket, f"in the {bucket} from {first}")


_Scored = Iterator[tuple[float, str]]


def _cheaper(rows: list[Row], subject: str) -> _Scored:
    kind = "prompt " if subject == "prompt_version" else ""
    for best in (row for row in rows if row["verdict"] == CHEAPEST):
        for row in rows:
            if row["verdict"] == DEARER and row["workflow"] == best["workflow"]:
                is_deceptive = (
                    row["tokens"]
                    and best["tokens"]
                    and row["cost_usd"] / row["tokens"] * 11
                    < best["cost_usd"] / best["tokens"] * 10
                )
                yield (
                    float(row["cost_usd"]),
                    f"In {row['workflow']}, {kind}{row[subject]}"
                    f"{' is cheaper per token but' if is_deceptive else ''} costs"
                    f" {dollars(row['cost_per_accepted'])} per accepted outcome, against"
                    f" {dollars(best['cost_per_accepted'])} for {kind}{best[subject]}."
                    f" {percent(row['first_pass_acceptance'])} of its runs pass at the first try,"
                    f" against {percent(best['first_pass_acceptance'])}.",
                )


def _bad_spells(rows: list[Row], bucket: Bucket, subject: str, unit: str) -> _Scored:
    """The one spell in which a tool or provider failed far more often than in all the others."""
    periods: dict[str, dict[date, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    for row in rows:
        if row[subject] is not None and row["period"] is not None:
            counts = periods[row[subject]][row["period"]]
            counts[:] = counts[0] + row["failures"], counts[1] + row[unit]
    for name, counts_in in periods.items():
        spell = _worst_spell(counts_in, bucket)
        failures, tries = (sum(counts_in[start][n] for start in spell) for n in (0, 1))
        other_failures, other_tries = (
            sum(c[n] for c in counts_in.values()) - own for n, own in enumerate((failures, tries))
        )
        if other_tries < FEWEST_RUNS or failures < 5:
            continue
        usual = other_failures / other_tries
        if failures / tries > max(_STANDS_OUT * usual, usual + 4 * (usual / tries) ** 0.5):
            yield (
                failures,
                f"The {subject} {name} failed {failures:,} of {tries:,} {unit}"
                f" ({percent(failures / tries)}) {_spell_name(spell, bucket)}, against"
                f" {percent(usual)} at other times.",
            )


def _worst_spell(counts_in: dict[date, list[int]], bucket: Bucket) -> list[date]:
    """The period with the most failures, and those around it that were nearly as bad."""
    worst = max(counts_in, key=lambda start: counts_in[start][0])

    def rate(start: date) -> float:
        failures, tries = counts_in[start]
        return failures / tries

    spells: list[list[date]] = []
    for start in sorted(each for each in counts_in if rate(each) >= _NEARLY * rate(worst)):
        if spells and (start - spells[-1][-1]).days <= _MOST_DAYS[bucket]:
            spells[-1].append(start)
        else:
            spells.append([start])
    return next(spell for spell in spells if worst in spell)


def _spell_name(spell: list[date], bucket: Bucket) -> str:
    first, last = (period_name(start, bucket) for start in (spell[0], spell[-1]))
    return first if first == last else f"starting {first} and ending {last}"


def _slow_approvers(rows: list[Row]) -> _Scored:
    timed = [row for row in rows if row["timed_decisions"] >= 5]
    if len(timed) > 1:
        slowest, *others = sorted(timed, key=lambda row: -row["wait_median_s"])
        usual = statistics.median(row["wait_median_s"] for row in others)
        if slowest["wait_median_s"] > _STANDS_OUT * usual > 0:
            yield (
                1,
                f"Work waits longest for {slowest['actor']}: typically"
                f" {duration(slowest['wait_median_s'])}, against {duration(usual)} for the others.",
            )


def _moved(change: Change) -> _Scored:
    earlier = {row["workflow"]: row for row in change.earlier.table("cost")}
    moves = []
    for now in change.later.table("cost"):
        before = earlier.get(now["workflow"])
        if before and all(r["cost_per_accepted"] and r["accepted"] >= 10 for r in (before, now)):
            moves.append((now["cost_per_accepted"] / before["cost_per_accepted"] - 1, before, now))
    if moves:
        share, before, now = max(moves, key=lambda move: abs(move[0]))
        unpriced = before["unpriced_calls"] + now["unpriced_calls"]
        if abs(share) >= _NOTABLE_CHANGE:
            yield (
                1,
                f"Cost per accepted outcome moved most in {now['workflow']}:"
                f" {'up' if share > 0 else 'down'} {abs(share):.0%} on {change.earlier_name}, from"
                f" {dollars(before['cost_per_accepted'])} to {dollars(now['cost_per_accepted'])}"
                + (f" (without {counted(unpriced, 'unpriced call')})." if unpriced else "."),
            )
