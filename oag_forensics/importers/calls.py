"""The model and tool calls of a trace, each once, however many spans describe it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal

from oag_forensics.importers.conventions import Role
from oag_forensics.importers.notes import Note, Notes
from oag_forensics.importers.spans import Span
from oag_forensics.importers.tree import Node
from oag_forensics.importers.usage import Usage

_FROM_WRAPPER = ("provider", "model", "prompt_version", "input_digest", "output_digest")


@dataclass(slots=True)
class Call:
    span: Span  # a copy, which outer spans complete
    usage_span_id: str | None = None  # set when the usage is an outer span's


@dataclass(slots=True)
class _Below:
    """Model calls below a span. `cost` is the sum of those that have one."""

    calls: list[Call] = field(default_factory=list)
    last: Call | None = None  # one that succeeded, if any did
    has_tokens: bool = False
    cost: Decimal | None = None

    @classmethod
    def of(cls, call: Call) -> "_Below":
        return cls([call], call, call.span.usage.has_tokens, call.span.usage.cost_usd)

    def add(self, other: "_Below") -> None:
        larger, smaller = sorted((self.calls, other.calls), key=len, reverse=True)
        larger += smaller
        self.calls = larger
        self.has_tokens |= other.has_tokens
        if other.cost is not None:
            self.cost = other.cost + (self.cost or 0)
        self.last = max(
            filter(None, (self.last, other.last)),
            key=lambda call: (call.span.error is None, call.span.order),
            default=None,
        )


@dataclass
class _ModelCalls:
    notes: Notes
    has_stray_tokens: bool
    calls: dict[Node, Call] = field(default_factory=dict)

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
        self.settle_cost(span, below)
        return below

    def from_total(self, node: Node, below: _Below) -> _Below:
        """An agent's or a step's own tokens, where nothing below it has any."""
        if self.has_stray_tokens:
            self.notes[Note.TOTALS_IN_DOUBT] += 1
            return below
        self.notes[Note.TOTALS_USED] += 1
        if (call := below.last) is None:
            call = self.stand_in(node)
            below = _Below.of(call)
        self._hand_down(node.span, call)
        below.has_tokens = True
        return below

    def settle_cost(self, outer: Span, below: _Below) -> None:
        """An outer span's cost counts only where the calls below it have none, or only 0."""
        cost = outer.usage.cost_usd
        if cost is None or cost == below.cost:
            return
        if below.cost or below.last is None:
            self.notes[Note.COSTS_NOT_USED] += 1
            return
        # All of it goes on one call, so the others must not be estimated on top of it.
        for call in below.calls:
            share = cost if call is below.last else Decimal(0)
            call.span.usage = call.span.usage._replace(cost_usd=share)
        below.cost = cost

    def stand_in(self, node: Node) -> Call:
        """One call, as yet with no usage, for a span that has a total and no call below it."""
        span = replace(node.span, agent=node.agent, role=Role.MODEL, usage=Usage())
        span.error = span.input_digest = span.output_digest = None  # the tokens were delivered
        self.calls[node] = Call(span, span.id)
        return self.calls[node]

    def _new(self, node: Node) -> _Below:
        self.calls[node] = Call(replace(node.span, agent=node.agent))
        return _Below.of(self.calls[node])

    @staticmethod
    def _hand_down(outer: Span, call: Call) -> None:
        """The tokens only: a cost is settled over all the calls that it covers."""
        call.span.usage = outer.usage._replace(cost_usd=call.span.usage.cost_usd)
        call.usage_span_id, call.span.model = outer.id, call.span.model or outer.model


def model_calls(nodes: list[Node], notes: Notes) -> list[Call]:
    # A call whose parents are lost may belong to any agent, whose total would count it again.
    strays = [
        node.span.usage
        for node in nodes
        if node.span.role is Role.MODEL and node.is_cut_off and not node.is_in_agent
    ]
    found = _ModelCalls(notes, any(usage.has_tokens for usage in strays))
    _find_calls(nodes, found)
    _settle_totals(nodes, found, any(usage.has_tokens or usage.cost_usd for usage in strays))
    return list(found.calls.values())


def _find_calls(nodes: list[Node], found: _ModelCalls) -> None:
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


def _settle_totals(nodes: list[Node], found: _ModelCalls, has_strays: bool) -> None:
    """An agent's or a step's cost covers every call below it, through tools and agents too."""
    belows: defaultdict[Node | None, _Below] = defaultdict(_Below)
    for node in reversed(nodes):
        span, below = node.span, belows.pop(node, _Below())
        if node in found.calls:
            below.add(_Below.of(found.calls[node]))
        # A 0 with no tokens beside it may be an emitter's default, and would make the calls free.
        cost = span.usage.cost_usd
        is_stated = cost or (cost is not None and span.usage.has_tokens)
        if span.role is not Role.MODEL and is_stated:
            if has_strays:
                found.notes[Note.COSTS_NOT_USED] += cost != below.cost
            else:
                if below.last is None and span.role is Role.AGENT:
                    below = _Below.of(found.stand_in(node))
                found.settle_cost(span, below)
        belows[node.parent].add(below)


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
