"""Which spans are calls, and what tokens and cost each call has."""

import json
from collections import Counter
from decimal import Decimal

import pytest

import oag_forensics as oag
from tests.conftest import outside
from tests.importers.builders import (
    KEY,
    OPERATION,
    agent,
    chat,
    events_in,
    import_spans,
    load_ledger,
    public_key,
    span,
    tool,
)


def test_other_peoples_traces_give_every_expected_figure(tmp_path, cli):
    traces = outside("traces")
    expected = json.loads((traces / "expected.json").read_text())
    KEY.save(tmp_path / "key.pem")
    assert expected
    for number, (name, figures) in enumerate(expected.items()):
        ledger = tmp_path / str(number)
        done = cli("import", "otel", traces / name, "--key", tmp_path / "key.pem", "-o", ledger)
        assert done.returncode == 0, done.stderr
        with oag.load(ledger, keys=public_key(tmp_path), progress=False) as case:
            metrics = case.metrics()
            tokens = case.sql("select sum(input_tokens) i, sum(output_tokens) o from events")
            found = {
                "traces": metrics.runs.runs.sum(),
                "tool_calls": metrics.tools.attempts.sum(),
                "failed_tool_calls": metrics.tools.failures.sum(),
                "model_calls": metrics.models.calls.sum(),
                "input_tokens": tokens.i[0],
                "output_tokens": tokens.o[0],
            }
            assert case.verdict == "intact", name
            assert found == {figure: figures[figure] for figure in found}, name
            assert metrics.cost.tokens.sum() == figures["input_tokens"] + figures["output_tokens"]


ALIASES = {"gen_ai.usage.prompt_tokens": 10, "gen_ai.usage.completion_tokens": 2}


TREES = {
    "aliases": ([span(1, None, chat(10, 2) | ALIASES)], (1, 10, 2)),
    "wrapped through a plain span": (
        [span(1, None, chat(10, 2)), span(2, 1), span(3, 2, chat(10, 2))],
        (1, 10, 2),
    ),
    "only the wrapper has usage": (
        [span(1, None, chat(10, 2)), span(2, 1, chat(0, 0))],
        (1, 10, 2),
    ),
    "a search made inside a chat": (
        [span(1, None, chat(10, 2)), span(2, 1, chat(7, 0) | {OPERATION: "embeddings"})],
        (2, 17, 2),
    ),
    "agent repeats the sum": (
        [span(1, None, agent(30, 3)), span(2, 1, chat(10, 1)), span(3, 1, chat(20, 2))],
        (2, 30, 3),
    ),
    "agent alone": ([span(1, None, agent(30, 3))], (1, 30, 3)),
    "agents in agents": ([span(1, None, agent(30, 3)), span(2, 1, agent(30, 3))], (1, 30, 3)),
    "agent over calls with no usage": (
        [span(1, None, agent(30, 3)), span(2, 1, chat()), span(3, 1, chat())],
        (2, 30, 3),
    ),
    "agent whose calls lost their parent": (
        [span(1, None, agent(30, 3)), span(3, 2, chat(30, 3))],
        (1, 30, 3),
    ),
    "a tool inside a model span asks a model": (
        [span(1, None, chat(10, 1)), span(2, 1, tool()), span(3, 2, chat(20, 2))],
        (2, 30, 3),
    ),
    "announced, then sent": (
        [span(1, None, chat(10, 1)), span(2, 1, chat() | {"logfire.span_type": "pending_span"})],
        (1, 10, 1),
    ),
    "its own parent": ([span(1, 1, chat(10, 1))], (1, 10, 1)),
    "a loop of parents": (
        [span(1, 2, agent(10, 1)), span(2, 1), span(3, 2, chat(10, 1))],
        (1, 10, 1),
    ),
}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", TREES)
def test_each_model_call_counts_once(tmp_path, name, step):
    spans, expected = TREES[name]
    report = import_spans(tmp_path, spans[::step])
    assert (report.model_calls, report.input_tokens, report.output_tokens) == expected


def test_a_very_deep_trace_imports_without_recursion(tmp_path):
    report = import_spans(tmp_path, [span(n, n - 1 or None, chat(5, 1)) for n in range(1, 5001)])
    assert (report.model_calls, report.input_tokens) == (1, 5)
    assert report.notes["wrapping_spans"] == 4999


READ, WRITE = "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_write_input_tokens"


TOTAL, REASONING = "gen_ai.usage.total_tokens", "gen_ai.usage.reasoning.output_tokens"


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"gen_ai.usage.cache_read.input_tokens": 60, READ: 60}, (100, 60, 10)),
        ({READ: 60, TOTAL: 110}, (100, 60, 10)),
        ({READ: 60, WRITE: 5, TOTAL: 175}, (165, 60, 10)),
        ({READ: 900, TOTAL: 110}, (1000, 900, 10)),
        ({READ: 0, REASONING: 7, TOTAL: 110}, (100, 0, 10)),
        ({READ: 60, REASONING: 7, TOTAL: 117}, (100, 60, 17)),
    ],
)
def test_cached_and_reasoning_tokens_are_included_in_input_and_output(tmp_path, more, expected):
    report = import_spans(tmp_path, [span(1, None, chat(100, 10) | more)])
    assert (report.input_tokens, report.cached_input_tokens, report.output_tokens) == expected


def test_a_wrapper_supplies_the_cost(tmp_path):
    spans = [span(1, None, chat(9, 1) | {"operation.cost": 4.8e-06}), span(2, 1, chat(9, 1))]
    import_spans(tmp_path, spans)
    [call] = events_in(tmp_path / "out", "model.")
    assert Decimal(call["cost_usd"]) == Decimal("0.0000048")


