"""Finding a trace's model and tool calls, so that each call, token and dollar is counted once.

Several instrumentations may each put a span around the same call, and an agent's span often
repeats the total of the calls below it. The innermost model span is therefore the call. The usage
of an outer span is used only when the spans below it state none.

Each call is returned as a copy of its span, with missing values filled in from outer spans.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal

from oag_forensics.importers.conventions import SpanRole
from oag_forensics.importers.report import ImportNote, NoteCounts
from oag_forensics.importers.span_tree import SpanNode
from oag_forensics.importers.spans import Span
from oag_forensics.importers.usage import SpanUsage

_FILLED_FROM_WRAPPER = ("provider", "model", "prompt_version", "input_digest", "output_digest")


@dataclass(slots=True)
class _CallsBelow:
    """The model calls below one span."""

    calls: list[Span] = field(default_factory=list)
    last: Span | None = None  # the last that succeeded, or else the last of all
    has_tokens: bool = False
    cost: Decimal | None = None  # the sum over the calls that have a cost

    @classmethod
    def of(cls, call: Span) -> "_CallsBelow":
        return cls([call], call, call.usage.has_tokens, call.usage.cost_usd)

    def merge(self, other: "_CallsBelow") -> None:
        # Extending the longer list keeps a very deep trace from taking quadratic time.
        longer, shorter = sorted((self.calls, other.calls), key=len, reverse=True)
        longer += shorter
        self.calls = longer
        self.has_tokens |= other.has_tokens
        if other.cost is not None:
            self.cost = other.cost + (self.cost or 0)
        self.last = max(
            filter(None, (self.last, other.last)),
            key=lambda call: (call.error is None, call.order),
            default=None,
        )


def model_calls(nodes: list[SpanNode], notes: NoteCounts) -> list[Span]:
    finder = _ModelCallFinder(nodes, notes)
    finder.find_calls_and_tokens()
    finder.apply_total_costs()
    return list(finder.calls.values())


class _ModelCallFinder:
    """Finds the calls in two passes, each of which visits children before their parents."""

    def __init__(self, nodes: list[SpanNode], notes: NoteCounts) -> None:
        self._nodes, self._notes = nodes, notes
        self.calls: dict[SpanNode, Span] = {}
        # A call with a missing ancestor may be part of any agent's total, so using that total could
        # count the call twice.
        orphans = [
            node.span.usage
            for node in nodes
            if node.span.role is SpanRole.MODEL and node.is_orphaned and not node.is_in_agent
        ]
        self._orphans_have_tokens = any(usage.has_tokens for usage in orphans)
        self._orphans_have_usage = any(usage.has_tokens or usage.cost_usd for usage in orphans)

    def find_calls_and_tokens(self) -> None:
        calls_below: defaultdict[SpanNode, _CallsBelow] = defaultdict(_CallsBelow)
        has_tokens_below: set[SpanNode] = set()
        for node in reversed(self._nodes):
            span, below = node.span, calls_below.pop(node, _CallsBelow())
            if span.role is SpanRole.MODEL and below.last is None:
                self.calls[node] = replace(span, agent=node.agent)
                below = _CallsBelow.of(self.calls[node])
            elif span.role is SpanRole.MODEL and below.last:
                self._fill_from_wrapper(span, below, below.last)
            elif span.usage.has_tokens and node not in has_tokens_below:
                below = self._apply_total_tokens(node, below)
            if node.parent is None:
                continue
            if span.usage.has_tokens or node in has_tokens_below:
                has_tokens_below.add(node.parent)
            # Google ADK runs tools inside the model's span, but a model call that such a tool makes
            # is a separate call. So is an embedding or a rerank that is made during a chat.
            is_separate = span.is_retrieval and not node.parent.span.is_retrieval
            if span.role not in (SpanRole.TOOL, SpanRole.AGENT) and not is_separate:
                calls_below[node.parent].merge(below)

    def apply_total_costs(self) -> None:
        """An agent's or a step's cost covers every call below it, through tools and agents too."""
        calls_below: defaultdict[SpanNode | None, _CallsBelow] = defaultdict(_CallsBelow)
        for node in reversed(self._nodes):
            span, below = node.span, calls_below.pop(node, _CallsBelow())
            if node in self.calls:
                below.merge(_CallsBelow.of(self.calls[node]))
            # A cost of 0 with no tokens may be a library's default, and would make the calls free.
            cost = span.usage.cost_usd
            is_stated = cost or (cost is not None and span.usage.has_tokens)
            if span.role is not SpanRole.MODEL and is_stated:
                if self._orphans_have_usage:
                    self._notes[ImportNote.COSTS_NOT_USED] += cost != below.cost
                else:
                    if below.last is None and span.role is SpanRole.AGENT:
                        below = _CallsBelow.of(self._add_placeholder_call(node))
                    self._apply_cost(span, below)
            calls_below[node.parent].merge(below)

    def _fill_from_wrapper(self, wrapper: Span, below: _CallsBelow, call: Span) -> None:
        """A model span around other model spans is not a call, but may hold values they lack."""
        self._notes[ImportNote.WRAPPING_SPANS] += 1
        is_only_call = len(below.calls) == 1
        knows_cache = wrapper.usage.cached_input_tokens and call.usage.cached_input_tokens is None
        if wrapper.usage.has_tokens and (not below.has_tokens or (knows_cache and is_only_call)):
            _copy_tokens(wrapper, call)
            below.has_tokens = True
        if is_only_call:
            for name in _FILLED_FROM_WRAPPER:
                setattr(call, name, getattr(call, name) or getattr(wrapper, name))
        self._apply_cost(wrapper, below)

    def _apply_total_tokens(self, node: SpanNode, below: _CallsBelow) -> _CallsBelow:
        """Use an agent's or a step's own tokens, because no span below it has any."""
        if self._orphans_have_tokens:
            self._notes[ImportNote.TOTALS_IN_DOUBT] += 1
            return below
        self._notes[ImportNote.TOTALS_USED] += 1
        if (call := below.last) is None:
            call = self._add_placeholder_call(node)
            below = _CallsBelow.of(call)
        _copy_tokens(node.span, call)
        below.has_tokens = True
        return below

    def _apply_cost(self, outer: Span, below: _CallsBelow) -> None:
        """Use an outer span's cost only if the calls below it have none, or only 0."""
        cost = outer.usage.cost_usd
        if cost is None or cost == below.cost:
            return
        if below.cost or below.last is None:
            self._notes[ImportNote.COSTS_NOT_USED] += 1
            return
        # One call gets the whole cost. The others get 0, so that the metrics add no estimate.
        for call in below.calls:
            share = cost if call is below.last else Decimal(0)
            call.usage = call.usage._replace(cost_usd=share)
        below.cost = cost

    def _add_placeholder_call(self, node: SpanNode) -> Span:
        """Add one call to carry the total of a span that has no model call below it."""
        span = replace(node.span, agent=node.agent, role=SpanRole.MODEL, usage=SpanUsage())
        # The outer span's error and content are not the model's.
        span.error = span.input_digest = span.output_digest = None
        span.usage_span_id, self.calls[node] = span.id, span
        return span


