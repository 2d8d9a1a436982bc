import json
import os
import random
from datetime import date
from decimal import Decimal

import altair as alt
import pytest

import oag_forensics as oag
from oag_forensics.metrics import charts
from oag_forensics.metrics.dashboard import Dashboard
from oag_forensics.metrics.insights import _worst_spell
from oag_forensics.rendering.formatting import dollars, duration, percent
from tests.conftest import SAMPLES, VECTORS, run_command
from tests.forge import ABSENT, chain


def call(**more):
    return {"type": "model.completed", "provider": "p", "model": "m", "cost_usd": 1} | more


def delivery(digest="d"):
    return [
        {"type": kind, "gate": "g", "artifact_digest": digest}
        for kind in ("validation.passed", "artifact.delivered")
    ]


def work(run_id, *steps, at=0, ending="run.completed", **start):
    return chain(
        run_id, [{"type": "run.started", "workflow": "w"} | start, *steps, {"type": ending}], at
    )


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati"])
def test_the_conformance_vector(zone):
    folder = VECTORS / "metrics"
    expected = json.loads((folder / "expected.json").read_text())
    arguments = [*expected["arguments"], "--json", "--since", "2026-07-01", "--until", "2026-07-01"]
    result = json.loads(
        run_command("metrics", *arguments, cwd=folder, env=os.environ | {"TZ": zone}).stdout
    )
    assert result["excluded_runs"] == expected["excluded_runs"]
    for name, rows in expected["tables"].items():
        for wanted, row in zip(rows, result["tables"][name], strict=True):
            assert {column: row[column] for column in wanted} == pytest.approx(wanted, abs=1e-9)


def test_all_spending_counts_and_an_artifact_counts_once(forge):
    tool = {"type": "tool.failed", "tool": "t", "cost_usd": "0.2"}
    events = work("a", call(cost_usd=0.1), *delivery(), *delivery()) + work(
        "b", tool, ending="run.failed"
    )
    metrics = forge.load(events + work("replay", call(), *delivery(), replay_of="a")).metrics()
    [cost], [replays] = metrics.cost.itertuples(), metrics.replays.itertuples()
    assert (cost.cost_usd, cost.accepted, cost.undelivered_cost_usd) == (
        Decimal("0.3"),
        1,
        Decimal("0.2"),
    )
    assert (replays.runs, replays.replayed, replays.replay_cost_usd) == (2, 1, 1)


def test_a_run_belongs_whole_to_its_period_tenant_and_models(forge):
    late = call(model="big", timestamp="2026-08-05T00:00:00Z")
    events = work("a", call(), late, tenant="acme") + work("b", call(cost_usd=4), at=40 * 86400)
    case = forge.load(events + chain("undated", [{"type": "run.completed", "timestamp": ABSENT}]))
    for chosen in ({"until": "2026-07-31"}, {"tenant": "acme"}, {"model": "big"}):
        assert list(case.metrics(**chosen).cost.cost_usd) == [2]
    assert list(case.metrics(by="month").cost.cost_usd) == [2, 4, None]
    assert "1 run with no start time" in repr(case.metrics(since="2026-01-01"))


def test_a_rate_has_its_wilson_interval(forge):
    steps = [{"type": f"tool.{kind}", "tool": "t"} for kind in ["failed"] * 2 + ["completed"] * 8]
    [row] = forge.load(work("a", *steps)).metrics().tools.itertuples()
    assert (row.failure_rate_low, row.failure_rate_high) == pytest.approx(
        (0.0567, 0.5098), abs=1e-4
    )


def test_a_pending_request_has_its_age(forge):
    asked = {"type": "approval.requested", "action_id": "1", "tool": "t"}
    metrics = forge.load(work("a", asked, ending="note") + work("b", asked, at=100)).metrics()
    assert list(metrics.pending[["run_id", "age_s"]].itertuples(index=False)) == [("a", 101)]
    assert list(metrics.approvals.lapsed) == [1]