@pytest.mark.parametrize("count", ["many", -1, True, 1.5, 10**30, [1]])
def test_an_unusable_count_stays_absent_and_is_reported(tmp_path, count):
    report = import_spans(tmp_path, [span(1, None, chat(count, 2))])
    assert "input_tokens" not in events_in(tmp_path / "out", "model.")[0]
    assert report.notes["unreadable_numbers"] == 1


def test_tool_failures_do_not_fail_the_run(tmp_path):
    handled = [{"name": "exception", "attributes": {"exception.message": "handled"}}]
    spans = [
        span(1, None, agent()),
        span(2, 1, tool(), status={"code": "ERROR", "message": "down"}),
        span(3, 1, tool() | {"error.type": "Timeout"}),
        span(4, 1, tool() | {"gen_ai.tool.status": "error"}, status={"code": "OK"}),
        span(5, 1, tool(), events=handled),
        span(6, 5, {"http.method": "GET"}, status={"code": 2}),
    ]
    import_spans(tmp_path, spans)
    events = events_in(tmp_path / "out")
    assert [event.get("error") for event in events[1:-1]] == ["down", "Timeout", "error", None]
    assert events[-1]["type"] == "run.completed"


def test_a_failed_agent_fails_the_run(tmp_path):
    import_spans(tmp_path, [span(1), span(2, 1, agent(), status={"code": 2, "message": "gave up"})])
    assert events_in(tmp_path / "out", "run.failed")[0]["reason"] == "gave up"


@pytest.mark.parametrize(("inner_scope", "calls"), [("another", 1), ("one", 2)])
def test_a_tool_seen_twice_is_not_a_tool_that_calls_itself(tmp_path, inner_scope, calls):
    spans = [
        span(1, None, tool(), scope={"name": "one"}),
        span(2, 1, tool(), scope={"name": inner_scope}),
    ]
    assert import_spans(tmp_path, spans).tool_calls == calls


def test_the_import_adds_no_event_or_field_that_the_trace_lacks(tmp_path):
    same_call = tool() | {"gen_ai.tool.call.id": "call_0"}
    import_spans(tmp_path, [span(1, None, agent()), span(2, 1, same_call), span(3, 1, same_call)])
    kinds = Counter(event["type"] for event in events_in(tmp_path / "out"))
    assert kinds == {"run.started": 1, "tool.completed": 2, "run.completed": 1}
    with load_ledger(tmp_path) as case:
        audit = case.audit()
        assert audit.findings.empty
        tested = audit.controls.set_index("code").tested
        assert not tested[["tenant_crossed", "tool_not_allowed", "idempotency_key_missing"]].any()


COST = {"llm.cost.total": 0.5}


@pytest.mark.parametrize(
    "spans",
    [
        [span(1, None, chat(10, 2)), span(2, 1, chat() | COST)],
        [span(1, None, chat(10, 2) | COST), span(2, 1, chat(5, 1)), span(3, 1, chat(5, 1))],
    ],
)
def test_a_cost_counts_once_whichever_span_states_it(tmp_path, spans):
    import_spans(tmp_path, spans)
    assert sum(float(event["cost_usd"]) for event in events_in(tmp_path / "out", "model.")) == 0.5


def test_what_a_trace_does_not_record_is_not_reported_as_zero(tmp_path):
    import_spans(
        tmp_path, [span(1, None, agent()), span(2, 1, chat(1, 1) | COST), span(3, 1, tool())]
    )
    case = load_ledger(tmp_path)
    metrics = case.metrics()
    assert metrics.tools.retry_rate.isna().all()
    assert (metrics.cost.ungraded_runs[0], metrics.cost.undelivered_share.isna()[0]) == (1, True)
    assert case.audit().controls.set_index("code").result["event_after_end"] == "not tested"


def usd(amount):
    return {"llm.cost.total": amount}


@pytest.mark.parametrize(
    ("outer", "inner", "costs", "unused"),
    [
        (agent(9, 1) | usd(3), [chat() | usd(1), chat() | usd(2)], [1, 2], 0),
        (chat(9, 1) | usd(3), [chat() | usd(1), chat() | usd(2)], [1, 2], 0),
        (agent(9, 1) | usd(3), [chat(), chat()], [0, 3], 0),
        (agent() | usd(3), [chat(9, 1)], [3], 0),
        (agent() | usd(3), [], [3], 0),
        (chat(9, 1) | usd(3), [chat(0, 0) | usd(0)], [3], 0),
        (agent() | usd(3), [agent(9, 1) | usd(3)], [3], 0),
        (agent() | usd(3), [agent(9, 1), chat(9, 1)], [0, 3], 0),
        (agent() | usd(3), [chat(9, 1) | usd(1), chat(9, 1)], [1, None], 1),
        (agent() | usd(0), [chat(9, 1)], [None], 0),
        (tool() | usd(3), [], [], 1),
        (chat(9, 1) | usd(-0.0), [], [0], 0),
    ],
)
def test_an_outer_cost_counts_once_or_is_reported(tmp_path, outer, inner, costs, unused):
    below = [span(number, 1, attributes) for number, attributes in enumerate(inner, 2)]
    report = import_spans(tmp_path, [span(1, None, outer), *below])
    written = [event.get("cost_usd") for event in events_in(tmp_path / "out", "model.")]
    assert [cost and Decimal(cost) for cost in written] == costs
    assert report.notes.get("costs_not_used", 0) == unused


def test_an_agents_cost_is_not_added_to_that_of_a_call_that_lost_its_parent(tmp_path):
    report = import_spans(tmp_path, [span(1, None, agent() | usd(3)), span(3, 2, chat() | usd(3))])
    assert (report.model_calls, report.notes["costs_not_used"]) == (1, 1)
