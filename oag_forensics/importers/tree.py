"""The spans of one trace, parents before children. Loops only: a trace may be very deep."""

from collections import defaultdict
from dataclasses import dataclass

from oag_forensics.importers.conventions import Role
from oag_forensics.importers.notes import Note, Notes
from oag_forensics.importers.spans import Span


@dataclass(slots=True, eq=False)
class Node:
    span: Span
    parent: "Node | None"
    agent: str | None  # the nearest that is named, here or above
    is_in_agent: bool  # an agent span is above it
    is_cut_off: bool  # its line of parents ends at one that is absent


def arrange(spans: dict[str, Span], notes: Notes) -> list[Node]:
    ordered = sorted(spans.values(), key=lambda span: span.order)
    children = defaultdict(list)
    for span in ordered:
        children[span.parent_id].append(span)
    nodes: dict[str, Node] = {}

    def descend(top: Span) -> None:
        waiting = [Node(top, None, top.agent, False, top.parent_id is not None)]
        while waiting:
            node = waiting.pop()
            nodes[node.span.id] = node
            is_in_agent = node.is_in_agent or node.span.role is Role.AGENT
            waiting += [
                Node(child, node, child.agent or node.agent, is_in_agent, node.is_cut_off)
                for child in children[node.span.id]
                if child is not top
            ]

    for span in ordered:
        if span.parent_id not in spans:
            notes[Note.ORPHANS] += span.parent_id is not None
            descend(span)
    for span in reversed(ordered):
        if span.id not in nodes:
            notes[Note.CYCLES] += 1
            descend(_on_cycle(span, spans))
    return list(nodes.values())


def _on_cycle(span: Span, spans: dict[str, Span]) -> Span:
    seen = set()
    while span.id not in seen:
        seen.add(span.id)
        span = spans[span.parent_id or span.id]
    return span
