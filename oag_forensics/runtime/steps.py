"""Indexes a run's events by the step and the action that they belong to.

A run resumes by executing its workflow again from the start. Steps are numbered in the order of
execution, so each one finds its own events and does only the work that they do not show as done.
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
from oag_forensics.runtime.progress import REFUSALS, ActionHistory


def step_ids(parent: str = "") -> Iterator[str]:
    """Yield 1, 2, 3 and so on, or 4.1, 4.2 and so on under the parent step 4."""
    return (f"{parent}.{number}".lstrip(".") for number in count(1))


class Steps:
    """The events of one run.

    `void` holds the sequence numbers of decisions that were signed with a revoked or expired key.
    Such an approval allows nothing, but such a rejection still stops its action.
    """

    def __init__(self, events: Sequence[Fields] = (), void: Collection[int] = ()) -> None:
        self.events: list[Fields] = []
        self.state: str | None = None  # None until the first transition
        self._void = frozenset(void)
        self._latest: tuple[datetime, int] | None = None  # the latest time, and its sequence
        self._rejections_without_id: list[Fields] = []
        self.started_actions: set[str] = set()
        self._by_step: dict[str, list[Fields]] = defaultdict(list)
        self._by_action: dict[str, list[Fields]] = defaultdict(list)
        self._furthest: dict[str, int] = defaultdict(int)  # the last step under each parent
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
        if event["type"] in REFUSALS and not _is_given(event.get("action_id")):
            self._add_rejection_without_id(event)
        if event["type"] == "tool.started":
            self.started_actions.add(event.get("action_id", ""))
        step, action_id = event.get("step"), event.get("action_id")
        # Only this runtime writes `step`. A decision from another program names just the action.
        if isinstance(action_id, str) and (step or event["type"] in (*DECISIONS, *REFUSALS)):
            self._by_action[action_id].append(event)
        if isinstance(step, str) and event["type"] not in DECISIONS:
            self._by_step[step].append(event)
            for parent, number in _positions(step):
                self._furthest[parent] = max(self._furthest[parent], number)

    def _note_time(self, event: Fields) -> None:
        moment = parse_time(event.get("timestamp"))
        if moment and (self._latest is None or moment > self._latest[0]):
            self._latest = moment, event["sequence"]

    def _add_rejection_without_id(self, rejection: Fields) -> None:
        """Another approval program may write a rejection that has no `action_id`."""
        self._rejections_without_id.append(rejection)
        for events in self._by_action.values():
            if _stops_action(rejection, ActionHistory(events)):
                events.append(rejection)

    def rejection_of(self, call: Fields) -> Fields | None:
        """An earlier rejection that has no `action_id`, but names this call's tool or input."""
        return next((each for each in self._rejections_without_id if _stops_call(each, call)), None)

    def clock_problem(self, now: datetime) -> str | None:
        """A message if an event dated `now` would be out of order in this run, else None."""
        if self._latest is None or self._latest[0] - now <= CLOCK_ALLOWANCE:
            return None
        latest, sequence = self._latest
        return (
            f"this clock says {utc(now)}, but event {sequence} of the run is dated {utc(latest)}."
            " Set the clock right. If it is right, wait until that time or abandon the run"
        )

    def events_of(self, step: str, *kinds: str) -> list[Fields]:
        """The step's events. Raises `Diverged` unless each type starts with one of `kinds`."""
        events = list(self._by_step.get(step, ()))
        mismatch = "but the workflow now does something else at that step"
        for event in events:
            if not event["type"].startswith(kinds):
                raise Diverged(f"step {step} is recorded as {event['type']}, {mismatch}")
        if not events and step in self._furthest:
            raise Diverged(f"step {step} is recorded as an agent's turns, {mismatch}")
        return events

    def action(self, action_id: str) -> ActionHistory:
        return ActionHistory(list(self._by_action.get(action_id, ())))

    def actions(self) -> list[ActionHistory]:
        return [self.action(action_id) for action_id in self._by_action]

    def has_gone_past(self, step: str) -> bool:
        """Whether a later step than this one has recorded an event."""
        return any(self._furthest.get(parent, 0) > number for parent, number in _positions(step))


def _positions(step: str) -> Iterator[tuple[str, int]]:
    """The parent and number at each level of a step id. Parallel branches (s1) have no order."""
    parts = step.split(".")
    for depth, part in enumerate(parts):
        if part.isdecimal():
            yield ".".join(parts[:depth]), int(part)


def _stops_call(rejection: Fields, call: Fields) -> bool:
    """Whether the rejection names a tool or an input, and all that it names matches the call."""
    subject = _subject(rejection)
    return bool(subject) and all(call.get(name) == value for name, value in subject.items())


def _stops_action(rejection: Fields, action: ActionHistory) -> bool:
    """A rejection that names no tool and no input stops every action that waits for approval."""
    if _subject(rejection):
        return any(_stops_call(rejection, event) for event in action.events if "step" in event)
    return action.first("approval.requested") is not None and not action.attempts


def _subject(rejection: Fields) -> dict[str, str]:
    names = ("tool", "input_digest")
    return {name: rejection[name] for name in names if _is_given(rejection.get(name))}


def _is_given(value: object) -> bool:
    return isinstance(value, str) and value != ""
