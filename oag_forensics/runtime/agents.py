"""An agent's turns: a model proposes, and the runtime checks, calls and records."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.ledger.events import ModelCall
from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.values import from_bytes, from_model_text, plain
from oag_forensics.runtime.actions import Action, Bench
from oag_forensics.runtime.errors import (
    ApprovalDeniedError,
    Diverged,
    ModelFailedError,
    OutOfTime,
    RefusedError,
    ToolError,
    TransientProviderError,
)
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.providers import ModelReply, ModelRequest, Provider, ToolCall
from oag_forensics.runtime.schemas import contract_digest, enforce_the_same
from oag_forensics.runtime.stages import Tool
from oag_forensics.runtime.steps import step_ids
from oag_forensics.runtime.timeouts import within

Answer = TypeVar("Answer", bound=BaseModel)
_USAGE = ("input_tokens", "cached_input_tokens", "output_tokens", "cost_usd")
_LONGEST_RETRY_AFTER = 60  # seconds; if a server asks for more, the next provider is tried


@dataclass(frozen=True, eq=False)
class Agent(Generic[Answer]):
    """A prompt, the answer's type and an allow-list. The version defaults to the prompt's hash.

    `advertised_tools` are the tools that the prompt tells the model to use. The audit reports any
    of them that the model was not offered.
    """

    name: str
    prompt: str
    output: type[Answer]
    tools: Sequence[Tool[Any] | str] = ()
    prompt_version: str | None = None
    max_turns: int = 10
    timeout: float = 600
    advertised_tools: Sequence[Tool[Any] | str] = ()


def _names_of(tools: Sequence[Tool[Any] | str]) -> list[str]:
    return [each if isinstance(each, str) else each.name for each in tools]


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
        self._allowed = _names_of(agent.tools)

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
            events = [e for e in self._log.steps.of(step, "model.") if not e.get("interrupted")]
            if events and events[-1]["type"] == "model.completed":
                return events[-1]
            place, tries = self._next_provider(events)
            if place >= len(self._providers):
                why = events[-1]["error"] if events else "the runtime has no provider"
                raise ModelFailedError(f"{self._agent.name} got no usable answer: {why}")
            self._log.check_current(step)
            if tries and events[-1].get("will_retry"):
                self._bench.wait_before(tries + 1, events[-1].get("retry_after", 0))
            request = self._request(step, given, history, events)
            if place:
                request = self._with_contract_of(events[-1], request)
            if refused := [e for e in events[len(events) - tries :] if "output_digest" in e]:
                request = replace(request, feedback=refused[-1]["error"])
            self._ask(self._providers[place], request, tries + 1, bool(place and not tries))

    def _check_same_question(self, recorded: Fields, given: object) -> None:
        step, vault = recorded["step"], self._log.vault
        if recorded.get("agent") != self._agent.name:
            raise Diverged(f"step {step} is recorded for the agent {recorded.get('agent')}")
        if vault.store.path_of(recorded["input_digest"]) is None:
            return  # an erased request must not strand the run
        asked = from_bytes(vault.get(recorded["input_digest"]))["input"]
        forms = (each.clean({"input": given}) for each in (vault, vault.with_guesses()))
        if vault.clean({"input": asked}) not in forms:  # wrapped as a request holds it
            raise Diverged(f"step {step} is recorded for another question to {self._agent.name}")

    def _next_provider(self, failures: list[Fields]) -> tuple[int, int]:
        """A wrong answer or a transient error earns another try, up to `max_attempts`."""
        place = tries = 0
        for failure in failures:
            tries += 1
            may_retry = "output_digest" in failure or failure.get("will_retry")
            if not may_retry or tries >= self._bench.rulebook.read().max_attempts:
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

    def _with_contract_of(self, failed: Fields, request: ModelRequest) -> ModelRequest:
        """A fallback is sent the schemas of the failed call, though the code may have changed."""
        if contract_digest(request) == failed["contract_digest"]:
            return request
        if self._log.vault.store.path_of(failed["input_digest"]):
            sent = from_bytes(self._log.vault.get(failed["input_digest"]))
            as_sent = replace(request, output_schema=sent["output_schema"], tools=sent["tools"])
            is_whole = contract_digest(as_sent) == failed["contract_digest"]  # not if redacted
            if is_whole and enforce_the_same(as_sent, request):
                return as_sent
        raise Diverged(
            f"step {request.step} must fall back to another provider under the same contract, but"
            f" the answer's type or the tools of {request.agent} have changed since the call failed"
        )

    def _ask(
        self, provider: Provider, request: ModelRequest, attempt: int, is_fallback: bool
    ) -> None:
        """Send one request, and record it whatever comes of it."""
        log, agent = self._log, self._agent
        offered = [tool["name"] for tool in request.tools]
        fields: Fields = {
            "agent": agent.name,
            "provider": provider.name,
            "model": provider.model,
            "prompt_version": agent.prompt_version or digest_of(agent.prompt.encode())[7:19],
            "contract_digest": contract_digest(request),
            "tools": offered,
            "advertised_tools": offered + sorted({*_names_of(agent.advertised_tools)} - {*offered}),
            "fallback": is_fallback or None,
            "input_digest": log.vault.put(log.vault.clean(request)),
        }
        own_copy = copy.deepcopy(request)
        with log.moment() as began:  # raises if storing the request took the run past its deadline
            seconds = min(agent.timeout, log.seconds_left())
        try:
            self._take_reply(within(seconds, lambda: provider.complete(own_copy)), fields)
        except TransientProviderError as error:
            fields |= {"error": describe(error), **self._retry_fields(error, attempt)}
        except Exception as error:
            fields.setdefault("error", describe(error))
        except BaseException as stop:  # an interrupt or a full disk: a resumed run asks again
            fields |= {"error": describe(stop), "output_digest": None, "interrupted": True}
            raise
        finally:
            self._record(request.step, fields | {"duration_ms": log.milliseconds_since(began)})

    def _take_reply(self, reply: ModelReply, fields: Fields) -> None:
        """Add to `fields` step by step, so that the usage of an unusable reply is recorded too."""
        vault = self._log.vault
        if reply.cut_off:
            fields["error"] = f"the reply was cut off ({reply.cut_off}), so none of it was used"
        fields |= _usage_of(reply)
        payload = self._stored_form(reply)
        fields["output_digest"] = vault.put(payload)
        if reply.cut_off:
            return
        if reply.tool_calls:
            fields["calls_tools"] = True
        else:  # with its defaults filled in, so that a resumed run sees the same ones
            fields["output_digest"] = vault.put(
                vault.clean(from_bytes(payload, self._agent.output))
            )

    def _retry_fields(self, error: TransientProviderError, attempt: int) -> Fields:
        wait = error.retry_after or 0
        has_time = wait <= _LONGEST_RETRY_AFTER and wait < self._log.seconds_left()
        if has_time and attempt < self._bench.rulebook.read().max_attempts:
            return {"will_retry": True, "retry_after": wait or None}
        return {}

    def _record(self, step: str, fields: Fields) -> None:
        log = self._log
        try:
            log.record(step, "model.failed" if "error" in fields else "model.completed", **fields)
        except OutOfTime:
            # The request was sent in time, so its failure is recorded although the time is up.
            late = {"error": "the run reached its max_seconds before an answer could be used"}
            with suppress(WriteError), log.writer.exclusive():  # the run's ending will report it
                log.record(
                    step, "model.failed", log.writer.clock(), **fields | late | {"will_retry": None}
                )
            raise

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
