"""Real model providers, through pydantic-ai. Needs the `providers` extra."""

import json
import os
import re
from contextlib import suppress
from decimal import Decimal

from oag_forensics.errors import InputError
from oag_forensics.runtime.errors import TransientProviderError
from oag_forensics.runtime.providers import ModelReply, ModelRequest, ToolCall
from oag_forensics.runtime.timeouts import run_on_shared_loop

try:
    from pydantic_ai import direct, exceptions, messages, models
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.tools import ToolDefinition
except ImportError as error:
    raise ImportError(
        'PydanticAIProvider needs the providers extra: pip install "oag-forensics[providers]"'
    ) from error

_ANSWER_TOOL = "final_result"
_TRANSIENT_STATUSES = (408, 409, 429)  # with 5xx, the statuses that the clients would retry
# Servers of open models report a normal end with these, and pydantic-ai does not translate them.
_OTHER_NORMAL_ENDS = ("eos", "eos_token", "stop_sequence")


class PydanticAIProvider:
    """A provider for one real model. Tools are run by the runtime, never by pydantic-ai.

    Args:
        model: A pydantic-ai model, or its name, such as "anthropic:claude-sonnet-4-5".
        settings: Pydantic-ai's settings for each request. `max_retries` is always 0.

    Raises:
        InputError: The model is a `FallbackModel`, whose requests could not all be recorded.
    """

    def __init__(self, model: models.Model | str, settings: ModelSettings | None = None) -> None:
        self._given, self._models = model, {os.getpid(): models.infer_model(model)}
        # The runtime retries in the client's place, so that each request is recorded.
        self._settings: ModelSettings = {**(settings or {}), "max_retries": 0}
        inner = self._model
        while isinstance(inner, WrapperModel):
            inner = inner.wrapped
        if isinstance(inner, FallbackModel):
            raise InputError(
                "a FallbackModel sends requests that the runtime cannot record. Give each of its"
                " models a PydanticAIProvider of its own; the runtime tries them in order"
            )
        self.name, self.model = self._model.system, self._model.model_name

    @property
    def _model(self) -> models.Model:
        """A forked child makes its own client, because its parent's connections are in use."""
        if os.getpid() not in self._models:
            self._models[os.getpid()] = models.infer_model(self._given)
        return self._models[os.getpid()]

    def complete(self, request: ModelRequest) -> ModelReply:
        names = {_api_name(tool["name"]): tool["name"] for tool in request.tools}
        if len(names) < len(request.tools) or _ANSWER_TOOL in names:
            raise InputError("two tool names are the same once reduced to letters, digits and _")
        answer = ToolDefinition(
            name=_ANSWER_TOOL,
            description="Give your final answer.",
            parameters_json_schema=request.output_schema,
            kind="output",
        )
        parameters = models.ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=_api_name(tool["name"]),
                    description=tool["description"],
                    parameters_json_schema=tool["input"],
                )
                for tool in request.tools
            ],
            output_tools=[answer],
            output_mode="tool",
            allow_text_output=False,
        )
        sending = direct.model_request(
            self._model,
            _messages(request),
            model_settings=self._settings,
            model_request_parameters=parameters,
        )
        try:
            return _reply(run_on_shared_loop(sending), names)
        except exceptions.ModelAPIError as error:
            if _is_transient(error):
                raise TransientProviderError(str(error), error.retry_after) from error
            raise


def _is_transient(error: exceptions.ModelAPIError) -> bool:
    if isinstance(error, exceptions.ModelQuotaExceededError):  # a 429 that waiting does not cure
        return False
    if isinstance(error, exceptions.ModelHTTPError):
        return error.status_code in _TRANSIENT_STATUSES or error.status_code >= 500
    return isinstance(
        error,
        exceptions.ModelConnectionError
        | exceptions.ModelRateLimitError
        | exceptions.ModelServerError
        | exceptions.ModelUnavailableError,
    )


def _api_name(name: str) -> str:
    """The APIs refuse dots in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def _messages(request: ModelRequest) -> list[messages.ModelMessage]:
    question = request.input if isinstance(request.input, str) else json.dumps(request.input)
    opening = [messages.SystemPromptPart(request.prompt), messages.UserPromptPart(question)]
    history: list[messages.ModelMessage] = [messages.ModelRequest(opening)]  # type: ignore[arg-type]
    for number, entry in enumerate(request.history, 1):
        name, call_id = _api_name(entry["tool"]), f"call_{number}"
        arguments = entry["input"] if isinstance(entry["input"], dict) else {}
        result = entry["output"] if "output" in entry else {"error": entry["error"]}
        history.append(messages.ModelResponse([messages.ToolCallPart(name, arguments, call_id)]))
        history.append(messages.ModelRequest([messages.ToolReturnPart(name, result, call_id)]))
    if request.feedback:
        advice = f"Your last answer was refused: {request.feedback}. Answer again."
        history.append(messages.ModelRequest([messages.UserPromptPart(advice)]))
    return history


def _reply(response: messages.ModelResponse, names: dict[str, str]) -> ModelReply:
    calls = [call for call in response.tool_calls if call.tool_name != _ANSWER_TOOL]
    answers = (call.args for call in response.tool_calls if call.tool_name == _ANSWER_TOOL)
    usage = response.usage
    is_measured, cut_off = usage.has_values(), _why_cut_off(response)
    return ModelReply(
        output=next(answers, response.text),
        tool_calls=[
            ToolCall(names.get(c.tool_name, c.tool_name), c.args if cut_off else c.args_as_dict())
            for c in calls
        ],
        input_tokens=usage.input_tokens if is_measured else None,
        cached_input_tokens=usage.cache_read_tokens or None,
        output_tokens=usage.output_tokens if is_measured else None,
        cost_usd=_cost(response) if is_measured else None,
        cut_off=cut_off,
    )


def _why_cut_off(response: messages.ModelResponse) -> str | None:
    """The provider's reason for stopping early, if it did. An unknown reason counts as early."""
    provider_reason = (response.provider_details or {}).get("finish_reason")
    reason = response.finish_reason or provider_reason
    if reason not in (None, "stop", "tool_call", *_OTHER_NORMAL_ENDS):
        return str(provider_reason or reason)
    return None if response.state == "complete" else str(provider_reason or response.state)


def _cost(response: messages.ModelResponse) -> Decimal | None:
    with suppress(LookupError, ValueError):  # an unknown price is left out, never recorded as 0
        return response.usage.cost or response.cost().total_price
    return None
