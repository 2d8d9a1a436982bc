"""Small pieces of the sentences that we show to people."""

from collections.abc import Iterable
from datetime import UTC, datetime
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
    """Escape control and invisible characters, so that text cannot send codes to a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
