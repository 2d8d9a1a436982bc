"""What each metrics table counts, and the forms in which `Metrics` returns it."""

import json
import os
from decimal import Decimal
from functools import partial

import pytest

import oag_forensics as oag
from oag_forensics.metrics import Metrics
from oag_forensics.metrics.definitions import TABLES
from tests.conftest import VECTORS, run_command
from tests.forge import ABSENT, chain
from tests.metrics.helpers import accepted_delivery, find_card, model_call, run_events


@pytest.mark.parametrize("zone", [None, "Pacific/Kiritimati"])
def test_the_tables_match_the_conformance_vector_in_any_time_zone(cli, monkeypatch, zone):
    monkeypatch.chdir(VECTORS / "metrics")
    expected = json.loads((VECTORS / "metrics" / "expected.json").read_text())
    arguments = [*expected["arguments"], "--json", "--since", "2026-07-01", "--until", "2026-07-01"]
    # Only a new process reads its time zone again.
    command = partial(run_command, env=os.environ | {"TZ": zone}) if zone else cli
    result = json.loads(command("metrics", *arguments).stdout)
    assert result["excluded_runs"] == expected["excluded_runs"]
    for name, rows in expected["tables"].items():
        for wanted, row in zip(rows, result["tables"][name], strict=True):
            assert {column: row[column] for column in wanted} == pytest.approx(wanted, abs=1e-9)


def test_all_spending_counts_and_an_artifact_counts_once(forge):
    tool = {"type": "tool.failed", "tool": "t", "cost_usd": "0.2"}
    events = run_events(
        "a", model_call(cost_usd=0.1), *accepted_delivery(), *accepted_delivery()
    ) + run_events("b", tool, ending="run.failed")
    metrics = forge.load(
        events + run_events("replay", model_call(), *accepted_delivery(), replay_of="a")
    ).metrics()
    [cost], [replays] = metrics.cost.itertuples(), metrics.replays.itertuples()
    assert (cost.cost_usd, cost.accepted, cost.undelivered_cost_usd) == (
        Decimal("0.3"),
        1,
        Decimal("0.2"),
    )
    assert (replays.runs, replays.replayed, replays.replay_cost_usd) == (2, 1, 1)


def test_a_filter_selects_whole_runs_by_period_tenant_and_model(forge):
    late = model_call(model="big", timestamp="2026-08-05T00:00:00Z")
    events = run_events("a", model_call(), late, tenant="acme") + run_events(
        "b", model_call(cost_usd=4), at=40 * 86400
    )
    case = forge.load(events + chain("undated", [{"type": "run.completed", "timestamp": ABSENT}]))
    for chosen in ({"until": "2026-07-31"}, {"tenant": "acme"}, {"model": "big"}):
        assert list(case.metrics(**chosen).cost.cost_usd) == [2]
    assert list(case.metrics(by="month").cost.cost_usd) == [2, 4, None]
    assert "1 run with no start time" in repr(case.metrics(since="2026-01-01"))


def test_a_rate_has_its_wilson_interval(forge):
    steps = [{"type": f"tool.{kind}", "tool": "t"} for kind in ["failed"] * 2 + ["completed"] * 8]
    [row] = forge.load(run_events("a", *steps)).metrics().tools.itertuples()
    assert (row.failure_rate_low, row.failure_rate_high) == pytest.approx(
        (0.0567, 0.5098), abs=1e-4
    )


def test_the_retry_rate_counts_only_numbered_attempts(forge):
    done = {"type": "tool.completed", "tool": "t"}
    imported = run_events("i", done, *[done | {"attempt": 2}] * 3, imported_from="x")
    case = forge.load(imported + run_events("a", done))
    [row] = case.metrics().tools.itertuples()
    assert (row.attempts, row.retries, row.retry_rate) == (5, 3, 0.75)
    assert find_card(case, "Tool attempts").cells[0][2].startswith("3 of 4 numbered attempts")


