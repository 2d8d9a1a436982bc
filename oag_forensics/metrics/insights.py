"""The sentences under "What stands out" on the dashboard."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from typing import NamedTuple

from oag_forensics.metrics.comparison import CHEAPEST, DEARER
from oag_forensics.metrics.definitions import COMPARISONS
from oag_forensics.metrics.formatting import format_period, unpriced_calls
from oag_forensics.metrics.headlines import PeriodPair
from oag_forensics.metrics.queries import MetricQueries, TimeBucket, group_keys
from oag_forensics.rendering.formatting import dollars, duration, percent
from oag_forensics.store.database import Row

_UNNAMED = "the runs with no workflow name"
_MAX_OF_EACH_KIND = 2
_UNUSUAL_FACTOR = 3  # a figure stands out when it is this many times the usual one
_MAX_DAYS_IN_BUCKET = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}


class _Insight(NamedTuple):
    importance: float  # compared only between insights of the same kind
    text: str


def find_insights(queries: MetricQueries, periods: PeriodPair | None) -> list[str]:
    kinds = [
        *(_costlier_choices(queries.rows(name), subject) for name, subject in COMPARISONS.items()),
        _failure_spikes(queries, "tools", "tool", "attempts"),
        _failure_spikes(queries, "models", "provider", "calls"),
        _slowest_approver(queries.rows("approvers")),
        _largest_cost_change(periods) if periods else (),
    ]
    return [
        queries.masked_text(insight.text, 500)
        for kind in kinds
        for insight in sorted(kind, reverse=True)[:_MAX_OF_EACH_KIND]
    ]


def _costlier_choices(rows: list[Row], subject: str) -> Iterator[_Insight]:
    """Each model or prompt version that clearly costs more than the cheapest in its workflow."""
    prefix = "prompt " if subject == "prompt_version" else ""
    cheapest_in = {row["workflow"]: row for row in rows if row["verdict"] == CHEAPEST}
    for row in rows:
        if row["verdict"] == DEARER and (best := cheapest_in.get(row["workflow"])):
            name, best_name = prefix + row[subject], prefix + best[subject]
            contrast = "is cheaper per token but " if _is_cheaper_per_token(row, best) else ""
            yield _Insight(
                float(row["cost_usd"]),
                f"In {row['workflow'] or _UNNAMED}, {name} {contrast}costs more per accepted"
                f" outcome than {best_name}: {dollars(row['cost_per_accepted'])} compared with"
                f" {dollars(best['cost_per_accepted'])}. It succeeds on the first try in"
                f" {percent(row['first_pass_acceptance'])} of runs, and {best_name} in"
                f" {percent(best['first_pass_acceptance'])}.",
            )


def _is_cheaper_per_token(row: Row, other: Row) -> bool:
    if not (row["tokens"] and other["tokens"]):
        return False
    price, other_price = (float(each["cost_usd"] / each["tokens"]) for each in (row, other))
    return other_price > 1.1 * price


def _failure_spikes(
    queries: MetricQueries, table: str, subject: str, tries_column: str
) -> Iterator[_Insight]:
    """For each tool or provider, the time when it failed far more often than usual, if any."""
    bucket = queries.default_bucket
    failures: dict[str, Counter[date]] = defaultdict(Counter)
    tries: dict[str, Counter[date]] = defaultdict(Counter)
    for row in queries.rows(table, group_keys(table, bucket)):
        if row[subject] is not None and row["period"] is not None:
            failures[row[subject]][row["period"]] += row["failures"]
            tries[row[subject]][row["period"]] += row[tries_column]
    for name in tries:
        spike = _worst_periods(failures[name], tries[name], bucket)
        spike_failures = sum(failures[name][period] for period in spike)
        spike_tries = sum(tries[name][period] for period in spike)
        other_tries = tries[name].total() - spike_tries
        if other_tries < 30 or spike_failures < 5:  # too few to tell what is usual or unusual
            continue
        rate = spike_failures / spike_tries
        usual_rate = (failures[name].total() - spike_failures) / other_tries
        standard_error = math.sqrt(usual_rate / spike_tries)
        if rate > max(_UNUSUAL_FACTOR * usual_rate, usual_rate + 4 * standard_error):
            first, last = format_period(spike[0], bucket), format_period(spike[-1], bucket)
            when = first if first == last else f"starting {first} and ending {last}"
            yield _Insight(
                spike_failures,
                f"The {subject} {name} failed {spike_failures:,} of {spike_tries:,} {tries_column}"
                f" ({percent(rate)}) {when}. At other times its failure rate was"
                f" {percent(usual_rate)}.",
            )


def _worst_periods(
    failures: Mapping[date, int], tries: Mapping[date, int], bucket: TimeBucket
) -> list[date]:
    """The period with the most failures, and the adjoining periods that were nearly as bad."""
    worst = max(tries, key=lambda period: failures[period])
    rates = {period: failures[period] / tries[period] for period in tries}
    streaks: list[list[date]] = []
    for period in sorted(period for period in rates if rates[period] >= 0.75 * rates[worst]):
        if streaks and (period - streaks[-1][-1]).days <= _MAX_DAYS_IN_BUCKET[bucket]:
            streaks[-1].append(period)
        else:
            streaks.append([period])
    return next(streak for streak in streaks if worst in streak)


def _slowest_approver(rows: list[Row]) -> Iterator[_Insight]:
    approvers = [row for row in rows if row["timed_decisions"] >= 5]
    if len(approvers) > 1:
        slowest, *others = sorted(approvers, key=lambda row: -row["wait_median_s"])
        usual_wait = statistics.median(row["wait_median_s"] for row in others)
        if slowest["wait_median_s"] > _UNUSUAL_FACTOR * usual_wait > 0:
            yield _Insight(
                1,
                f"Approvals wait longest for {slowest['actor']}, who typically takes"
                f" {duration(slowest['wait_median_s'])}. Other approvers typically take"
                f" {duration(usual_wait)}.",
            )


def _largest_cost_change(periods: PeriodPair) -> Iterator[_Insight]:
    earlier, later = (
        {
            row["workflow"]: row
            for row in queries.rows("cost")
            if row["cost_per_accepted"] and row["accepted"] >= 10
        }
        for queries in (periods.earlier, periods.later)
    )
    changes = {
        workflow: row["cost_per_accepted"] / earlier[workflow]["cost_per_accepted"] - 1
        for workflow, row in later.items()
        if workflow in earlier
    }
    workflow, change = max(changes.items(), key=lambda item: abs(item[1]), default=(None, 0))
    if abs(change) >= 0.1:
        before, after = earlier[workflow], later[workflow]
        baseline = "the first half of the period" if periods.is_halves else "the previous period"
        text = (
            f"Cost per accepted outcome changed most in {workflow or _UNNAMED}. It"
            f" {'rose' if change > 0 else 'fell'} {abs(change):.0%} compared with {baseline}, from"
            f" {dollars(before['cost_per_accepted'])} to {dollars(after['cost_per_accepted'])}."
        )
        if unpriced := before["unpriced_calls"] + after["unpriced_calls"]:
            text += f" This leaves out {unpriced_calls(unpriced)}."
        yield _Insight(1, text)
