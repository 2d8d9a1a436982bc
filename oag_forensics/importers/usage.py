"""The tokens and the cost that one span states."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import NamedTuple, TypeVar

from oag_forensics.importers.conventions import NAMES
from oag_forensics.importers.notes import Note, Notes
from oag_forensics.importers.values import Json, first, whole_number

MAX_TOKENS = 10**12
MAX_COST = 10**9

_Number = TypeVar("_Number")


class Usage(NamedTuple):
    """In the ledger's terms: the input includes what was read from and written to a cache."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: Decimal | None = None

    @property
    def has_tokens(self) -> bool:
        return bool(self.input_tokens or self.output_tokens)


def usage_of(attributes: Json, notes: Notes) -> Usage:
    def read(fact: str, parse: Callable[[object], _Number | None]) -> _Number | None:
        if (written := first(attributes, *NAMES[fact])) is None:
            return None
        if (number := parse(written)) is None:
            notes[Note.UNREADABLE_NUMBERS] += 1
        return number

    tokens_in, tokens_out = read("input_tokens", _count), read("output_tokens", _count)
    cache_read, total = read("cache_read", _count), read("total_tokens", _count)
    cache = (cache_read or 0) + (read("cache_write", _count) or 0)
    reasoning = read("reasoning_tokens", _count) or 0
    # Emitters pass on their provider's habit under the same names, so the sums must tell
    # whether cached and reasoning tokens are inside the input and the output or beside them.
    beside = (total or 0) - (tokens_in or 0) - (tokens_out or 0)
    if cache and (beside in (cache, cache + reasoning) or cache > (tokens_in or 0)):
        tokens_in, beside = (tokens_in or 0) + cache, beside - cache
    if reasoning and beside == reasoning:
        tokens_out = (tokens_out or 0) + reasoning

    cost = read("cost", _dollars)
    cost_in, cost_out = read("input_cost", _dollars), read("output_cost", _dollars)
    if cost is None and cost_in is not None and (cost_out is not None or not tokens_out):
        cost = cost_in + (cost_out or 0)
    return Usage(tokens_in, cache_read, tokens_out, cost)


def _count(value: object) -> int | None:
    number = whole_number(value)
    return number if number is not None and number <= MAX_TOKENS else None


def _dollars(value: object) -> Decimal | None:
    if type(value) not in (str, int, float):
        return None
    try:
        amount = Decimal(str(value))
        # A ledger's amounts have no sign, and -0.0 would keep its own.
        return round(abs(amount), 12).normalize() if 0 <= amount <= MAX_COST else None
    except InvalidOperation:
        return None