def test_failures_that_differ_only_in_particulars_share_a_signature(forge):
    errors = [
        "timeout after 30.5 s for INV-17 at 2026-07-01T10:00:00Z (req deadbeefcafe)",
        "timeout after 7 s for 550e8400-e29b-41d4-a716-446655440000"
        " at 2026-07-02 11:00:00 (req 1a)\nTraceback",
    ]
    events = [
        e
        for n, text in enumerate(errors)
        for e in work(f"r{n}", {"type": "tool.failed", "tool": "s3", "error": text})
    ]
    [row] = forge.load(events).metrics().incidents.itertuples()
    assert (row.signature, row.runs) == ("tool s3: timeout after # s for # at # (req #)", 2)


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
    [row] = forge.load(work("a", call(**TOKENS | fields))).metrics().cost.itertuples()
    assert (row.cost_usd, row.estimated_calls, row.unpriced_calls) == (
        cost,
        cost is not None,
        cost is None,
    )


def test_ones_own_prices_win_over_the_list_but_not_over_the_record(forge, tmp_path):
    (tmp_path / "p.toml").write_text(
        'prices = [{model = "GPT-4o", input = 1, cached_input = 0.1, output = 2}]'
    )
    case = forge.load(
        work("a", call(**TOKENS, model="gpt-4o"), call(model="gpt-4o", input_tokens=5))
    )
    assert list(case.metrics(prices=tmp_path / "p.toml").cost.cost_usd) == [Decimal("1.00084")]
    assert list(case.metrics().cost.cost_usd) == [Decimal("1.003")]


@pytest.mark.parametrize(
    ("runs", "cheap", "verdicts"),
    [
        (12, {"cost_usd": 0.1}, ["too few runs to tell"] * 2),
        (60, {"cost_usd": 0.1}, ["dearer", "cheapest"]),
        (60, {"cost_usd": 0.97}, ["no clear difference"] * 2),
        (60, {"cost_usd": ABSENT}, ["too many unpriced calls to tell"] * 2),
    ],
)
def test_a_winner_needs_evidence(forge, runs, cheap, verdicts):
    rng, events = random.Random(1), []
    for number in range(2 * runs):
        own = call(model="small", **cheap) if number % 2 else call(model="large")
        events += work(f"r{number}", own, *(delivery() if rng.random() < 0.7 else ()))
    assert list(forge.load(events).metrics().model_comparison.verdict) == verdicts


def test_the_interval_of_a_cost_covers_the_truth_about_95_times_in_100(forge):
    rng, events = random.Random(2), []
    for number in range(100 * 40):
        own = call(cost_usd=round(rng.uniform(0.5, 1.5), 3))
        events += work(
            f"r{number}",
            own,
            *(delivery() if rng.random() < 0.5 else ()),
            workflow=f"w{number % 100}",
        )
    rows = forge.load(events).metrics().model_comparison
    assert 90 <= ((rows.cost_per_accepted_low < 2) & (rows.cost_per_accepted_high > 2)).sum() < 100


def test_any_column_can_be_an_altair_chart():
    case = oag.load(SAMPLES / "quarter" / "case.toml")
    for by in (None, "week"):
        spec = case.metrics(by=by).chart("tools", "failure_rate").to_dict()
        assert "docs.search" in {point["label"] for point in spec["datasets"]["rows"]}
    with pytest.raises(oag.InputError, match="did you mean 'failure_rate'"):
        case.metrics().chart("tools", "fail_rate")


def test_figures_in_words():
    assert list(map(duration, (2.5, 59.7, 90, 3599, 12000, 200_000))) == [
        "2.5 s",
        "1 min",
        "1 min 30 s",
        "1 h",
        "3 h 20 min",
        "2 d 8 h",
    ]
    assert list(map(dollars, (0, 0.00123, 0.5, 12.345, 1234.5))) == [
        "$0.00",
        "$0.00123",
        "$0.500",
        "$12.35",
        "$1,234",
    ]
    assert list(map(percent, (0, 0.0001, 0.012, 0.5, 0.9999))) == [
        "0%",
        "under 0.1%",
        "1.2%",
        "50%",
        "over 99.9%",
    ]


