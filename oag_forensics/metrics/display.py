"""Metrics in words, text and JSON."""

from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from oag_forensics._util.text import counted, printable, shortened
from oag_forensics.metrics.comparison import ATTRIBUTION
from oag_forensics.metrics.definitions import TABLES
from oag_forensics.metrics.measuring import UNNAMED, Bucket, Measures
from oag_forensics.rendering.formatting import day, dollars, duration, percent
from oag_forensics.rendering.terminal import aligned, as_text
from oag_forensics.store.database import Row
from oag_forensics.store.masking import Mask
from oag_forensics.verify.integrity import Integrity

_ROWS_ON_SCREEN = 25
_COUNTS_OF = {
    "completion_rate": ("completed", "runs"),
    "abandonment_rate": ("abandoned", "runs"),
    "retry_rate": ("retries", "numbered_attempts"),
    "rejection_rate": ("rejections", "decisions"),
    "fallback_rate": ("fallbacks", "calls"),
    "replay_rate": ("replayed", "runs"),
    "failure_rate": ("failures", "attempts calls checks"),
    "acceptance": ("accepted_runs", "runs"),
    "first_pass_acceptance": ("first_pass_runs", "runs"),
}


class Unit(NamedTuple):
    show: Callable[[Any], str]
    number_format: str  # for an axis


def unit_of(measure: str) -> Unit:
    if "cost" in measure:
        return Unit(dollars, "$,.4~r")
    if measure in _COUNTS_OF or measure.endswith("_share"):
        return Unit(percent, ".1~%")
    if measure.endswith("_s"):
        return Unit(duration, ",.2~f")
    return Unit(lambda number: f"{number:,.0f}", ",d")


def in_words(row: Row, column: str) -> str:
    match value := row[column]:
        case None:
            return (
                UNNAMED
                if column in ("workflow", "tool", "model", "provider", "reason", "gate")
                else "-"
            )
        case datetime():
            return day(value)
        case date():
            return value.isoformat()
        case int() | float() | Decimal():
            return unit_of(column).show(value)
    return printable(str(value))


def detail_of(row: Row, measure: str) -> list[str]:
    """What must be known to read the figure: its counts, its interval and what it leaves out."""
    show, details = unit_of(measure).show, []
    if measure in _COUNTS_OF:
        part, wholes = _COUNTS_OF[measure]
        whole = next(name for name in wholes.split() if name in row)
        details.append(f"{row[part]:,} of {row[whole]:,} {whole.replace('_', ' ')}")
    if row.get(f"{measure}_low") is not None:
        details.append(
            f"95% interval {show(row[f'{measure}_low'])} to {show(row[f'{measure}_high'])}"
        )
    if measure.endswith("_per_accepted"):
        details.append(counted(row["accepted"], "accepted outcome"))
    if measure == "wait_median_s" and row["wait_p95_s"] is not None:
        details += [
            counted(row["timed_decisions"], "decision"),
            f"95% within {duration(row['wait_p95_s'])}",
        ]
    if "cost" in measure and row.get("unpriced_calls"):
        details.append(f"leaves out {counted(row['unpriced_calls'], 'unpriced call')}")
    return details


def left_out(measures: Measures) -> str:
    excluded, undated = measures.excluded_runs, measures.undated_runs
    sentence = "No run was left out as untrusted."
    if excluded:
        sentence = f"Left out: {counted(excluded, 'run')} that cannot be trusted."
    if undated:
        where = "this period" if measures.filter.period else "figures over time"
        sentence += f" Left out of {where}: {counted(undated, 'run')} with no start time."
    return sentence


def metrics_data(
    measures: Measures, integrity: Integrity, mask: Mask, by: Bucket | None
) -> dict[str, object]:
    return {
        "verdict": integrity.verdict,
        "filter": str(measures.filter.masked(mask)),
        "excluded_runs": measures.excluded_runs,
        "undated_runs": measures.undated_runs,
        "caveats": integrity.caveats,
        "attribution": ATTRIBUTION,
        "tables": {name: list(map(mask.row, measures.table(name, by))) for name in TABLES},
    }


def metrics_text(measures: Measures, integrity: Integrity, mask: Mask, by: Bucket | None) -> str:
    chosen = measures.filter.masked(mask)
    lines = [
        f"{integrity.verdict.upper()}  Metrics for {chosen}. {left_out(measures)}",
        *integrity.caveats,
    ]
    for name in TABLES:
        lines += ["", name, *(f"  {line}" for line in _table_lines(measures.table(name, by), mask))]
    return as_text([*lines, "", ATTRIBUTION])


def _table_lines(rows: list[Row], mask: Mask) -> Iterator[str]:
    if not rows:
        yield "nothing is recorded"
        return
    if "signature" in rows[0]:
        rows = sorted(rows, key=lambda row: -row["runs"])
    columns = [name for name in rows[0] if not name.endswith(("_low", "_high"))]
    shown = map(mask.row, rows[:_ROWS_ON_SCREEN])
    numbers = {place for place, name in enumerate(columns) if not isinstance(rows[0][name], str)}
    yield from aligned(
        [columns, *([_cell(row, name) for name in columns] for row in shown)], numbers
    )
    if len(rows) > _ROWS_ON_SCREEN:
        yield f"… and {counted(len(rows) - _ROWS_ON_SCREEN, 'more row')}; --json lists them all"


def _cell(row: Row, column: str) -> str:
    text = shortened(in_words(row, column), 70)
    if row.get(f"{column}_low") is None:
        return text
    show = unit_of(column).show
    return f"{text} ({show(row[f'{column}_low'])}-{show(row[f'{column}_high'])})"
