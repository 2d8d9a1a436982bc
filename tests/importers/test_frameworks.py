"""Real agents on scripted models: the import must agree with each framework's own totals."""

import json
from importlib import import_module

import pytest

from tests.importers.builders import events_in, import_spans, load_ledger

sdk = pytest.importorskip("opentelemetry.sdk.trace")


@pytest.fixture
def tracing():
    """A tracer provider, and a function that gives what it recorded as OTLP JSON."""
    json_format = import_module("google.protobuf.json_format")
    encoder = import_module("opentelemetry.exporter.otlp.proto.common.trace_encoder")
    export = import_module("opentelemetry.sdk.trace.export")
    in_memory = import_module("opentelemetry.sdk.trace.export.in_memory_span_exporter")

    provider, exporter = sdk.TracerProvider(), in_memory.InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    return provider, lambda: json_format.MessageToDict(
        encoder.encode_spans(exporter.get_finished_spans())
    )


def weather(city: str) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise ValueError("no such city")
    return "sunny"


def test_strands_totals_match(tmp_path, tracing, monkeypatch):
    strands = pytest.importorskip("strands")
    provider, exported = tracing
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    monkeypatch.setattr("strands.telemetry.tracer._tracer_instance", None)
    cities = ["Oslo", "Atlantis"]

    class Scripted(strands.models.Model):
        config = {"model_id": "scripted"}  # noqa: RUF012
        update_config = structured_output = None

        def get_config(self):
            return self.config

        async def stream(self, messages, *_, **__):
            city = cities.pop() if cities else None
            yield {"messageStart": {"role": "assistant"}}
            if city:
                call = {"name": "weather", "toolUseId": city}
                yield {"contentBlockStart": {"start": {"toolUse": call}}}
            delta = {"toolUse": {"input": json.dumps({"city": city})}} if city else {"text": "Sun."}
            yield {"contentBlockDelta": {"delta": delta}}
            yield {"contentBlockStop": {}}
            yield {"messageStop": {"stopReason": "tool_use" if city else "end_turn"}}
            fresh = 100 * len(messages)
            # As Bedrock reports it: cached tokens beside the input, and inside the total.
            usage = {"inputTokens": fresh, "outputTokens": 7, "cacheReadInputTokens": 40}
            usage["totalTokens"] = fresh + 47
            yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}

    agent = strands.Agent(model=Scripted(), tools=[strands.tool(weather)], callback_handler=None)
    own = agent("Weather?").metrics.accumulated_usage
    report = import_spans(tmp_path, exported(), payloads=tmp_path / "payloads")
    assert (report.model_calls, report.tool_calls, report.failed_tool_calls) == (3, 2, 1)
    assert report.input_tokens == own["inputTokens"] + own["cacheReadInputTokens"] == 1020
    assert report.cached_input_tokens == own["cacheReadInputTokens"]
    assert report.output_tokens == own["outputTokens"]
    assert all("input_digest" in call for call in events_in(tmp_path / "out", ("tool", "model")))
    with load_ledger(tmp_path) as case:
        assert list(case.metrics().cost.tokens) == [own["totalTokens"]]


def test_pydantic_ai_totals_match(tmp_path, tracing):
    ai = pytest.importorskip("pydantic_ai")
    capabilities = import_module("pydantic_ai.capabilities")
    function_models = import_module("pydantic_ai.models.function")

    provider, exported = tracing

    def scripted(messages, _):
        call = ai.ToolCallPart("weather", {"city": "Oslo"})
        usage = ai.RequestUsage(
            input_tokens=100 * len(messages), cache_read_tokens=40, output_tokens=7
        )
        return ai.ModelResponse([call if len(messages) == 1 else ai.TextPart("Sun.")], usage=usage)

    traced = capabilities.Instrumentation(
        settings=ai.InstrumentationSettings(tracer_provider=provider)
    )
    agent = ai.Agent(
        function_models.FunctionModel(scripted), tools=[weather], capabilities=[traced]
    )
    own = agent.run_sync("Weather?").usage
    report = import_spans(tmp_path, exported())
    assert (report.model_calls, report.tool_calls) == (own.requests, own.tool_calls) == (2, 1)
    assert report.input_tokens == own.input_tokens == 400
    assert report.cached_input_tokens == own.cache_read_tokens
    assert report.output_tokens == own.output_tokens
    with load_ledger(tmp_path) as case:
        assert list(case.metrics().cost.tokens) == [own.total_tokens]
