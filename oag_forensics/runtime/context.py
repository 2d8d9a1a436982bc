"""What all the steps of one run share while it executes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from oag_forensics.runtime.errors import Diverged
from oag_forensics.runtime.log import RunLog
from oag_forensics.runtime.proposals import Proposal
from oag_forensics.runtime.providers import Provider
from oag_forensics.runtime.rules import PolicyReader
from oag_forensics.runtime.stages import Gate, Tool
from oag_forensics.runtime.steps import Steps

_FIRST_RETRY_WAIT, _LONGEST_RETRY_WAIT = 0.5, 30  # seconds


@dataclass(frozen=True)
class RunContext:
    """`replayed` holds the events of the original run if this run is a replay."""

    log: RunLog
    policy: PolicyReader
    tools: Mapping[str, Tool[Any]]
    gates: Mapping[str, Gate]
    providers: Sequence[Provider]
    approval_lasts: timedelta
    sleep: Callable[[float], object]
    replayed: Steps | None

    def propose(self, name: str, request: object, key: object = None) -> Proposal:
        if name in self.log.start["tools"] and name not in self.tools:
            raise Diverged(f"the run started with the tool {name}, but this Runtime lacks it")
        return Proposal(self.log.store, name, self.tools.get(name), request, key)

    def wait_before(self, attempt: int, at_least: float = 0) -> None:
        """The wait doubles with each further attempt, and never passes the run's deadline."""
        wait = min(_FIRST_RETRY_WAIT * 2 ** min(attempt - 2, 10), _LONGEST_RETRY_WAIT)
        self.sleep(max(0, min(max(wait, at_least), self.log.seconds_left())))
