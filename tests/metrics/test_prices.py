"""Estimating the cost of calls that recorded none."""

from decimal import Decimal

from tests.forge import ABSENT
from tests.metrics.helpers import model_call, run_events

TOKENS = {
    "cost_usd": ABSENT,
    "input_tokens": 1000,
    "cached_input_tokens": 400,
    "output_tokens": 100,
}
ESTIMATES = {
    "known provider": ({"provider": "openai", "model": "gpt-4o"}, Decimal("0.003")),
    "gateway": ({"provider": "our-gateway", "model": "gpt-4o"}, Decimal("0.003")),
    "before a price cut": ({"model": "o3", "timestamp": "2025-05-01T00:00:00Z"}, Decimal("0.0102")),
    "after a price cut": ({"model": "o3", "timestamp": "2025-07-01T00:00:00Z"}, Decimal("0.0022")),
    "unknown model": ({"model": "home-made"}, None),
    "no output count": ({"model": "gpt-4o", "output_tokens": ABSENT}, None),
    "no tokens used": ({"model": "gpt-4o", "input_tokens": 0, "output_tokens": 0}, 0),
    "no input count": ({"model": "gpt-4o", "input_tokens": ABSENT}, None),
}


def test_a_call_with_no_cost_is_estimated_or_shown_as_unpriced(forge):
    events = []
    for name, (fields, _) in ESTIMATES.items():
        events += run_events(name, model_call(**TOKENS | fields), workflow=name)
    rows = forge.load(events).metrics().cost.itertuples()
    assert {r.workflow: (r.cost_usd, r.estimated_calls, r.unpriced_calls) for r in rows} == {
        name: (cost, cost is not None, cost is None) for name, (_, cost) in ESTIMATES.items()
    }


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
