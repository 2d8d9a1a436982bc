"""Runs an agent's turns. The model proposes tool calls, and the runtime checks and records them."""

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
from oag_forensics.recording.values import from_bytes, json_schema, parse_model_answer, plain
from oag_forensics.runtime.actions import Action
from oag_forensics.runtime.context import RunContext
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
from oag_forensics.runtime.schemas import contract_digest, differ_only_in_annotations
from oag_forensics.runtime.stages import Tool
from oag_forensics.runtime.steps import step_ids
from oag_forensics.runtime.timeouts import call_with_timeout

Answer = TypeVar("Answer", bound=BaseModel)
_USAGE = ("input_tokens", "cached_input_tokens", "output_tokens", "cost_usd")
_LONGEST_RETRY_AFTER = 60  # seconds; if a server asks for more, the next provider is tried


@dataclass(frozen=True, eq=False)
class Agent(Generic[Answer]):
    """A prompt, the type of its answer, and the tools that the model may call.

    Attributes:
        name: The agent's name in the ledger.
        prompt: The system prompt.
        output: The pydantic model that the answer must fit.
        tools: The allow-list. The model is offered those that the policy allows at the time.
        prompt_version: The version to record. The default is a hash of the prompt.
        max_turns: How many replies the model may use to reach its answer.
        timeout: The seconds allowed for one request.
        advertised_tools: The tools that the prompt tells the model to use. The audit reports any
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
    """The reply's tokens and cost. Raises if they are invalid, which fails the model call."""
    usage = {name: getattr(reply, name) for name in _USAGE}
    call = ModelCall(run_id="", sequence=0, type="model.completed", actor="", **usage)
    canonical(call.cost_usd)
    return usage


