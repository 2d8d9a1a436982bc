"""One pass through a workflow function, checked against the events that are already recorded."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from oag_forensics.ledger.keyring import DECISIONS
from oag_forensics.ledger.signed import Fields
from oag_forensics.runtime.context import RunContext
from oag_forensics.runtime.errors import Diverged
from oag_forensics.runtime.failures import describe
from oag_forensics.runtime.steps import step_ids
from oag_forensics.runtime.transitions import check_can_complete


class Execution:
    """Numbers the workflow's steps, and checks how the workflow ends.

    Attributes:
        state: The state that this pass has reached. The ledger may be further on.
        latest_verdicts: For each gate, whether it passed the last artifact that it checked.
        recorded_kinds: For each step, the kinds of work that were recorded before this pass.
    """

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.state = context.policy.workflow.initial
        self.latest_verdicts: dict[str, bool] = {}
        self.recorded_kinds = _kinds_by_step(context.log.steps.events)
        self._step_ids, self._last_step = step_ids(), "0"
        self._stop: BaseException | None = None

    def run(self, workflow: Callable[[], Any]) -> Any:
        """Return the workflow's result, if it ends in a final state after every recorded step."""
        try:
            result = workflow()
            if inspect.iscoroutine(result) or inspect.isgenerator(result):
                result.close()
                raise TypeError("a workflow is an ordinary function, not async and no generator")
            for rules in self._context.policy.read().workflows():
                check_can_complete(rules, self.state, self.latest_verdicts)
        except Exception as error:
            # An earlier pass got further, so the workflow's code has changed. Leave the run open.
            if not self._stop and self._has_later_steps():
                raise Diverged(
                    f"the workflow raised {describe(error)} after step {self._last_step},"
                    " but later steps are recorded"
                ) from error
            raise
        finally:
            if self._stop:
                raise self._stop
        if self._has_later_steps():
            raise Diverged(
                f"the workflow returned after step {self._last_step}, but later steps are recorded"
            )
        return result

    @contextmanager
    def step(self, *kinds: str) -> Iterator[str]:
        """Yield the next step's id. Raises `Diverged` if it recorded work of other `kinds`.

        Once a step has stopped the workflow, no other step runs, not even in a `finally` block.
        """
        if self._stop:
            raise self._stop
        self._last_step = next(self._step_ids)
        try:
            if others := self.recorded_kinds[self._last_step].difference(kinds):
                raise Diverged(
                    f"step {self._last_step} was recorded with {', '.join(sorted(others))} events,"
                    " but the workflow now does something else at that step"
                )
            yield self._last_step
        except Exception:
            raise
        except BaseException as stop:
            self._stop = stop
            raise

    def _has_later_steps(self) -> bool:
        return (self._context.replayed or self._context.log.steps).has_gone_past(self._last_step)


def _kinds_by_step(events: Sequence[Fields]) -> dict[str, set[str]]:
    """What each top-level step did. An id like 4.1 means `ask`, and 4.s1.1 means `ask_all`."""
    kinds: dict[str, set[str]] = defaultdict(set)
    for event in events:
        if isinstance(event.get("step"), str) and event["type"] not in DECISIONS:
            step, *inner = event["step"].split(".")
            if not inner:
                kinds[step].add(event["type"].partition(".")[0])
            else:
                kinds[step].add("agent" if inner[0].isdecimal() else f"specialist {inner[0]}")
    return kinds
