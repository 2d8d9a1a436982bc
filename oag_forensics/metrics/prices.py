"""Pricing the calls that recorded no cost: by the user's own table, or else by genai-prices."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from oag_forensics._util.files import Moment, Settings, StrPath, parse_toml, read_text
from oag_forensics.store.database import Database, Row

Rate = Annotated[Decimal, Field(ge=0, le=10**6)]
_LATEST = datetime(9999, 1, 1, tzinfo=UTC)
_UNPRICED = """
select record, provider, model, coalesce(timestamp, started_at) as moment, input_tokens,
       least(coalesce(cached_input_tokens, 0), input_tokens) as cached,
       coalesce(output_tokens, 0) as output_tokens
from facts.calls join (select run_id, started_at from trusted_runs) using (run_id)
where is_model and cost_usd is null and model is not null and input_tokens is not null
  and (output_tokens is not null or failed or model ilike '%embed%')
"""


class Price(Settings):
    """Dollars for a million tokens."""

    model: str
    provider: str | None = None
    input: Rate
    cached_input: Rate | None = None
    output: Rate
    not_before: Moment | None = None
    not_after: Moment | None = None

    def covers(self, provider: str | None, moment: datetime) -> bool:
        is_theirs = self.provider is None or self.provider.casefold() == (provider or "").casefold()
        return is_theirs and (self.not_before or moment) <= moment <= (self.not_after or moment)

    def of(self, call: Row) -> Decimal:
        cached_rate = self.input if self.cached_input is None else self.cached_input
        fresh: int = call["input_tokens"] - call["cached"]
        total: Decimal = (
            fresh * self.input + call["cached"] * cached_rate + call["output_tokens"] * self.output
        )
        return total / 10**6


class _PriceFile(Settings):
    prices: tuple[Price, ...]


def read_prices(path: StrPath | None) -> tuple[Price, ...]:
    if path is None:
        return ()
    text = read_text(Path(path).expanduser(), "price table")
    return parse_toml(text, _PriceFile, f"the price table {path}").prices


def create_estimates(database: Database, table: str, own: tuple[Price, ...]) -> None:
    @cache
    def own_for(model: str) -> list[Price]:
        """The most particular first: those that name a provider, and then the newest."""
        prices = [price for price in own if price.model.casefold() == model.casefold()]
        oldest = datetime.min.replace(tzinfo=UTC)
        return sorted(
            prices, key=lambda p: (p.provider is not None, p.not_before or oldest), reverse=True
        )

    rows = []
    for call in database.stream(_UNPRICED):
        moment = call["moment"] or _LATEST
        price = next(
            (p for p in own_for(call["model"]) if p.covers(call["provider"], moment)), None
        )
        cost = price.of(call) if price else _list_price(call, moment)
        if cost is not None:
            rows.append({"record": call["record"], "estimate": f"{cost:.12f}"})
    database.create(table, {"record": "bigint", "estimate": "decimal(28, 12)"}, rows)


def _list_price(call: Row, moment: datetime) -> Decimal | None:
    if (price_at := _listed(call["provider"], call["model"])) is None:
        return None
    from genai_prices import Usage

    usage = Usage(
        input_tokens=call["input_tokens"],  # genai-prices also counts the cached ones in this
        cache_read_tokens=call["cached"],
        output_tokens=call["output_tokens"],
    )
    with suppress(ValueError, LookupError):
        # An entry with no rates would come to nothing, and unknown is not free.
        cost: Decimal = price_at(moment).calc_price(usage)["total_price"]
        return cost if cost or not (call["input_tokens"] or call["output_tokens"]) else None
    return None


@cache
def _listed(provider: str | None, model: str) -> Callable[[datetime], Any] | None:
    """genai-prices ships its data, and fetches none unless it is asked to."""
    from genai_prices import Usage, calc_price

    for provider_id in dict.fromkeys((provider, None)):  # a gateway's name is no provider of theirs
        with suppress(LookupError, ValueError):
            return calc_price(
                Usage(input_tokens=1), model, provider_id=provider_id
            ).model.get_prices
    return None