class Conversation(Generic[Answer]):
    def __init__(self, context: RunContext, step: str, state: str, agent: Agent[Answer]) -> None:
        self._context, self._log, self._providers = context, context.log, context.providers
        self._steps, self._state, self._agent = step_ids(step), state, agent
        self._allowed = _names_of(agent.tools)

    def ask(self, question: object) -> Answer:
        question = from_bytes(self._log.store.encode(question))
        history: list[dict[str, Any]] = []
        for _ in range(self._agent.max_turns):
            event = self._turn(next(self._steps), question, history)
            payload = self._log.store.get(event["output_digest"])
            if not event.get("calls_tools"):
                answer: Answer = from_bytes(payload, self._agent.output)
                return answer
            history += map(self._call_tool, ModelReply.from_record(event, payload).tool_calls)
        raise ModelFailedError(
            f"{self._agent.name} gave no answer in {self._agent.max_turns} turns"
        )

    def _call_tool(self, call: ToolCall) -> dict[str, Any]:
        """The model is told of a refusal or a `ToolError`. Other errors end the conversation."""
        proposal = self._context.propose(call.tool, call.input)
        step, agent = next(self._steps), self._agent.name
        action = Action(self._context, step, self._state, proposal, agent, self._allowed)
        try:
            result = {"output": plain(action.perform())}
        except ApprovalDeniedError:
            raise
        except (RefusedError, ToolError) as error:
            result = {"error": str(error)}
        return {"tool": call.tool, "input": call.input, **result}

    def _turn(self, step: str, question: object, history: list[dict[str, Any]]) -> Fields:
        """Return the step's `model.completed` event, asking the providers if there is none yet."""
        if not history and (recorded := self._log.steps.events_of(step, "model.")):
            self._check_same_question(recorded[0], question)
        while True:
            recorded = self._log.steps.events_of(step, "model.")
            events = [event for event in recorded if not event.get("interrupted")]
            if events and events[-1]["type"] == "model.completed":
                return events[-1]
            index, tries = self._next_provider(events)
            if index >= len(self._providers):
                why = events[-1]["error"] if events else "the runtime has no provider"
                raise ModelFailedError(f"{self._agent.name} got no usable answer: {why}")
            self._log.check_is_latest_step(step)
            if tries and events[-1].get("will_retry"):
                self._context.wait_before(tries + 1, events[-1].get("retry_after", 0))
            request = self._request(step, question, history, events)
            if index:
                request = self._with_contract_of(events[-1], request)
            if refused := [e for e in events[len(events) - tries :] if "output_digest" in e]:
                request = replace(request, feedback=refused[-1]["error"])
            self._ask(self._providers[index], request, tries + 1, bool(index and not tries))

    def _check_same_question(self, recorded: Fields, question: object) -> None:
        step, store = recorded["step"], self._log.store
        if recorded.get("agent") != self._agent.name:
            raise Diverged(f"step {step} is recorded for the agent {recorded.get('agent')}")
        if store.payloads.path_of(recorded["input_digest"]) is None:
            return  # the payload was erased, which must not block the run
        asked = from_bytes(store.get(recorded["input_digest"]))["input"]
        # Compare the values under their field's name, because that name affects redaction.
        stores = (store, store.with_legacy_redaction())
        if all(store.encode({"input": asked}) != s.encode({"input": question}) for s in stores):
            raise Diverged(f"step {step} is recorded for another question to {self._agent.name}")

    def _next_provider(self, failures: list[Fields]) -> tuple[int, int]:
        """The index of the provider to ask next, and how often it has been tried.

        A provider is retried after an unusable answer or a transient error, up to `max_attempts`.
        """
        index = tries = 0
        for failure in failures:
            tries += 1
            may_retry = "output_digest" in failure or failure.get("will_retry")
            if not may_retry or tries >= self._context.policy.read().max_attempts:
                index, tries = index + 1, 0
        return index, tries

    def _request(
        self, step: str, question: object, history: list[dict[str, Any]], failures: list[Fields]
    ) -> ModelRequest:
        context = self._context
        with self._log.locked() as now:
            rules = context.policy.read()
            names = [n for n in self._allowed if not rules.refusal(n, self._state, now)]
        if failures:  # a retry or a fallback is offered the same tools as the first request
            names = failures[0]["tools"]
        offered = [context.tools[name].schema for name in names if name in context.tools]
        agent = self._agent
        schema = json_schema(agent.output)
        return ModelRequest(step, agent.name, agent.prompt, question, schema, offered, history)

    def _with_contract_of(self, failed: Fields, request: ModelRequest) -> ModelRequest:
        """Give a fallback the schemas of the failed call, even if the code was edited since."""
        if contract_digest(request) == failed["contract_digest"]:
            return request
        if self._log.store.payloads.path_of(failed["input_digest"]):
            sent = from_bytes(self._log.store.get(failed["input_digest"]))
            as_sent = replace(request, output_schema=sent["output_schema"], tools=sent["tools"])
            is_unredacted = contract_digest(as_sent) == failed["contract_digest"]
            if is_unredacted and differ_only_in_annotations(as_sent, request):
                return as_sent
        raise Diverged(
            f"step {request.step} must fall back to another provider under the same contract, but"
            f" the answer's type or the tools of {request.agent} have changed since the call failed"
        )

    def _ask(
        self, provider: Provider, request: ModelRequest, attempt: int, is_fallback: bool
    ) -> None:
        """Send one request and record it, whether it succeeds or not."""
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
            "input_digest": log.store.put(log.store.encode(request)),
        }
        own_copy = copy.deepcopy(request)
        with log.locked() as began:  # raises if storing the request took the run past its deadline
            seconds = min(agent.timeout, log.seconds_left())
        try:
            self._take_reply(
                call_with_timeout(seconds, lambda: provider.complete(own_copy)), fields
            )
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
        """Update `fields` in place, so that the usage is recorded even if a later check raises."""
        store = self._log.store
        if reply.cut_off:
            fields["error"] = f"the reply was cut off ({reply.cut_off}), so none of it was used"
        fields |= _usage_of(reply)
        payload = self._stored_form(reply)
        fields["output_digest"] = store.put(payload)
        if reply.cut_off:
            return
        if reply.tool_calls:
            fields["calls_tools"] = True
        else:  # fill in the answer's defaults now, so that a resumed run gets the same values
            answer = from_bytes(payload, self._agent.output)
            fields["output_digest"] = store.put(store.encode(answer))

    def _retry_fields(self, error: TransientProviderError, attempt: int) -> Fields:
        wait = error.retry_after or 0
        has_time = wait <= _LONGEST_RETRY_AFTER and wait < self._log.seconds_left()
        if has_time and attempt < self._context.policy.read().max_attempts:
            return {"will_retry": True, "retry_after": wait or None}
        return {}

    def _record(self, step: str, fields: Fields) -> None:
        log = self._log
        try:
            log.record(step, "model.failed" if "error" in fields else "model.completed", **fields)
        except OutOfTime:
            # The request was sent in time, so its failure is recorded although the time is up.
            late = {"error": "the run reached its max_seconds before an answer could be used"}
            # If this write fails, so will that of the run's ending, which reports the error.
            with suppress(WriteError), log.writer.exclusive():
                log.record(
                    step, "model.failed", log.writer.clock(), **fields | late | {"will_retry": None}
                )
            raise

    def _stored_form(self, reply: ModelReply) -> bytes:
        data = reply.to_payload()
        if isinstance(data, str):
            data = parse_model_answer(data)
        try:
            return self._log.store.encode(data)
        except ValueError:  # a value such as NaN is stored as text, and then fails the type check
            if reply.tool_calls:
                raise
            return self._log.store.encode(ascii(data))
