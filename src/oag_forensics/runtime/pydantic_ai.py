"""Real model providers, through pydantic-ai. Needs the `providers` extra."""

import asyncio
import json
import re
from contextlib import suppress
from decimal import Decimal
from functools import cache

from oag_forensics.errors import InputError
from oag_forensics.runtime.providers import ModelReply, ModelRequest, ToolCall
from oag_forensics.runtime.timeouts import in_background

try:
    from pydantic_ai import direct, messages, models
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.tools import ToolDefinition
except ImportError as error:
    raise ImportError(
        'real providers need their extra: pip install "oag-forensics[providers]"'
    ) from error

_ANSWER = "final_result"


class PydanticAIProvider:
    """One model, such as "anthropic:claude-sonnet-4-5". The runtime, not it, runs the tools."""

    def __init__(self, model: models.Model | str, settings: ModelSettings | None = None) -> None:
        self._model, self._settings = models.infer_model(model), settings
        self.name, self.model = self._model.system, self._model.model_name

    def complete(self, request: ModelRequest) -> ModelReply:
        names = {_wire_name(tool["name"]): tool["name"] for tool in request.tools}
        if len(names) < len(request.tools) or _ANSWER in names:
            raise InputError("two tool names are the same once reduced to letters, digits and _")
        answer = ToolDefinition(
            name=_ANSWER,
            description="Give your final answer.",
            parameters_json_schema=request.output_schema,
            kind="output",
        )
        parameters = models.ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=_wire_name(tool["name"]),
                    description=tool["description"],
                    parameters_json_schema=tool["input"],
                )
                for tool in request.tools
            ],
            output_tools=[answer],
            output_mode="tool",
            allow_text_output=False,
        )
        asking = direct.model_request(
            self._model,
            _messages(request),
            model_settings=self._settings,
            model_request_parameters=parameters,
        )
        return _reply(asyncio.run_coroutine_threadsafe(asking, _loop()).result(), names)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Calls come from many threads, but a client's connections belong to one event loop."""
    loop = asyncio.new_event_loop()
    in_background(loop.run_forever)
    return loop


def _wire_name(name: str) -> str:
    """The APIs refuse dots in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def _messages(request: ModelRequest) -> list[messages.ModelMessage]:
    question = request.input if isinstance(request.input, str) else json.dumps(request.input)
    opening = [messages.SystemPromptPart(request.prompt), messages.UserPromptPart(question)]
    history: list[messages.ModelMessage] = [messages.ModelRequest(opening)]  # type: ignore[arg-type]
    for number, entry in enumerate(request.history, 1):
        name, call_id = _wire_name(entry["tool"]), f"call_{number}"
        arguments = entry["input"] if isinstance(entry["input"], dict) else {}
        result = entry["output"] if "output" in entry else {"error": entry["error"]}
        history.append(messages.ModelResponse([messages.ToolCallPart(name, arguments, call_id)]))
        history.append(messages.ModelRequest([messages.ToolReturnPart(name, result, call_id)]))
    if request.feedback:
        advice = f"Your last answer was refused: {request.feedback}. Answer again."
        history.append(messages.ModelRequest([messages.UserPromptPart(advice)]))
    return history


def _reply(response: messages.ModelResponse, names: dict[str, str]) -> ModelReply:
    calls = [call for call in response.tool_calls if call.tool_name != _ANSWER]
    answers = (call.args for call in response.tool_calls if call.tool_name == _ANSWER)
    usage = response.usage
    is_measured = usage.has_values()
    return ModelReply(
        output=next(answers, response.text),
        tool_calls=[ToolCall(names.get(c.tool_name, c.tool_name), c.args_as_dict()) for c in calls],
        input_tokens=usage.input_tokens if is_measured else None,
        cached_input_tokens=usage.cache_read_tokens or None,
        output_tokens=usage.output_tokens if is_measured else None,
        cost_usd=_cost(response) if is_measured else None,
    )


def _cost(response: messages.ModelResponse) -> Decimal | None:
    with suppress(LookupError, ValueError):  # an unknown price is left out, never put as zero
        return response.usage.cost or response.cost().total_price
    return None
