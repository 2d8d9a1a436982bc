"""The model and tool calls of a trace, each once, however many spans describe it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal

from oag_forensics.sources.otel.conventions import Role
from oag_forensics.sources.otel.notes import Note, Notes
from oag_forensics.sources.otel.spans import Span
from oag_forensics.sources.otel.tree import Node

_FROM_WRAPPER = ("provider", "model", "prompt_version", "input_digest", "output_digest")


@dataclass(slots=True)
class Call:
    span: Span  # a copy, which outer spans complete
    usage_span_id: str | None = None  # set when the usage is an outer span's


@dataclass(slots=True)
class _Below:
    """The model calls below a span, with no tool or agent span in between."""

    calls: list[Call] = field(default_factory=list)
    last: Call | None = None  # one that succeeded, if any did
    has_tokens: bool = False
    has_cost: bool = False

    def add(self, other: "_Below") -> None:
        larger, smaller = sorted((self.calls, other.calls), key=len, reverse=True)
        larger += smaller
        self.calls = larger
        self.has_tokens |= other.has_tokens
        self.has_cost |= other.has_cost
        self.last = max(
            filter(None, (self.last, other.last)),
            key=lambda call: (call.span.error is None, call.span.order),
            default=None,
        )


@dataclass
class _ModelCalls:
    notes: Notes
    has_stray_tokens: bool
    calls: list[Call] = field(default_factory=list)

    def from_model_span(self, node: Node, below: _Below) -> _Below:
        span = node.span
        if below.last is None:
            return self._new(node)
        self.notes[Note.WRAPPING_SPANS] += 1
        inner = below.last.span
        knows_cache = span.usage.cached_input_tokens and inner.usage.cached_input_tokens is None
        if span.usage.has_tokens and (
            not below.has_tokens or (knows_cache and len(below.calls) == 1)
        ):
            self._hand_down(span, below.last)
            below.has_tokens = True
        if len(below.calls) == 1:
            for name in _FROM_WRAPPER:
                setattr(inner, name, getattr(inner, name) or getattr(span, name))
        if span.usage.cost_usd is not None and not below.has_cost:
            # All of it goes on one call, so the others must not be estimated on top of it.
            for call in below.calls:
                call.span.usage = call.span.usage._replace(cost_usd=Decimal(0))
            inner.usage = inner.usage._replace(cost_usd=span.usage.cost_usd)
            below.has_cost = True
        return below

    def from_total(self, node: Node, below: _Below) -> _Below:
        """An agent's or a step's own total, where nothing below it has any usage."""
        if self.has_stray_tokens:
            self.notes[Note.TOTALS_IN_DOUBT] += 1
            return below
        self.notes[Note.TOTALS_USED] += 1
        call = below.last
        if call is None:
            below = self._new(node)
            call = self.calls[-1]
            call.span.role, call.span.error = Role.MODEL, None  # the tokens were delivered
            call.span.input_digest = call.span.output_digest = None
        self._hand_down(node.span, call)
        below.has_tokens = True
        return below

    def _new(self, node: Node) -> _Below:
        self.calls.append(call := Call(replace(node.span, agent=node.agent)))
        usage = node.span.usage
        return _Below([call], call, usage.has_tokens, usage.cost_usd is not None)

    @staticmethod
    def _hand_down(outer: Span, call: Call) -> None:
        cost = call.span.usage.cost_usd if outer.usage.cost_usd is None else outer.usage.cost_usd
        call.span.usage, call.usage_span_id = outer.usage._replace(cost_usd=cost), outer.id
        call.span.model = call.span.model or outer.model


def model_calls(nodes: list[Node], notes: Notes) -> list[Call]:
    # A call whose parents are lost may belong to any agent, whose total would count it again.
    has_stray_tokens = any(
        node.is_cut_off and not node.is_in_agent
        for node in nodes
        if node.span.role is Role.MODEL and node.span.usage.has_tokens
    )
    found = _ModelCalls(notes, has_stray_tokens)
    belows: defaultdict[Node, _Below] = defaultdict(_Below)
    above_tokens: set[Node] = set()
    for node in reversed(nodes):
        span, below = node.span, belows.pop(node, _Below())
        if span.role is Role.MODEL:
            below = found.from_model_span(node, below)
        elif span.usage.has_tokens and node not in above_tokens:
            below = found.from_total(node, below)
        if node.parent is None:
            continue
        if span.usage.has_tokens or node in above_tokens:
            above_tokens.add(node.parent)
        # ADK runs tools inside the model's span. What a tool asks a model is another call.
        # So is a search that a chat makes on the way.
        is_aside = span.is_retrieval and not node.parent.span.is_retrieval
        if span.role not in (Role.TOOL, Role.AGENT) and not is_aside:
            belows[node.parent].add(below)
    return found.calls


def tool_calls(nodes: list[Node], notes: Notes) -> list[Call]:
    calls = []
    around: dict[Node | None, Span | None] = {None: None}
    for node in nodes:
        span, outer = node.span, around[node.parent]
        if span.role is not Role.TOOL:
            around[node] = None if span.role in (Role.MODEL, Role.AGENT) else outer
        elif outer and _is_same_call(outer, span):
            notes[Note.WRAPPING_SPANS] += 1
            outer.error = outer.error or span.error
            around[node] = outer
        else:
            calls.append(Call(replace(span, agent=node.agent)))
            around[node] = calls[-1].span
    return calls


def _is_same_call(outer: Span, inner: Span) -> bool:
    """Two instrumentations saw one call. A tool that calls itself is seen by the same one."""
    if outer.call_id and inner.call_id:
        return (outer.tool, outer.call_id) == (inner.tool, inner.call_id)
    return outer.tool == inner.tool and outer.scope != inner.scope
