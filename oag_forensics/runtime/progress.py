"""How far an action has got, according to its events. An action is one call of a tool."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from oag_forensics.ledger.signed import Fields

REFUSALS = ("tool.rejected", "approval.rejected")


@dataclass(frozen=True)
class ActionHistory:
    events: list[Fields]

    def first(self, *types: str) -> Fields | None:
        return next((event for event in self.events if event["type"] in types), None)

    @property
    def attempts(self) -> int:
        return self._count("tool.started")

    @property
    def is_in_flight(self) -> bool:
        """Whether an attempt has started and has no result yet."""
        return self.attempts > self._count("tool.completed") + self._count("tool.failed")

    @property
    def end(self) -> Fields | None:
        """The event that settled the action, or None if it may still be attempted."""
        if completed := self.first("tool.completed"):  # even if a rejection came too late
            return completed
        for event in self.events:
            if event["type"] in REFUSALS:
                return event
            if event["type"] == "tool.failed" and not event.get("will_retry"):
                return event
        return None

    @property
    def idempotency_key(self) -> str | None:
        return next((e["idempotency_key"] for e in self.events if "idempotency_key" in e), None)

    @property
    def is_unknown(self) -> bool:
        """Whether the action may have taken effect although no completion is recorded."""
        is_marked_unknown = any(event.get("outcome_unknown") for event in self.events)
        is_unanswered = self.is_in_flight and self.idempotency_key is not None
        return (is_marked_unknown or is_unanswered) and not self.first("tool.completed")

    def _count(self, type: str) -> int:
        return sum(event["type"] == type for event in self.events)


def actions_in(events: Iterable[Fields]) -> dict[str, ActionHistory]:
    """The actions by id, in the order in which they began."""
    grouped = defaultdict(list)
    for event in events:
        if isinstance(event.get("action_id"), str):
            grouped[event["action_id"]].append(event)
    return {action_id: ActionHistory(own) for action_id, own in grouped.items()}
