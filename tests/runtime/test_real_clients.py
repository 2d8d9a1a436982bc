"""The Anthropic and OpenAI clients, with their default settings, against a loopback server."""

import json
import multiprocessing
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic_ai.models.fallback import FallbackModel

import oag_forensics as oag
from oag_forensics.runtime import Agent, ModelRequest
from oag_forensics.runtime.pydantic_ai import PydanticAIProvider
from tests.forge import START
from tests.runtime.auditing import audit_exceptions
from tests.runtime.world import Order

CHAT, RESPONSES, ANTHROPIC = (
    "openai-chat:gpt-4o",
    "openai-responses:gpt-4o",
    "anthropic:claude-test",
)
SEVEN = '{"amount": 7}'


def chat(name="final_result", arguments=SEVEN, reason="tool_calls"):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}
    message = {"role": "assistant", "tool_calls": [call]}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1780000000,
        "model": "gpt-4o",
        "choices": [{"index": 0, "finish_reason": reason, "message": message}],
        "usage": {
            "prompt_tokens": 1000,
            "completion_tokens": 100,
            "total_tokens": 1100,
            "prompt_tokens_details": {"cached_tokens": 400},
        },
    }


def responses(name="final_result", arguments=SEVEN, reason=None):
    call = {
        "type": "function_call",
        "id": "f",
        "call_id": "c",
        "name": name,
        "arguments": arguments,
    }
    return {
        "id": "1",
        "object": "response",
        "created_at": 1780000000,
        "model": "gpt-4o",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": [call],
        "usage": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100},
    }


def anthropic(name="final_result", arguments=SEVEN, reason="tool_use"):
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "claude-test",
        "content": [{"type": "tool_use", "id": "c", "name": name, "input": json.loads(arguments)}],
        "stop_reason": reason,
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    }


ANSWERS = {CHAT: chat, RESPONSES: responses, ANTHROPIC: anthropic}


class Handler(BaseHTTPRequestHandler):
    """Each item of the script is a body, a status with headers, "drop" or "hang"."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        answer = self.server.script.pop(0)
        if answer in ("drop", "hang"):
            if answer == "hang":
                self.server.is_hanging.set_result(True)
                if not self.rfile.read(1):
                    self.server.client_left.set()
            self.close_connection = True
            return
        status, headers = (200, {}) if isinstance(answer, dict) else answer
        error = {"type": "error", "error": {"type": "api_error", "message": "Not now"}}
        body = json.dumps(answer if status == 200 else error).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.requests, made.is_hanging, made.client_left = [], Future(), threading.Event()
        for name in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{name}_BASE_URL", f"http://127.0.0.1:{made.server_port}")
            monkeypatch.setenv(f"{name}_API_KEY", "none")
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


def ask(world, server, models, script, **options):
    server.script = list(script)
    world.options["providers"] = [PydanticAIProvider(m, {"max_tokens": 100}) for m in models]
    agent = Agent("clerk", "Decide.", Order, ["lookup", "notify"], **options)
    outcome = world.start(lambda run: run.ask(agent, "well?"))
    assert len(world.events("model.")) == len(server.requests)
    return outcome


def test_the_second_provider_is_used_when_the_first_fails(world, server):
    script = [*[(529, {})] * 3, chat("lookup"), (400, {}), chat()]
    outcome = ask(world, server, [ANTHROPIC, CHAT], script)

    assert (outcome.result, world.tools_reached) == (Order(amount=7), ["lookup"]), outcome
    failed, _, _, answered, *_ = world.events("model.")
    assert (failed["provider"], "529" in failed["error"]) == ("anthropic", True)
    usage = [answered[name] for name in ("input_tokens", "cached_input_tokens", "output_tokens")]
    assert (answered["provider"], answered["fallback"], usage) == ("openai", True, [1000, 400, 100])
    assert float(answered["cost_usd"]) == pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6)
    to_anthropic, _, _, to_openai, *_ = server.requests
    assert {
        tool["name"]: set(tool["input_schema"]["properties"]) for tool in to_anthropic["tools"]
    } == {
        tool["function"]["name"]: set(tool["function"]["parameters"]["properties"])
        for tool in to_openai["tools"]
    }
    assert audit_exceptions(world) == []


@pytest.mark.parametrize(
    ("model", "name", "arguments", "reason"),
    [
        (CHAT, "notify", "", "length"),
        (CHAT, "notify", '{"amount": 7, "no', "length"),
        (CHAT, "notify", SEVEN, "content_filter"),
        (CHAT, "final_result", SEVEN, "length"),
        (RESPONSES, "notify", SEVEN, "max_output_tokens"),
        (RESPONSES, "notify", SEVEN, "content_filter"),
        (RESPONSES, "notify", SEVEN, "a_new_reason"),
        (ANTHROPIC, "notify", SEVEN, "max_tokens"),
        (ANTHROPIC, "notify", SEVEN, "refusal"),
        (ANTHROPIC, "notify", SEVEN, "pause_turn"),
    ],
)
def test_a_reply_that_was_cut_off_is_never_acted_on(world, server, model, name, arguments, reason):
    outcome = ask(world, server, [model], [ANSWERS[model](name, arguments, reason)] * 3)
    assert (outcome.status, world.events("tool."), reason in outcome.reason) == ("failed", [], True)
    for event in world.events("model."):
        assert (event["type"], event["output_tokens"]) == ("model.failed", 100)
        assert f"cut off ({reason})" in event["error"]


@pytest.mark.parametrize("model", ANSWERS)
@pytest.mark.parametrize(
    ("failures", "seconds_waited"),
    [([(500, {}), "drop"], 1.5), ([(429, {"Retry-After": "7"})], 7)],
)
def test_a_transient_error_is_retried_and_each_request_is_recorded(
    world, server, model, failures, seconds_waited
):
    assert ask(world, server, [model], [*failures, ANSWERS[model]()]).result == Order(amount=7)
    assert (world.now - START).total_seconds() == seconds_waited
    assert server.requests[-1] == server.requests[0]


@pytest.mark.parametrize("failure", [(401, {}), (429, {"Retry-After": "3600"})])
def test_a_lasting_error_is_not_retried(world, server, failure):
    assert (ask(world, server, [CHAT], [failure]).status, len(server.requests)) == ("failed", 1)


def test_a_request_that_times_out_is_cancelled(world, server, monkeypatch):
    def time_out_once_the_server_hangs(futures, seconds):
        timeouts.append(seconds)
        wait([*futures, server.is_hanging], 60, FIRST_COMPLETED)
        return wait(futures, 0)

    timeouts = []
    monkeypatch.setattr("oag_forensics.runtime.timeouts.wait", time_out_once_the_server_hangs)
    outcome = ask(world, server, [CHAT], [chat("lookup"), "hang"], timeout=5)
    assert timeouts[-1] == 5
    assert ("TimeoutError" in outcome.reason, server.client_left.wait(60)) == (True, True)
    assert len(server.requests) == 2


def test_a_model_that_hides_its_fallbacks_is_refused(server):
    with pytest.raises(oag.InputError, match="cannot record"):
        PydanticAIProvider(FallbackModel(CHAT, ANTHROPIC))


def test_a_provider_works_on_both_sides_of_a_fork(server):
    def answers():
        request = ModelRequest("1", "clerk", "Decide.", "", Order.model_json_schema(), [], [])
        assert provider.complete(request).output == SEVEN

    server.script, provider = [chat()] * 3, PydanticAIProvider(CHAT)
    answers()
    child = multiprocessing.get_context("fork").Process(target=answers, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    answers()
