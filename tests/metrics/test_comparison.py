"""Comparing the cost of models and of prompt versions."""

import random

import pytest

import oag_forensics as oag
from tests.forge import ABSENT
from tests.metrics.helpers import accepted_delivery, model_call, run_events

# By workflow: the runs of each model, the small model's cost, and the verdicts on large and small.
CONTESTS = {
    "few runs": (12, 0.1, ["too few runs to tell"] * 2),
    "much cheaper": (60, 0.1, ["dearer", "cheapest"]),
    "slightly cheaper": (60, 0.97, ["no clear difference"] * 2),
    "unpriced": (60, ABSENT, ["too many unpriced calls to tell"] * 2),
}


def test_a_model_is_called_cheapest_only_with_enough_evidence(forge):
    events = []
    for name, (runs, cost, _) in CONTESTS.items():
        rng = random.Random(1)
        calls = [model_call(model="large"), model_call(model="small", cost_usd=cost)]
        for number, call in enumerate(calls * runs):
            delivery = accepted_delivery() if rng.random() < 0.7 else ()
            events += run_events(f"{name} {number}", call, *delivery, workflow=name)
    rows = forge.load(events).metrics().model_comparison
    for name, (_, _, verdicts) in CONTESTS.items():
        assert list(rows[rows.workflow == name].verdict) == verdicts, name


def test_the_cost_interval_holds_the_true_cost_about_95_times_in_100(forge):
    rng, events = random.Random(2), []
    for number in range(100 * 40):
        own = model_call(cost_usd=round(rng.uniform(0.5, 1.5), 3))
        events += run_events(
            f"r{number}",
            own,
            *(accepted_delivery() if rng.random() < 0.5 else ()),
            workflow=f"w{number % 100}",
        )
    rows = forge.load(events).metrics().model_comparison
    assert 90 <= ((rows.cost_per_accepted_low < 2) & (rows.cost_per_accepted_high > 2)).sum() < 100


def test_a_tool_event_with_a_model_field_is_not_a_model_call(forge):
    tool = {"type": "tool.completed", "model": "T-800", "prompt_version": "other"}
    case = forge.load(run_events("a", model_call(prompt_version="1"), tool))
    metrics = case.metrics()
    assert [*metrics.model_comparison.mixed_runs, *metrics.prompt_comparison.mixed_runs] == [0, 0]
    with pytest.raises(oag.InputError, match="no model 'T-800'"):
        case.metrics(model="T-800")
