"""The Anthropic and OpenAI clients against a loopback server: one overloaded, one answering."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from anthropic import AsyncAnthropic
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from oag_forensics.runtime import Agent
from oag_forensics.runtime.pydantic_ai import PydanticAIProvider
from tests.runtime.world import Order


def completion(request):
    has_looked = any(message["role"] == "tool" for message in request["messages"])
    function = {"name": "final_result" if has_looked else "lookup", "arguments": '{"amount": 7}'}
    message = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "type": "function", "function": function}],
    }
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1780000000,
        "model": "gpt-4o",
        "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}],
        "usage": {
            "prompt_tokens": 1000,
            "completion_tokens": 100,
            "total_tokens": 1100,
            "prompt_tokens_details": {"cached_tokens": 400},
        },
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        overloaded = {
            "type": "error",
            "error": {"type": "overloaded_error", "message": "Overloaded"},
        }
        status, answer = (
            (529, overloaded) if "/messages" in self.path else (200, completion(request))
        )
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.requests = []
        threading.Thread(target=made.serve_forever, daemon=True).start()
        yield made
        made.shutdown()


def test_the_second_provider_stands_in_for_the_first(world, server):
    client = {
        "base_url": f"http://127.0.0.1:{server.server_port}",
        "api_key": "none",
        "max_retries": 0,
    }
    first = AnthropicModel(
        "claude-sonnet-4-5", provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**client))
    )
    second = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=AsyncOpenAI(**client)))
    world.options["providers"] = [PydanticAIProvider(first), PydanticAIProvider(second)]

    outcome = world.start(
        lambda run: run.ask(Agent("clerk", "Decide.", Order, ["lookup"]), "well?")
    )

    assert (outcome.result, world.tools_reached) == (Order(amount=7), ["lookup"]), outcome
    failed, answered, *_ = world.events("model.")
    assert (failed["provider"], "529" in failed["error"]) == ("anthropic", True)
    usage = [answered[name] for name in ("input_tokens", "cached_input_tokens", "output_tokens")]
    assert (answered["provider"], answered["fallback"], usage) == ("openai", True, [1000, 400, 100])
    assert float(answered["cost_usd"]) == pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6)
    to_anthropic, to_openai, *_ = server.requests
    assert {
        tool["name"]: set(tool["input_schema"]["properties"]) for tool in to_anthropic["tools"]
    } == {
        tool["function"]["name"]: set(tool["function"]["parameters"]["properties"])
        for tool in to_openai["tools"]
    }
