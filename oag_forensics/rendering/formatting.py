"""Money, shares, durations, dates and table cells as people read them."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal

from oag_forensics._util.text import printable, shortened

_MAX_TABLE_ROWS = 200


def dollars(amount: Decimal | float) -> str:
    """Whole dollars from $1,000, cents from $1, and three significant figures below that."""
    size = abs(float(amount))
    places = (
        0 if size >= 1000 else 2 if size >= 1 or size == 0 else 2 - math.floor(math.log10(size))
    )
    return f"{'-' if amount < 0 else ''}${size:,.{places}f}"


def percent(share: float) -> str:
    """Never rounds to 0% or 100%, because those would claim "never" or "always"."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float) -> str:
    """The two largest units, as in "3 h 20 min"."""
    if seconds < 0:
        return f"-{duration(-seconds)}"
    if seconds < 59.5:
        return f"{seconds:.2g} s"
    if round(seconds) < 600:
        return _two_units(*divmod(round(seconds), 60), "min", "s")
    if round(seconds / 60) < 60:
        return f"{round(seconds / 60)} min"
    if round(seconds / 60) < 24 * 60:
        return _two_units(*divmod(round(seconds / 60), 60), "h", "min")
    return _two_units(*divmod(round(seconds / 3600), 24), "d", "h")


def _two_units(whole: int, rest: int, larger: str, smaller: str) -> str:
    return f"{whole:,} {larger} {rest} {smaller}" if rest else f"{whole:,} {larger}"


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


def days(first: datetime, last: datetime) -> str:
    return day(first) if first.date() == last.date() else f"{day(first)} to {day(last)}"


def table_cells(rows: Sequence[Mapping[str, object]]) -> list[list[str]]:
    """The headings and the first rows of a table, as text. It is empty if there are no rows."""
    headings = [[name.replace("_", " ") for name in row] for row in rows[:1]]
    return headings + [list(map(_cell_text, row.values())) for row in rows[:_MAX_TABLE_ROWS]]


def _cell_text(value: object) -> str:
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else printable(shortened(str(value), 600))
