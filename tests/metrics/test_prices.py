"""Estimating the cost of calls that recorded none."""

from decimal import Decimal

import pytest

from tests.forge import ABSENT
from tests.metrics.helpers import model_call, run_events

TOKENS = {
    "cost_usd": ABSENT,
    "input_tokens": 1000,
    "cached_input_tokens": 400,
    "output_tokens": 100,
}


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"provider": "openai", "model": "gpt-4o"}, Decimal("0.003")),
        ({"provider": "our-gateway", "model": "gpt-4o"}, Decimal("0.003")),
        ({"model": "o3", "timestamp": "2025-05-01T00:00:00Z"}, Decimal("0.0102")),
        ({"model": "o3", "timestamp": "2025-07-01T00:00:00Z"}, Decimal("0.0022")),
        ({"model": "home-made"}, None),
        ({"model": "gpt-4o", "output_tokens": ABSENT}, None),
        ({"model": "gpt-4o", "input_tokens": 0, "output_tokens": 0}, 0),
        ({"model": "gpt-4o", "input_tokens": ABSENT}, None),
    ],
)
def test_a_call_with_no_cost_is_estimated_or_shown_as_unpriced(forge, fields, cost):
    [row] = forge.load(run_events("a", model_call(**TOKENS | fields))).metrics().cost.itertuples()
    assert (row.cost_usd, row.estimated_calls, row.unpriced_calls) == (
        cost,
        cost is not None,
        cost is None,
    )


def test_a_recorded_cost_comes_before_the_users_prices_and_those_before_list_prices(
    forge, tmp_path
):
    (tmp_path / "p.toml").write_text(
        'prices = [{model = "GPT-4o", input = 1, cached_input = 0.1, output = 2}]'
    )
    case = forge.load(
        run_events(
            "a", model_call(**TOKENS, model="gpt-4o"), model_call(model="gpt-4o", input_tokens=5)
        )
    )
    assert list(case.metrics(prices=tmp_path / "p.toml").cost.cost_usd) == [Decimal("1.00084")]
    assert list(case.metrics().cost.cost_usd) == [Decimal("1.003")]
