"""Small pieces of the sentences that we show to people."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from difflib import get_close_matches


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def utc(moment: datetime) -> str:
    try:
        return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    except OverflowError:  # its offset takes it past year 1 or 9999
        return moment.isoformat(" ", "seconds")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause to append to an error about `name`; empty when nothing is close."""
    by_folded = {each.casefold(): each for each in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[close[0]]!r}?" if close else ""


def printable(text: str) -> str:
    """Spell out control and invisible characters, so that text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def dollars(amount: Decimal | float) -> str:
    """Cents, or three significant figures for less than a dollar."""
    size = abs(float(amount))
    places = (
        0 if size >= 1000 else 2 if size >= 1 or size == 0 else 2 - math.floor(math.log10(size))
    )
    return f"{'-' if amount < 0 else ''}${size:,.{places}f}"


def percent(share: float) -> str:
    """Something rare is never rounded to none, nor nearly all to all."""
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