def dashboard_of(case):
    return Dashboard(case.metrics()._measures, case._ledger.tables.mask)


def card_of(case, title):
    return next(card for card in dashboard_of(case).cards if card.title.startswith(title))


def test_an_untrusted_runs_clock_ages_no_request(forge):
    edited = work("b")
    edited[-1]["timestamp"] = "2036-01-01T00:00:00Z"
    waiting = work("a", {"type": "approval.requested"}, ending="note")
    assert list(forge.load(waiting + edited).metrics().pending.age_s) == [1]


def test_a_retry_rate_is_of_the_attempts_that_are_numbered(forge):
    done = {"type": "tool.completed", "tool": "t"}
    imported = work("i", done, *[done | {"attempt": 2}] * 3, imported_from="x")
    case = forge.load(imported + work("a", done))
    [row] = case.metrics().tools.itertuples()
    assert (row.attempts, row.retries, row.retry_rate) == (5, 3, 0.75)
    assert card_of(case, "Tool attempts").cells[0][2].startswith("3 of 4 numbered attempts")


def test_a_model_field_on_a_tools_event_is_no_model_call(forge):
    tool = {"type": "tool.completed", "model": "T-800", "prompt_version": "other"}
    case = forge.load(work("a", call(prompt_version="1"), tool))
    metrics = case.metrics()
    assert [*metrics.model_comparison.mixed_runs, *metrics.prompt_comparison.mixed_runs] == [0, 0]
    with pytest.raises(oag.InputError, match="no model 'T-800'"):
        case.metrics(model="T-800")


def test_spending_with_no_known_outcome_is_shown_as_that(forge):
    imported = work("i", call(cost_usd=5), imported_from="x")
    alone = forge.load(imported)
    _, spent, wasted, *_ = dashboard_of(alone).headlines
    assert (spent["value"], wasted["value"]) == ("$5.00", None)
    assert "known outcome" in wasted["absent"]
    assert card_of(alone, "Spending").cells[0][1] == "outcome not known"

    mixed = card_of(forge.load(imported + work("a", call(), *delivery())), "Spending")
    assert {p["part"]: p["value"] for p in mixed.points} == {"delivered": 1, "outcome not known": 5}
    assert mixed.note == "The share leaves out 1 imported run with no outcome."


def test_the_exported_page_holds_no_reason_that_was_given_in_one_run(forge, tmp_path):
    personal, usual = (
        {"type": "approval.rejected", "reason": reason} for reason in ("Jane is broke", "too dear")
    )
    case = forge.load(work("a", personal, personal, usual) + work("b", usual, workflow="v"))
    case.metrics().export(tmp_path / "p.html")
    page = (tmp_path / "p.html").read_text("utf-8")
    assert ("Jane" in page, "too dear" in page, "fewer than 2 runs" in page) == (False, True, True)
    assert [cells[0] for cells in card_of(case, "Why").cells] == ["Jane is broke", "too dear"]


def test_each_shape_of_chart_is_valid_vega_lite():
    shapes = (
        charts.bars("Runs", ",d"),
        charts.stacks("Runs", ",d", ("a", "b")),
        charts.lines("Runs", ",d", "week", has_legend=True),
    )
    assert [len(alt.LayerChart.from_dict(shape, validate=True).layer) for shape in shapes] == [
        4,
        3,
        2,
    ]


def test_a_bad_spell_does_not_reach_over_days_with_no_calls():
    counts = {date(2026, 1, 4): [20, 40], date(2026, 1, 5): [9, 20], date(2026, 1, 28): [1, 1]}
    assert _worst_spell(counts, "day") == [date(2026, 1, 4), date(2026, 1, 5)]
