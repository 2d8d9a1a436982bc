"""An agent's turns: a model proposes, and the runtime checks, calls and records."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.ledger.events import ModelCall
from oag_forensics.ledger.signed import Fields
from oag_forensics.runtime.actions import Action, Bench
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    Diverged,
    ModelFailedError,
    RefusedError,
    ToolError,
)
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.prompts import tools_surely_named_in
from oag_forensics.runtime.providers import ModelReply, ModelRequest, Provider, ToolCall
from oag_forensics.runtime.stages import Tool
from oag_forensics.runtime.steps import step_ids
from oag_forensics.runtime.timeouts import within
from oag_forensics.runtime.values import from_bytes, from_model_text, plain

Answer = TypeVar("Answer", bound=BaseModel)
_USAGE = ("input_tokens", "cached_input_tokens", "output_tokens", "cost_usd")


@dataclass(frozen=True, eq=False)
class Agent(Generic[Answer]):
    """A prompt, the answer's type and an allow-list. The version defaults to the prompt's hash."""

    name: str
    prompt: str
    output: type[Answer]
    tools: Sequence[Tool[Any] | str] = ()
    prompt_version: str | None = None
    max_turns: int = 10
    timeout: float = 600


def _usage_of(reply: ModelReply) -> Fields:
    """Raises for figures that the ledger would refuse, so that the next provider is tried."""
    usage = {name: getattr(reply, name) for name in _USAGE}
    call = ModelCall(run_id="", sequence=0, type="model.completed", actor="", **usage)
    canonical(call.cost_usd)
    return usage


class Conversation(Generic[Answer]):
    def __init__(
        self,
        bench: Bench,
        providers: Sequence[Provider],
        step: str,
        state: str,
        agent: Agent[Answer],
    ) -> None:
        self._bench, self._log, self._providers = bench, bench.log, providers
        self._steps, self._state, self._agent = step_ids(step), state, agent
        self._allowed = [each if isinstance(each, str) else each.name for each in agent.tools]

    def ask(self, question: object) -> Answer:
        given = from_bytes(self._log.vault.clean(question))
        history: list[dict[str, Any]] = []
        for _ in range(self._agent.max_turns):
            event = self._turn(next(self._steps), given, history)
            payload = self._log.vault.get(event["output_digest"])
            if not event.get("calls_tools"):
                answer: Answer = from_bytes(payload, self._agent.output)
                return answer
            history += map(self._call_tool, ModelReply.from_record(event, payload).tool_calls)
        raise ModelFailedError(
            f"{self._agent.name} gave no answer in {self._agent.max_turns} turns"
        )

    def _call_tool(self, call: ToolCall) -> dict[str, Any]:
        """The model hears of a refusal. A person's no, or an unknown outcome, ends its turn."""
        proposal = self._bench.propose(call.tool, call.input)
        step, agent = next(self._steps), self._agent.name
        action = Action(self._bench, step, self._state, proposal, agent, self._allowed)
        try:
            result = {"output": plain(action.perform())}
        except ApprovalDeniedError:
            raise
        except (RefusedError, ToolError) as error:
            result = {"error": str(error)}
        return {"tool": call.tool, "input": call.input, **result}

    def _turn(self, step: str, given: object, history: list[dict[str, Any]]) -> Fields:
        """The step's `model.completed`: recorded already, or after asking until there is one."""
        if not history and (recorded := self._log.steps.of(step, "model.")):
            self._check_same_question(recorded[0], given)
        while True:
            events = self._log.steps.of(step, "model.")
            if events and events[-1]["type"] == "model.completed":
                return events[-1]
            place, tries = self._next_provider(events)
            if place >= len(self._providers):
                why = events[-1]["error"] if events else "the runtime has no provider"
                raise ModelFailedError(f"{self._agent.name} got no usable answer: {why}")
            self._log.check_current(step)
            request = self._request(step, given, history, events)
            if tries:
                request = replace(request, feedback=events[-1]["error"])
            self._ask(self._providers[place], request, is_fallback=bool(place and not tries))

    def _check_same_question(self, recorded: Fields, given: object) -> None:
        step, vault = recorded["step"], self._log.vault
        if recorded.get("agent") != self._agent.name:
            raise Diverged(f"step {step} is recorded for the agent {recorded.get('agent')}")
        if vault.store.path_of(recorded["input_digest"]) is None:
            return  # an erased request must not strand the run
        asked = from_bytes(vault.get(recorded["input_digest"]))["input"]
        if vault.clean({"input": asked}) != vault.clean({"input": given}):  # as a request holds it
            raise Diverged(f"step {step} is recorded for another question to {self._agent.name}")

    def _next_provider(self, failures: list[Fields]) -> tuple[int, int]:
        """A wrong answer earns another try; an error, or too many tries, the next provider."""
        place = tries = 0
        for failure in failures:
            tries += 1
            if "output_digest" not in failure or tries >= self._bench.rulebook.read().max_attempts:
                place, tries = place + 1, 0
        return place, tries

    def _request(
        self, step: str, given: object, history: list[dict[str, Any]], failures: list[Fields]
    ) -> ModelRequest:
        bench = self._bench
        with self._log.moment() as now:
            rules = bench.rulebook.read()
            names = [n for n in self._allowed if not rules.refusal(n, self._state, now)]
        if failures:  # a fallback gets the same contract; each call is checked again anyway
            names = failures[0]["tools"]
        offered = [bench.tools[name].schema for name in names if name in bench.tools]
        agent = self._agent
        schema = agent.output.model_json_schema()
        return ModelRequest(step, agent.name, agent.prompt, given, schema, offered, history)

    def _ask(self, provider: Provider, request: ModelRequest, is_fallback: bool) -> None:
        log, agent = self._log, self._agent
        offered = [tool["name"] for tool in request.tools]
        named = tools_surely_named_in(agent.prompt, self._bench.rulebook.original.tools)
        fields: Fields = {
            "agent": agent.name,
            "provider": provider.name,
            "model": provider.model,
            "prompt_version": agent.prompt_version or digest_of(agent.prompt.encode())[7:19],
            "contract_digest": digest_of(canonical([request.output_schema, request.tools])),
            "tools": offered,
            "advertised_tools": offered + sorted(named.difference(offered)),
            "fallback": is_fallback or None,
            "input_digest": log.vault.put(log.vault.clean(request)),
        }
        began, own_copy = log.writer.clock(), copy.deepcopy(request)
        try:
            seconds = min(agent.timeout, log.seconds_left())
            reply = within(seconds, lambda: provider.complete(own_copy))
            fields |= _usage_of(reply)
            payload = self._stored_form(reply)
            fields |= {"output_digest": log.vault.put(payload)}
            if reply.tool_calls:
                fields["calls_tools"] = True
            else:  # with its defaults filled in, so that a resumed run sees the same ones
                answer = log.vault.clean(from_bytes(payload, agent.output))
                fields["output_digest"] = log.vault.put(answer)
        except Exception as error:
            fields["error"] = describe(error)
        kind = "model.failed" if "error" in fields else "model.completed"
        log.record(request.step, kind, duration_ms=log.milliseconds_since(began), **fields)

    def _stored_form(self, reply: ModelReply) -> bytes:
        data = reply.to_payload()
        if isinstance(data, str):
            data = from_model_text(data)
        try:
            return self._log.vault.clean(data)
        except ValueError:  # such as NaN: kept as text, which then fails the answer's type
            if reply.tool_calls:
                raise
            return self._log.vault.clean(ascii(data))