def test_a_pending_request_has_its_age(forge):
    asked = {"type": "approval.requested", "action_id": "1", "tool": "t"}
    metrics = forge.load(
        run_events("a", asked, ending="note") + run_events("b", asked, at=100)
    ).metrics()
    assert list(metrics.pending[["run_id", "age_s"]].itertuples(index=False)) == [("a", 101)]
    assert list(metrics.approvals.lapsed) == [1]


def test_an_untrusted_run_does_not_change_the_age_of_a_request(forge):
    edited = run_events("b")
    edited[-1]["timestamp"] = "2036-01-01T00:00:00Z"
    waiting = run_events("a", {"type": "approval.requested"}, ending="note")
    assert list(forge.load(waiting + edited).metrics().pending.age_s) == [1]


def test_failures_that_differ_only_in_ids_numbers_and_times_share_a_signature(forge):
    errors = [
        "timeout after 30.5 s for INV-17 at 2026-07-01T10:00:00Z (req deadbeefcafe)",
        "timeout after 7 s for 550e8400-e29b-41d4-a716-446655440000"
        " at 2026-07-02 11:00:00 (req 1a)\nTraceback",
    ]
    events = [
        e
        for n, text in enumerate(errors)
        for e in run_events(f"r{n}", {"type": "tool.failed", "tool": "s3", "error": text})
    ]
    [row] = forge.load(events).metrics().incidents.itertuples()
    assert (row.signature, row.runs) == ("tool s3: timeout after # s for # at # (req #)", 2)


def test_each_table_is_a_documented_property(quarter):
    metrics = quarter.metrics()
    rows = metrics.as_data()["tables"]
    for table in TABLES:
        frame = getattr(metrics, table)
        assert getattr(Metrics, table).__doc__, table
        assert set(frame) >= set(TABLES[table].columns) - {"log_error"}, table
        assert len(frame) == len(rows[table]), table


def test_an_unknown_period_is_refused(quarter):
    with pytest.raises(oag.InputError, match="`by` must be one of day, week"):
        quarter.metrics(by="fortnight")


def test_the_dashboard_lists_the_oldest_requests_and_the_commonest_failures_first(forge):
    events = []
    for number, word in enumerate(["rare", "usual", "usual"]):
        steps = [
            {"type": "tool.failed", "tool": "t", "error": word},
            {"type": "approval.requested", "action_id": "2"},
        ]
        events += run_events(f"r{number}", *steps, at=-100 * number, ending="note")
    case = forge.load(events)
    waiting = find_card(case, "Requests still waiting")
    assert [run.run_id for row in range(3) for run in waiting.list_runs(row)] == ["r2", "r1", "r0"]
    assert [row[:2] for row in find_card(case, "Failures that").cells] == [["tool t: usual", "2"]]


def test_credentials_are_masked_in_everything_that_metrics_returns(forge):
    secret = "correct-horse"
    names = ("tool", "actor", "reason", "error", "gate", "model", "provider", "prompt_version")
    fields = dict.fromkeys(names, secret) | {"password": secret, "cost_usd": 1}
    types = ("model.failed", "tool.failed", "validation.failed", "approval.rejected")
    steps = [{"type": kind} | fields for kind in (*types, "approval.requested")]
    closed = run_events("a", *steps, workflow=secret)
    case = forge.load(closed + run_events(secret, *steps, workflow=secret, ending="note"))
    metrics = case.metrics(workflow=secret)
    dashboard = metrics.dashboard()
    shown = [
        *(getattr(metrics, table).to_csv() for table in TABLES),
        repr(metrics),
        metrics.as_data(),
        metrics.chart("tools", "failures").to_dict(),
        dashboard.as_html(),
        [(card, card.chart) for card in dashboard.cards],
        find_card(case, "How runs ended").list_runs(0).rows,
    ]
    for text in map(str, shown):
        assert secret not in text
        assert "[REDACTED]" in text
