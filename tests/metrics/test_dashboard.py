"""What the dashboard says and draws. The tests that need a browser are in `tests/notebook`."""

import subprocess
import sys
from datetime import date

import altair as alt
import pytest

import oag_forensics as oag
from oag_forensics.metrics.charts import bar_chart, line_chart, stacked_bar_chart
from oag_forensics.metrics.formatting import COUNT
from oag_forensics.metrics.insights import _worst_periods
from oag_forensics.rendering.formatting import dollars, duration, percent
from tests.conftest import SAMPLES
from tests.forge import ABSENT
from tests.metrics.helpers import accepted_delivery, find_card, model_call, run_events


def test_any_column_can_be_an_altair_chart(quarter):
    for by in (None, "week"):
        spec = quarter.metrics(by=by).chart("tools", "failure_rate").to_dict()
        assert "docs.search" in {point["label"] for point in spec["datasets"]["rows"]}
    with pytest.raises(oag.InputError, match="did you mean 'failure_rate'"):
        quarter.metrics().chart("tools", "fail_rate")
    assert "failure_rate" in quarter.metrics().chart_columns()["tools"]


def test_a_chart_of_failure_rates_keeps_a_rarely_used_tool_that_fails(forge):
    busy = [{"type": "tool.completed", "tool": f"t{number % 10}"} for number in range(20)]
    case = forge.load(run_events("a", *busy, {"type": "tool.failed", "tool": "rare"}))
    assert case.metrics().chart("tools", "failure_rate").datasets["rows"][0]["label"] == "rare"


def test_each_kind_of_chart_is_valid_vega_lite():
    specs = (
        bar_chart("Runs", COUNT),
        stacked_bar_chart("Runs", COUNT, ["a", "b"]),
        line_chart("Runs", COUNT, "week", has_legend=True),
    )
    charts = [alt.LayerChart.from_dict(spec, validate=True) for spec in specs]
    assert [len(chart.layer) for chart in charts] == [4, 3, 2]


def test_durations_dollars_and_percentages_are_rounded_for_reading():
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


def test_spending_with_no_known_outcome_is_not_called_wasted(forge):
    imported = run_events("i", model_call(cost_usd=5), imported_from="x")
    alone = forge.load(imported)
    _, spent, wasted, *_ = alone.metrics().dashboard().headlines
    assert (spent.value, wasted.value) == ("$5.00", None)
    assert "known outcome" in wasted.basis
    assert find_card(alone, "Spending").cells[0][1] == "outcome not known"

    mixed = find_card(
        forge.load(imported + run_events("a", model_call(), *accepted_delivery())), "Spending"
    )
    assert {p["part"]: p["value"] for p in mixed.points} == {"delivered": 1, "outcome not known": 5}
    assert mixed.note == "The share leaves out 1 imported run with no outcome."


def test_the_exported_page_omits_a_reason_given_in_only_one_run(forge, tmp_path):
    personal, usual = (
        {"type": "approval.rejected", "reason": reason}
        for reason in ("Jane is broke", "over budget")
    )
    case = forge.load(
        run_events("a", personal, personal, usual) + run_events("b", usual, workflow="v")
    )
    case.metrics().export(tmp_path / "p.html")
    page = (tmp_path / "p.html").read_text("utf-8")
    assert ("Jane" in page, "over budget" in page, "fewer than 2 runs" in page) == (
        False,
        True,
        True,
    )
    assert [cells[0] for cells in find_card(case, "Why").cells] == ["Jane is broke", "over budget"]


def test_a_failure_spike_does_not_span_days_with_no_calls():
    days = [date(2026, 1, 4), date(2026, 1, 5), date(2026, 1, 28)]
    failures, tries = (dict(zip(days, counts, strict=True)) for counts in ([20, 9, 1], [40, 20, 1]))
    assert _worst_periods(failures, tries, "day") == days[:2]


def test_the_command_compares_a_period_with_the_previous_one(cli, tmp_path):
    period = ("--since", "2026-09-01", "--until", "2026-09-30")
    cli("dashboard", SAMPLES / "quarter" / "case.toml", *period, "-o", tmp_path / "p.html")
    page = (tmp_path / "p.html").read_text("utf-8")
    assert "The previous period is 2 Aug 2026 to 31 Aug 2026." in page


def test_an_outage_of_several_days_is_one_insight(quarter):
    insights = quarter.metrics(since="2026-09-01", until="2026-10-10").dashboard().insights
    assert (
        "The provider northwind failed 19 of 19 calls (100%) starting on 8 Sep 2026 and ending on"
        " 10 Sep 2026. At other times its failure rate was 0%."
    ) in insights


def test_an_insight_about_runs_with_no_workflow_says_so(forge):
    events = []
    for number in range(60):
        call = model_call(model=f"m{number % 2}", cost_usd=1 + number % 2)
        events += run_events(f"r{number}", call, *accepted_delivery(), workflow=ABSENT)
    [insight] = forge.load(events).metrics().dashboard().insights
    assert insight.startswith("In the runs with no workflow name, m1 costs more")


def test_a_period_that_the_runs_do_not_fill_says_which_days_they_cover(quarter):
    period = quarter.metrics(since="2026-09-01", until="2026-10-10").dashboard().period
    assert period.endswith("10 Oct 2026 (the runs in it date from 1 Sep 2026 to 29 Sep 2026)")


def test_steady_spending_is_shown_as_no_change(forge):
    events = [e for n in range(6) for e in run_events(f"r{n}", model_call(), at=n * 43_200)]
    _, spent, *_ = forge.load(events).metrics(since="2026-07-01").dashboard().headlines
    assert spent.change == "No change: $3.00 in both halves"


def test_every_row_of_every_card_lists_its_runs(quarter):
    dashboard = quarter.metrics().dashboard()
    for card in [*dashboard.cards, dashboard.trend("approvers", "rejections")]:
        assert card.empty_message or card.list_runs(len(card.cells) - 1, limit=1).total > 0
    outcomes = find_card(quarter, "How runs ended")
    runs = outcomes.list_runs(0, limit=None)
    assert {run.workflow for run in runs} == {outcomes.cells[0][0]}
    assert len(runs) == quarter.metrics().runs.runs.max()
    assert outcomes.list_runs(0, limit=2, offset=3).rows == runs.rows[3:5]
    with pytest.raises(oag.InputError, match="has 4 rows, and no row 4"):
        outcomes.list_runs(4)


def test_exporting_the_page_does_not_import_altair_or_pandas(tmp_path):
    code = (
        "import sys, oag_forensics as oag; oag.load(sys.argv[1]).metrics().export(sys.argv[2]);"
        " assert not {'altair', 'pandas'} & set(sys.modules)"
    )
    case_file = SAMPLES / "mine_shift" / "case.toml"
    subprocess.run([sys.executable, "-c", code, case_file, tmp_path / "p.html"], check=True)
