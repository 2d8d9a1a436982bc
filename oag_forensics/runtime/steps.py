"""A run's events, by the step or the action that they belong to.

A run resumes by executing its workflow again. Each step has an id from its place in that
execution, finds its own events under that id, and does only what they do not show as done.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import count

from oag_forensics._util.text import utc
from oag_forensics.ledger.keyring import DECISIONS
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import CLOCK_ALLOWANCE, parse_time
from oag_forensics.runtime.errors import Diverged
from oag_forensics.runtime.progress import REFUSALS, Progress
from oag_forensics.runtime.rejections import is_unnamed_rejection, stops_action, stops_call


def step_ids(parent: str = "") -> Iterator[str]:
    """1, 2, 3, or within step 4: 4.1, 4.2."""
    return (f"{parent}.{number}".lstrip(".") for number in count(1))


class Steps:
    """A run's events, by the step that wrote them.

    `void` has the sequences of decisions whose key does not count. Such a grant allows nothing,
    while such a rejection still stops its action.
    """

    def __init__(self, events: Sequence[Fields] = (), void: Collection[int] = ()) -> None:
        self.events: list[Fields] = []
        self.state: str | None = None  # after the latest transition, if there was one
        self._void = frozenset(void)
        self._latest: tuple[datetime, int] | None = None  # the latest time, and its sequence
        self._unnamed_rejections: list[Fields] = []
        self.actions_run: set[str] = set()
        self._by_step: dict[str, list[Fields]] = defaultdict(list)
        self._by_action: dict[str, list[Fields]] = defaultdict(list)
        self._furthest: dict[str, int] = defaultdict(int)  # within each parent step
        for event in events:
            self.add(event)

    def add(self, event: Fields) -> None:
        self.events.append(event)
        if event["sequence"] not in self._void:
            self._note_time(event)
        elif event["type"] == "approval.granted":
            return
        if event["type"] == "state.changed":
            self.state = event.get("to_state")
        if is_unnamed_rejection(event):
            self._add_unnamed_rejection(event)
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

    def _note_time(self, event: Fields) -> None:
        moment = parse_time(event.get("timestamp"))
        if moment and (self._latest is None or moment > self._latest[0]):
            self._latest = moment, event["sequence"]

    def _add_unnamed_rejection(self, rejection: Fields) -> None:
        self._unnamed_rejections.append(rejection)
        for events in self._by_action.values():
            if stops_action(rejection, Progress(events)):
                events.append(rejection)

    def rejection_of(self, call: Fields) -> Fields | None:
        """An earlier rejection that names no action, but this call's tool or input."""
        return next((each for each in self._unnamed_rejections if stops_call(each, call)), None)

    def clock_problem(self, now: datetime) -> str | None:
        """Why an event dated `now` would be out of order in this run."""
        if self._latest is None or self._latest[0] - now <= CLOCK_ALLOWANCE:
            return None
        latest, sequence = self._latest
        return (
            f"this clock says {utc(now)}, but event {sequence} of the run is dated {utc(latest)}."
            " Set the clock right. If it is right, wait until that time or abandon the run"
        )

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

    def actions(self) -> list[Progress]:
        return [self.action(action_id) for action_id in self._by_action]

    def is_behind(self, step: str) -> bool:
        """Whether the record has gone on past this step."""
        return any(self._furthest.get(parent, 0) > number for parent, number in _places(step))


def _places(step: str) -> Iterator[tuple[str, int]]:
    """Parts that are no numbers name parallel branches, which have no order."""
    parts = step.split(".")
    for depth, part in enumerate(parts):
        if part.isdecimal():
            yield ".".join(parts[:depth]), int(part)
