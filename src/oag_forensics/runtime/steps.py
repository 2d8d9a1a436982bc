"""A run's events, by the step or the action that they belong to.

A run resumes by executing its workflow again. Each step has an id from its place in that
execution, finds its own events under that id, and does only what they do not show as done.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from oag_forensics.ledger.keyring import DECISIONS
from oag_forensics.ledger.signed import Fields
from oag_forensics.runtime.errors import Diverged
from oag_forensics.runtime.progress import REFUSALS, Progress


def step_ids(parent: str = "") -> Iterator[str]:
    """1, 2, 3, or within step 4: 4.1, 4.2."""
    return (f"{parent}.{number}".lstrip(".") for number in count(1))


class Steps:
    """A run's events, by the step that wrote them."""

    def __init__(self, events: Sequence[Fields] = ()) -> None:
        self.events: list[Fields] = []
        self.actions_run: set[str] = set()
        self._by_step: dict[str, list[Fields]] = defaultdict(list)
        self._by_action: dict[str, list[Fields]] = defaultdict(list)
        self._furthest: dict[str, int] = defaultdict(int)  # within each parent step
        for event in events:
            self.add(event)

    def add(self, event: Fields) -> None:
        self.events.append(event)
        if event["type"] == "tool.started":
            self.actions_run.add(event.get("action_id", ""))
        step, action_id = event.get("step"), event.get("action_id")
        # `step` is our own field. Whoever else signs a decision names only the action.
        if isinstance(action_id, str) and (step or event["type"] in (*DECISIONS, *REFUSALS)):
            self._by_action[action_id].append(event)
        if isinstance(step, str) and event["type"] not in DECISIONS:
            self._by_step[step].append(event)
            for parent, number in _places(step):
                self._furthest[parent] = max(self._furthest[parent], number)

    def of(self, step: str, *kinds: str) -> list[Fields]:
        """The step's events, whose types must start with one of `kinds`."""
        events = list(self._by_step.get(step, ()))
        for event in events:
            if not event["type"].startswith(kinds):
                raise Diverged(f"step {step} is recorded as {event['type']}, not {kinds[0]}")
        if not events and step in self._furthest:
            raise Diverged(f"step {step} is recorded as a model's, not {kinds[0]}")
        return events

    def action(self, action_id: str) -> Progress:
        return Progress(list(self._by_action.get(action_id, ())))

    def is_behind(self, step: str) -> bool:
        """Whether the record has gone on past this step."""
        return any(self._furthest.get(parent, 0) > number for parent, number in _places(step))


def _places(step: str) -> Iterator[tuple[str, int]]:
    """Parts that are no numbers name parallel branches, which have no order."""
    parts = step.split(".")
    for depth, part in enumerate(parts):
        if part.isdecimal():
            yield ".".join(parts[:depth]), int(part)
