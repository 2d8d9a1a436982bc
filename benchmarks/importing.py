"""Spans imported per second as the input grows, in many small traces and in one deep one."""

import json

import oag_forensics as oag
from ledgers import key
from timing import report, timed

SIZES = (5_000, 20_000, 80_000)
KINDS = (
    {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"},
    {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.input.messages": json.dumps([{"role": "user", "content": "Where is it? " * 40}]),
    },
    {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "docs.search"},
    {"http.request.method": "GET"},
)


def otlp_line(number, trace_size):
    trace, place = divmod(number, trace_size)
    span = {
        "traceId": f"{trace + 1:032x}",
        "spanId": f"{place + 1:016x}",
        "parentSpanId": f"{place:016x}",
        "startTimeUnixNano": str(1_780_000_000 * 10**9 + number * 10**6),
        "attributes": [
            {
                "key": name,
                "value": {"intValue" if type(value) is int else "stringValue": str(value)},
            }
            for name, value in KINDS[place % len(KINDS)].items()
        ],
    }
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}) + "\n"


def spans_per_second(folder, spans, trace_size):
    file, ledger = folder / "spans.otlp", folder / f"imported_{spans}_{trace_size}"
    file.write_text("".join(otlp_line(number, trace_size) for number in range(spans)))
    import_otel, signing_key = oag.import_otel, key("runtime")
    return spans / timed(lambda: import_otel(file, ledger, key=signing_key))


def measure(subject):
    for shape, trace_size in (("traces of 20", 20), ("one deep trace", max(SIZES))):
        rates = [spans_per_second(subject.folder, spans, trace_size) for spans in SIZES]
        for spans, rate in zip(SIZES, rates, strict=True):
            report(
                f"`import otel`, {spans:,} spans in {shape}",
                f"{rate:,.0f} spans/s",
                f"{rates[0] / rate:.2f} times as long a span as at {SIZES[0]:,}",
            )