def _copy_tokens(outer: Span, call: Span) -> None:
    """The cost is not copied, because it may cover several calls. See `_apply_cost`."""
    call.usage = outer.usage._replace(cost_usd=call.usage.cost_usd)
    call.usage_span_id, call.model = outer.id, call.model or outer.model


def tool_calls(nodes: list[SpanNode], notes: NoteCounts) -> list[Span]:
    calls = []
    enclosing_tool: dict[SpanNode | None, Span | None] = {None: None}
    for node in nodes:
        span, outer = node.span, enclosing_tool[node.parent]
        if span.role is not SpanRole.TOOL:
            enclosing_tool[node] = None if span.role in (SpanRole.MODEL, SpanRole.AGENT) else outer
        elif outer and _is_same_call(outer, span):
            notes[ImportNote.WRAPPING_SPANS] += 1
            outer.error = outer.error or span.error
            enclosing_tool[node] = outer
        else:
            calls.append(replace(span, agent=node.agent))
            enclosing_tool[node] = calls[-1]
    return calls


def _is_same_call(outer: Span, inner: Span) -> bool:
    """Whether two instrumentations traced the same call."""
    if outer.call_id and inner.call_id:
        return (outer.tool, outer.call_id) == (inner.tool, inner.call_id)
    # `scope` names the instrumentation, so equal scopes mean that the tool called itself.
    return outer.tool == inner.tool and outer.scope != inner.scope
