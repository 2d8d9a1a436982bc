"""Estimates the cost of calls that recorded none, from the user's prices or from genai-prices."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from oag_forensics._util.files import StrPath, read_text
from oag_forensics._util.settings import Moment, Settings, parse_toml
from oag_forensics.store.database import Database, Row

logger = logging.getLogger(__name__)

DollarsPerMillion = Annotated[Decimal, Field(ge=0, le=10**6)]
_FAR_FUTURE = datetime(9999, 1, 1, tzinfo=UTC)  # an undated call gets the latest price
# A call can be priced without an output count only if it failed or is an embedding.
_CALLS_TO_ESTIMATE = """
select record, provider, model, coalesce(timestamp, started_at) as moment, input_tokens,
       least(coalesce(cached_input_tokens, 0), input_tokens) as cached,
       coalesce(output_tokens, 0) as output_tokens
from facts.calls join (select run_id, started_at from trusted_runs) using (run_id)
where is_model and cost_usd is null and model is not null and input_tokens is not null
  and (output_tokens is not null or failed or model ilike '%embed%')
"""


class Price(Settings):
    """One entry of the user's price table, in dollars per million tokens."""

    model: str
    provider: str | None = None
    input: DollarsPerMillion
    cached_input: DollarsPerMillion | None = None
    output: DollarsPerMillion
    not_before: Moment | None = None
    not_after: Moment | None = None

    def covers(self, provider: str | None, moment: datetime) -> bool:
        if self.provider is not None and self.provider.casefold() != (provider or "").casefold():
            return False
        return (self.not_before or moment) <= moment <= (self.not_after or moment)

    def cost_of(self, call: Row) -> Decimal:
        cached_rate = self.input if self.cached_input is None else self.cached_input
        uncached: int = call["input_tokens"] - call["cached"]
        total: Decimal = (
            uncached * self.input
            + call["cached"] * cached_rate
            + call["output_tokens"] * self.output
        )
        return total / 10**6


class _PriceFile(Settings):
    prices: tuple[Price, ...]


def read_prices(path: StrPath | None) -> tuple[Price, ...]:
    if path is None:
        return ()
    text = read_text(Path(path).expanduser(), "price table")
    return parse_toml(text, _PriceFile, f"the price table {path}").prices


def create_estimates(database: Database, table: str, own_prices: tuple[Price, ...]) -> None:
    """Create `table`, with the `record` and the cost `estimate` of each call that has a price."""

    @cache
    def prices_for(model: str) -> list[Price]:
        """In order of preference: prices that name a provider first, and newer before older."""
        prices = [price for price in own_prices if price.model.casefold() == model.casefold()]
        oldest = datetime.min.replace(tzinfo=UTC)
        return sorted(
            prices, key=lambda p: (p.provider is not None, p.not_before or oldest), reverse=True
        )

    rows = []
    for call in database.stream(_CALLS_TO_ESTIMATE):
        moment = call["moment"] or _FAR_FUTURE
        price = next(
            (p for p in prices_for(call["model"]) if p.covers(call["provider"], moment)), None
        )
        cost = price.cost_of(call) if price else _cost_at_list_price(call, moment)
        if cost is not None:
            rows.append({"record": call["record"], "estimate": f"{cost:.12f}"})
    database.create(table, {"record": "bigint", "estimate": "decimal(28, 12)"}, rows)
    logger.debug("Estimated the cost of %d model calls", len(rows))


def _cost_at_list_price(call: Row, moment: datetime) -> Decimal | None:
    if (prices_at := _list_prices(call["provider"], call["model"])) is None:
        return None
    from genai_prices import Usage  # noqa: PLC0415 (slow to import)

    usage = Usage(
        input_tokens=call["input_tokens"],  # like the ledger, this includes the cached tokens
        cache_read_tokens=call["cached"],
        output_tokens=call["output_tokens"],
    )
    with suppress(ValueError, LookupError):
        # An entry that lists no rates gives a total of 0, which means unknown and not free.
        cost: Decimal = prices_at(moment).calc_price(usage)["total_price"]
        return cost if cost or not (call["input_tokens"] or call["output_tokens"]) else None
    return None


@cache
def _list_prices(provider: str | None, model: str) -> Callable[[datetime], Any] | None:
    """A function from a date to the model's prices. This uses bundled data, not the network."""
    from genai_prices import Usage, calc_price  # noqa: PLC0415 (slow to import)

    # The recorded provider may be a gateway that genai-prices does not know, so try without it too.
    for provider_id in dict.fromkeys((provider, None)):
        with suppress(LookupError, ValueError):
            match = calc_price(Usage(input_tokens=1), model, provider_id=provider_id)
            return match.model.get_prices
    return None
