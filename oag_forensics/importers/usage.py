"""The tokens and the cost that one span states."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import NamedTuple, TypeVar

from oag_forensics.importers.conventions import ATTRIBUTE_NAMES
from oag_forensics.importers.report import ImportNote, NoteCounts
from oag_forensics.importers.values import JsonObject, first_of, whole_number

MAX_TOKENS = 10**12
MAX_COST = 10**9

_Number = TypeVar("_Number")


class SpanUsage(NamedTuple):
    """As in the ledger, `input_tokens` includes the tokens read from or written to a cache."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: Decimal | None = None

    @property
    def has_tokens(self) -> bool:
        return bool(self.input_tokens or self.output_tokens)


def usage_of(attributes: JsonObject, notes: NoteCounts) -> SpanUsage:
    def read(fact: str, parse: Callable[[object], _Number | None]) -> _Number | None:
        if (written := first_of(attributes, *ATTRIBUTE_NAMES[fact])) is None:
            return None
        if (number := parse(written)) is None:
            notes[ImportNote.UNREADABLE_NUMBERS] += 1
        return number

    tokens_in, tokens_out = read("input_tokens", _count), read("output_tokens", _count)
    cache_read, total = read("cache_read", _count), read("total_tokens", _count)
    cache = (cache_read or 0) + (read("cache_write", _count) or 0)
    reasoning = read("reasoning_tokens", _count) or 0
    # Some providers include cached and reasoning tokens in the input and output counts and some do
    # not, under the same attribute names. The stated total shows which kind this is.
    left_over = (total or 0) - (tokens_in or 0) - (tokens_out or 0)
    if cache and (left_over in (cache, cache + reasoning) or cache > (tokens_in or 0)):
        tokens_in, left_over = (tokens_in or 0) + cache, left_over - cache
    if reasoning and left_over == reasoning:
        tokens_out = (tokens_out or 0) + reasoning

    cost = read("cost", _dollars)
    cost_in, cost_out = read("input_cost", _dollars), read("output_cost", _dollars)
    if cost is None and cost_in is not None and (cost_out is not None or not tokens_out):
        cost = cost_in + (cost_out or 0)
    return SpanUsage(tokens_in, cache_read, tokens_out, cost)


def _count(value: object) -> int | None:
    number = whole_number(value)
    return number if number is not None and number <= MAX_TOKENS else None


def _dollars(value: object) -> Decimal | None:
    if type(value) not in (str, int, float):
        return None
    try:
        amount = Decimal(str(value))
        # `abs` turns -0.0 into 0, because the ledger does not accept a sign.
        return round(abs(amount), 12).normalize() if 0 <= amount <= MAX_COST else None
    except InvalidOperation:
        return None
