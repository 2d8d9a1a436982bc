"""How two runs differ in their versions, their steps and their payloads."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Any

from oag_forensics.investigate.differences import payload_differences
from oag_forensics.investigate.loaded_run import LoadedRun, RunEvent
from oag_forensics.investigate.payloads import MAX_SHOWN_BYTES
from oag_forensics.investigate.summary import ResultSummary, ShownResult, as_frame, with_json
from oag_forensics.store.database import Row

if TYPE_CHECKING:
    import pandas as pd

_MAX_PAYLOAD_PAIRS = 100
_RUN_VERSIONS = (
    "workflow",
    "tenant",
    "tool_registry_version",
    "tools",
    "policy_digest",
    "knowledge_sources",
)
_MODEL_VERSIONS = ("provider", "model", "prompt_version", "contract_digest")
_PAYLOAD_COLUMNS = ("sequence", "other_sequence", "step", "part", "field", "this", "other")
_Where = tuple[int, int, str, str]  # the first four of those columns
_Digests = tuple[str | None, str | None]


class RunDiff(ShownResult):
    """How one run ("this") differs from another ("other"). Credentials are masked.

    Attributes:
        first_divergence: The `sequence` at which the runs first take different steps, with `this`
            and `other` for the two steps. It is None if they take the same steps.
        is_partial: Whether more than 100 payloads differ. Only the first 100 are compared.
    """

    def __init__(self, run: LoadedRun, other: LoadedRun) -> None:
        self._run, self._other = run, other
        self.run_id, self.other_id = self._mask(run.id), self._mask(other.id)
        self.other_verdict = other.verdict
        self.first_divergence = self._first_divergence()
        ours, theirs = _versions(run), _versions(other)
        self._versions = [
            {"field": name, "this": self._mask(ours[name]), "other": self._mask(theirs[name])}
            for name in ours
            if ours[name] != theirs[name]
        ]
        changed = _changed_payloads(run.events, other.events)
        self.is_partial = len(changed) > _MAX_PAYLOAD_PAIRS
        self._payloads: list[Row] = []
        for digests, where in islice(changed.items(), _MAX_PAYLOAD_PAIRS):
            this = run.payload(digests[0], MAX_SHOWN_BYTES)
            that = other.payload(digests[1], MAX_SHOWN_BYTES)
            for difference in payload_differences((this, that), digests, self._mask):
                values = (*map(self._mask, where), *difference)
                self._payloads.append(dict(zip(_PAYLOAD_COLUMNS, values, strict=True)))

    @property
    def versions(self) -> "pd.DataFrame":
        """The versions that differ, such as the prompt's, the policy's or the tool registry's."""
        return as_frame(self._versions, ("field", "this", "other"))

    @property
    def payloads(self) -> "pd.DataFrame":
        """The fields that differ between the payloads of corresponding events."""
        return as_frame(self._payloads, _PAYLOAD_COLUMNS)

    @property
    def headline(self) -> str:
        """Names the two runs, and says where their steps first differ."""
        verdict = "" if self.other_verdict == "intact" else f", which is {self.other_verdict}"
        runs = f"{self.run_id} (this) against {self.other_id} (other{verdict})."
        if (first := self.first_divergence) is None:
            return f"{runs} They take the same steps."
        at = first["sequence"]
        where = "after this run's last event" if at is None else f"at event {at}"
        steps = f"this run has {first['this']}, and the other has {first['other']}"
        return f"{runs} Their steps first differ {where}: {steps}."

    def as_data(self) -> dict[str, Any]:
        """The comparison as `show --diff --json` prints it."""
        return {
            "run_id": self.run_id,
            "other_id": self.other_id,
            "versions": self._versions,
            "first_divergence": self.first_divergence,
            "payloads": self._payloads,
            "is_partial": self.is_partial,
            "other_verdict": self.other_verdict,
        }

    def _summary(self) -> ResultSummary:
        title = "Payloads (only the first that differ)" if self.is_partial else "Payloads"
        payloads = [with_json(row, "this", "other") for row in self._payloads]
        tables = {"Versions that differ": self._versions, title: payloads}
        return ResultSummary("compared", self.headline, tables)

    def _mask(self, value: Any) -> Any:
        """The other run may come from another ledger, which holds other credentials."""
        masked = self._run.mask(value)
        return masked if self._other.mask is self._run.mask else self._other.mask(masked)

    def _first_divergence(self) -> Row | None:
        for ours, theirs in zip_longest(self._run.events, self._other.events):
            this, other = (_step(each) if each else "(no further event)" for each in (ours, theirs))
            if this != other:
                steps = {"this": self._mask(this), "other": self._mask(other)}
                return {"sequence": ours and ours.sequence, **steps}
        return None


def _changed_payloads(ours: list[RunEvent], theirs: list[RunEvent]) -> dict[_Digests, _Where]:
    """Each pair of digests that differ, with the first place where the two runs name them."""
    counterparts = dict(_numbered(theirs))
    changed: dict[_Digests, _Where] = {}
    for key, event in _numbered(ours):
        if counterpart := counterparts.get(key):
            this, other = dict(event.digests()), dict(counterpart.digests())
            for part in this | other:
                if this.get(part) != other.get(part):
                    where = (event.sequence, counterpart.sequence, _step(event), part)
                    changed.setdefault((this.get(part), other.get(part)), where)
    return changed


def _numbered(events: list[RunEvent]) -> Iterator[tuple[tuple[str, int], RunEvent]]:
    """Key the events so that one run's second call of a tool pairs with the other run's second."""
    seen: Counter[str] = Counter()
    for event in events:
        name = f"{event.type} {event.get('tool') or event.get('gate') or event.get('agent')}"
        seen[name] += 1
        yield (name, seen[name]), event


def _step(event: RunEvent) -> str:
    return f"{event.type} {event.subject or ''}".rstrip()


def _versions(run: LoadedRun) -> Row:
    calls = [event for event in run.events if event.type.startswith("model.")]
    return {name: run.events[0].get(name) for name in _RUN_VERSIONS} | {
        name: sorted({str(value) for call in calls if (value := call.get(name)) is not None})
        for name in _MODEL_VERSIONS
    }
