"""Linking the spans of one trace into a tree. No recursion is used: a trace may be very deep."""

from collections import defaultdict
from dataclasses import dataclass

from oag_forensics.importers.conventions import SpanRole
from oag_forensics.importers.report import ImportNote, NoteCounts
from oag_forensics.importers.spans import Span


@dataclass(slots=True, eq=False)
class SpanNode:
    span: Span
    parent: "SpanNode | None"
    agent: str | None  # this span's agent name, or that of its nearest ancestor with one
    is_in_agent: bool  # an agent span is above it
    is_orphaned: bool  # its parent, or a more distant ancestor, is missing


def build_tree(spans: dict[str, Span], notes: NoteCounts) -> list[SpanNode]:
    """Every span as a node, with parents before their children."""
    ordered = sorted(spans.values(), key=lambda span: span.order)
    children = defaultdict(list)
    for span in ordered:
        children[span.parent_id].append(span)
    nodes: dict[str, SpanNode] = {}

    def descend(top: Span) -> None:
        waiting = [SpanNode(top, None, top.agent, False, top.parent_id is not None)]
        while waiting:
            node = waiting.pop()
            nodes[node.span.id] = node
            is_in_agent = node.is_in_agent or node.span.role is SpanRole.AGENT
            waiting += [
                SpanNode(child, node, child.agent or node.agent, is_in_agent, node.is_orphaned)
                for child in children[node.span.id]
                if child is not top
            ]

    for span in ordered:
        if span.parent_id not in spans:
            notes[ImportNote.ORPHANS] += span.parent_id is not None
            descend(span)
    for span in reversed(ordered):
        if span.id not in nodes:
            notes[ImportNote.CYCLES] += 1
            descend(_span_on_cycle(span, spans))
    return list(nodes.values())


def _span_on_cycle(span: Span, spans: dict[str, Span]) -> Span:
    seen = set()
    while span.id not in seen:
        seen.add(span.id)
        span = spans[span.parent_id or span.id]
    return span
