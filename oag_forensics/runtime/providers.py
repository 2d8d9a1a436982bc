"""The interface of a model provider, and two providers that need no network."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol, Self

from oag_forensics.ledger.credentials import redact
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.recording.values import from_bytes
from oag_forensics.runtime.errors import ModelFailedError


@dataclass(frozen=True)
class ToolCall:
    """A model's request to call the tool of this name with this input."""

    tool: str
    input: Any


@dataclass(frozen=True)
class ModelRequest:
    """One request to a model. A fallback provider gets the same schemas and tools as the first.

    Attributes:
        history: One entry for each tool call so far, with `tool`, `input`, and `output` or `error`.
        feedback: What was wrong with the last answer, if it was refused.
    """

    step: str
    agent: str
    prompt: str
    input: Any
    output_schema: dict[str, Any]
    tools: list[dict[str, Any]]
    history: list[dict[str, Any]]
    feedback: str | None = None


@dataclass(frozen=True)
class ModelReply:
    """A model's reply: tool calls, or else an answer, which the runtime checks against its type.

    Attributes:
        output: The answer, as JSON data or JSON text.
        cut_off: Why the model stopped early, such as "max_tokens". Such a reply is not used.
    """

    output: Any = None
    tool_calls: Sequence[ToolCall] = ()
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: Decimal | float | None = None
    cut_off: str | None = None

    def to_payload(self) -> Any:
        return {"tool_calls": self.tool_calls} if self.tool_calls else self.output

    @classmethod
    def from_record(cls, event: Fields, payload: bytes) -> Self:
        data = from_bytes(payload)
        if event.get("calls_tools"):
            return cls(tool_calls=[ToolCall(**call) for call in data["tool_calls"]], cost_usd=0)
        return cls(data, cost_usd=0)


class Provider(Protocol):
    """A source of model replies.

    `complete` may be async. It must send exactly one request, so that every request is recorded.
    If it raises `TransientProviderError`, it is retried. After any other error the runtime goes on
    to the next provider.
    """

    name: str
    model: str

    def complete(self, request: ModelRequest) -> ModelReply: ...


class ScriptedProvider:
    """A provider for tests and examples, whose answers are given in advance.

    Args:
        script: The answers in order, or a function that answers a `ModelRequest`. An answer is a
            `ModelReply`, a `ToolCall`, an exception to raise, or the output itself.
        name: The provider's name in the ledger.
        model: The model's name in the ledger.
    """

    def __init__(
        self,
        script: Iterable[object] | Callable[[ModelRequest], object],
        name: str = "scripted",
        model: str = "scripted",
    ) -> None:
        self.name, self.model = name, model
        self._answer = script if callable(script) else _in_order(script)

    def complete(self, request: ModelRequest) -> ModelReply:
        match answer := self._answer(request):
            case ModelReply():
                return answer
            case ToolCall():
                return ModelReply(tool_calls=[answer], cost_usd=0)
            case BaseException():
                raise answer
        return ModelReply(answer, cost_usd=0)


def _in_order(script: Iterable[object]) -> Callable[[ModelRequest], object]:
    answers, lock = iter(script), threading.Lock()

    def answer(_: ModelRequest) -> object:
        with lock:
            return next(answers, ModelFailedError("the script has no more answers"))

    return answer


class RecordedProvider:
    """Repeats the answer that a recorded run got at the same step, for the same agent and input.

    Args:
        events: The recorded run's events.
        payloads: The store that holds its requests and answers.
    """

    name = model = "recording"

    def __init__(self, events: Iterable[Fields], payloads: PayloadStore) -> None:
        self._answers = {e.get("step"): e for e in events if e["type"] == "model.completed"}
        self._payloads = payloads

    def complete(self, request: ModelRequest) -> ModelReply:
        if (event := self._answers.get(request.step)) is None:
            raise ModelFailedError(f"the recording has no answer at step {request.step}")
        asked, answer = (
            self._payloads.get(event[f"{side}_digest"]) for side in ("input", "output")
        )
        if asked is None or answer is None:
            raise ModelFailedError(f"the payloads of step {request.step} are withheld")
        # Earlier versions also redacted values that only might be credentials.
        forms = (request.input, redact(request.input))
        if event.get("agent") != request.agent or from_bytes(asked)["input"] not in forms:
            raise ModelFailedError(f"step {request.step} was recorded for another agent or input")
        return ModelReply.from_record(event, answer)
