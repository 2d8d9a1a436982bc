"""Builds small traces, imports them, and reads the result."""

import json

import oag_forensics as oag

KEY = oag.SigningKey.generate()


TRACE = "0af7651916cd43dd8448eb211c80319c"


START = 1_780_000_000 * 10**9


OPERATION = "gen_ai.operation.name"


def span(number, parent=None, attributes=None, **more):
    """A span of a flat dump."""
    return {
        "trace_id": TRACE,
        "span_id": f"{number:016x}",
        "parent_span_id": parent and f"{parent:016x}",
        "name": f"span {number}",
        "start_time": START + number * 10**6,
        "end_time": START + number * 10**6 + 500_000,
        "attributes": attributes or {},
        **more,
    }


def token_counts(tokens_in, tokens_out):
    counts = {"gen_ai.usage.input_tokens": tokens_in, "gen_ai.usage.output_tokens": tokens_out}
    return {name: count for name, count in counts.items() if count is not None}


def chat(tokens_in=None, tokens_out=None):
    return {OPERATION: "chat", "gen_ai.request.model": "m", **token_counts(tokens_in, tokens_out)}


def agent(tokens_in=None, tokens_out=None):
    return {
        OPERATION: "invoke_agent",
        "gen_ai.agent.name": "clerk",
        **token_counts(tokens_in, tokens_out),
    }


def tool(name="search"):
    return {OPERATION: "execute_tool", "gen_ai.tool.name": name}


def save_json(path, document):
    path.write_text(json.dumps(document))
    return path


def import_spans(folder, document, **options):
    return oag.import_otel(
        save_json(folder / "in.json", document), folder / "out", key=KEY, **options
    )


def events_in(ledger, kind=""):
    lines = [
        line for path in sorted(ledger.glob("*.jsonl")) for line in path.read_bytes().splitlines()
    ]
    return [event for event in map(json.loads, lines) if event["type"].startswith(kind)]


def public_key(folder):
    (folder / "public.pem").write_text(KEY.public.pem)
    return folder / "public.pem"


def load_ledger(folder, **options):
    return oag.load(folder / "out", keys=public_key(folder), progress=False, **options)


OTHER, THIRD = "b" * 32, "c" * 32


PRICED = chat(10, 2) | {"operation.cost": 0.25}


SPANS = [span(1, None, agent(10, 2)), span(2, 1, PRICED)]


def trace(trace_id):
    return [each | {"trace_id": trace_id} for each in SPANS]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


def outcomes_file(folder, text):
    (folder / "results.csv").write_text(text, encoding="utf-8", newline="")
    return folder / "results.csv"
