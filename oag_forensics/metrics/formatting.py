"""Writes metric values as text, for the dashboard and for the terminal."""

from collections.abc import Callable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from oag_forensics._util.text import counted, printable, shortened
from oag_forensics.metrics.definitions import TABLES
from oag_forensics.metrics.queries import MetricQueries, TimeBucket, group_keys
from oag_forensics.rendering.formatting import day, dollars, duration, percent
from oag_forensics.rendering.terminal import aligned
from oag_forensics.store.database import Row

NOT_RECORDED = "not recorded"
_MAX_TERMINAL_ROWS = 25
_RATE_COLUMNS = {column for table in TABLES.values() for column in table.rates}
_NAME_COLUMNS = {"workflow", "tool", "model", "provider", "reason", "gate"}


class Unit(NamedTuple):
    format: Callable[[Any], str]
    axis_format: str  # in the d3-format language, which Vega uses


COUNT = Unit("{:,.0f}".format, ",d")
DOLLARS = Unit(dollars, "$,.4~r")
PERCENT = Unit(percent, ".1~%")
SECONDS = Unit(duration, ",.2~f")


def unit_of(column: str) -> Unit:
    if "cost" in column:
        return DOLLARS
    if column in _RATE_COLUMNS or column.endswith("_share"):
        return PERCENT
    return SECONDS if column.endswith("_s") else COUNT


def format_value(row: Row, column: str) -> str:
    match value := row[column]:
        case None:
            return NOT_RECORDED if column in _NAME_COLUMNS else "-"
        case datetime():
            return day(value)
        case int() | float() | Decimal():
            return unit_of(column).format(value)
    return str(value)


def format_period(start: date, bucket: TimeBucket) -> str:
    """A phrase such as "in the week of 10 Aug 2026"."""
    first_day = day(datetime.combine(start, time()))
    return {
        "day": f"on {first_day}",
        "week": f"in the week of {first_day}",
        "year": f"in {start.year}",
    }.get(bucket, f"in the {bucket} that began on {first_day}")


def supporting_details(table: str, row: Row, column: str) -> list[str]:
    """Phrases on a value's sample size, its 95% interval, and what it leaves out."""
    details = []
    if rate := TABLES[table].rates.get(column):
        details.append(f"{row[rate.part]:,} of {row[rate.whole]:,} {rate.whole.replace('_', ' ')}")
    if interval := _format_interval(row, column, " to "):
        details.append(f"likely range {interval}")
    if column.endswith("_per_accepted"):
        details.append(counted(row["accepted"], "accepted outcome"))
    if column == "wait_median_s" and row["wait_p95_s"] is not None:
        details.append(counted(row["timed_decisions"], "decision"))
        details.append(f"95% were made within {duration(row['wait_p95_s'])}")
    if "cost" in column and row.get("unpriced_calls"):
        details.append(f"leaves out {unpriced_calls(row['unpriced_calls'])}")
    return details


def unpriced_calls(count: int) -> str:
    return f"{counted(count, 'call')} with no known price"


def describe_left_out(queries: MetricQueries) -> str:
    excluded, undated = queries.excluded_runs, queries.undated_runs
    text = "No run was left out as untrustworthy."
    if excluded:
        text = f"The figures leave out {counted(excluded, 'run')} that cannot be trusted."
    if undated:
        subject = "This period leaves" if queries.filter.period else "Figures over time leave"
        text += f" {subject} out {counted(undated, 'run')} with no start time."
    return text


def terminal_table(queries: MetricQueries, table: str, by: TimeBucket | None) -> Iterator[str]:
    rows = queries.rows(table, group_keys(table, by))
    if not rows:
        yield "nothing is recorded"
        return
    if table == "incidents":
        rows = sorted(rows, key=lambda row: -row["runs"])
    columns = [name for name in rows[0] if not name.endswith(("_low", "_high"))]
    shown = [queries.tables.mask.row(row) for row in rows[:_MAX_TERMINAL_ROWS]]
    cells = [[_terminal_cell(row, name) for name in columns] for row in shown]
    numeric = {index for index, name in enumerate(columns) if not isinstance(rows[0][name], str)}
    yield from aligned([columns, *cells], numeric)
    if len(rows) > len(shown):
        yield f"… and {counted(len(rows) - len(shown), 'more row')}; --json lists them all"


def _terminal_cell(row: Row, column: str) -> str:
    text = shortened(printable(format_value(row, column)), 70)
    interval = _format_interval(row, column, "-")
    return f"{text} ({interval})" if interval else text


def _format_interval(row: Row, column: str, separator: str) -> str | None:
    if row.get(f"{column}_low") is None:
        return None
    return separator.join(unit_of(column).format(row[f"{column}_{end}"]) for end in ("low", "high"))
