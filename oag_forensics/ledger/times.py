"""RFC 3339 times, read to the microsecond."""

import re
from datetime import UTC, datetime, timedelta

# The `as_time` SQL macro and the JSON Schema use this pattern too.
TIME_PATTERN = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ]([01][0-9]|2[0-3]):[0-5][0-9]:([0-5][0-9]|60)(\.[0-9]{1,9})?"
    r"([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"
)
_TIME = re.compile(TIME_PATTERN)
CLOCK_ALLOWANCE = timedelta(minutes=5)  # how far honest clocks may differ, or be set back


def parse_time(value: object) -> datetime | None:
    """Returns None unless `value` is RFC 3339 text: an invalid optional field counts as missing."""
    if not isinstance(value, str) or not _TIME.fullmatch(value):
        return None
    if value[17] == "6":  # a leap second, which Python cannot hold
        value = f"{value[:17]}59{value[19:]}"
    try:
        return datetime.fromisoformat(value.upper())
    except ValueError:
        return None


def format_time(moment: datetime) -> str:
    if moment.utcoffset() is None:
        raise ValueError("a time needs a time zone")
    precision = "microseconds" if moment.microsecond % 1000 else "milliseconds"
    return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def now() -> datetime:
    return datetime.now(UTC)
