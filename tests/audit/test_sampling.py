"""The size of the sample, and how it is drawn."""

import hashlib
import json

import pytest

import oag_forensics as oag
from oag_forensics.audit.plan import SamplePlan
from tests.conftest import SAMPLES


@pytest.mark.parametrize(
    ("confidence", "rate", "size"),
    [(0.95, 0.05, 59), (0.9, 0.1, 22), (0.99, 0.01, 459), (0.75, 0.5, 2)],
)
def test_sample_sizes(confidence, rate, size):
    assert SamplePlan(confidence, rate).size == size


def test_the_sample_can_be_drawn_by_hand():
    case = oag.load(SAMPLES / "quarter" / "case.toml")
    actions = case.sql(
        "select distinct run_id, action_id from events where idempotency_key is not null"
    )

    def rank(action):
        text = json.dumps(["q3", action.run_id, f":{action.action_id}"], separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    by_hand = {action.run_id for action in sorted(actions.itertuples(), key=rank)[:59]}
    assert set(case.audit(seed="q3").sample.run_id) == by_hand != set(case.audit().sample.run_id)
