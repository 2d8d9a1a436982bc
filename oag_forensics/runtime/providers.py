"""The one contract that every model provider meets, and two providers that need no network."""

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
    tool: str
    input: Any


@dataclass(frozen=True)
class ModelRequest:
    """The same for every provider, so that a fallback changes no schema and no tool.

    `history` has an entry for each tool call so far: `tool`, `input`, and `output` or `error`.
    `feedback` says what was wrong with the last answer.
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
    """Tool calls, or else the answer in `output`, as JSON data or text. The runtime checks it.

    `cut_off` is why the model stopped early, such as "max_tokens". Nothing in such a reply is used.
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
    """`complete` sends one request, so that each is recorded, and may be async.

    After a `TransientProviderError` it is called again. After any other error the next provider is.
    """

    name: str
    model: str

    def complete(self, request: ModelRequest) -> ModelReply: ...


class ScriptedProvider:
    """Answers from a list, in order, or from a function of the request.

    An answer is a `ModelReply`, a `ToolCall`, an exception to raise, or the output itself.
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
    """Gives the answer that a recorded run got at the same step, to the same agent and input."""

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
        # Older ledgers also redacted what only might be a credential.
        forms = (request.input, redact(request.input))
        if event.get("agent") != request.agent or from_bytes(asked)["input"] not in forms:
            raise ModelFailedError(f"step {request.step} was recorded for another agent or input")
        return ModelReply.from_record(event, answer)
