"""Differences, field by field: between payloads, and between runs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from oag_forensics.investigate.context import LARGEST_SHOWN
from oag_forensics.investigate.record import Entry, RunRecord, payload_of
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.store.database import Row

ABSENT = "(absent)"
MOST_FIELDS, MOST_EVENTS = 50, 100
_VERSIONS = (
    "workflow",
    "tenant",
    "tool_registry_version",
    "tools",
    "policy_digest",
    "knowledge_sources",
)
_MODEL_VERSIONS = ("provider", "model", "prompt_version", "contract_digest")


class Difference(NamedTuple):
    field: str
    expected: Any
    actual: Any


def field_differences(expected: Any, actual: Any) -> list[Difference]:
    found = list(islice(_differences(expected, actual, ""), MOST_FIELDS + 1))
    if len(found) > MOST_FIELDS:
        found[-1] = Difference("(more fields differ)", "…", "…")
    return found


_NOTHING = object()


def _differences(expected: Any, actual: Any, path: str) -> Iterator[Difference]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected | actual:
            inner = f"{path}.{name}" if path else name
            yield from _differences(expected.get(name, _NOTHING), actual.get(name, _NOTHING), inner)
    elif isinstance(expected, list) and isinstance(actual, list):
        for place, (one, other) in enumerate(zip_longest(expected, actual, fillvalue=_NOTHING)):
            yield from _differences(one, other, f"{path}[{place}]")
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield Difference(path or "(all of it)", _shown(expected), _shown(actual))


def _shown(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"({len(value):,} bytes, {digest_of(value)})"
    return ABSENT if value is _NOTHING else value


def payload_differences(
    runs: tuple[RunRecord, RunRecord], digests: tuple[Any, Any]
) -> list[Difference]:
    if digests[0] == digests[1]:
        return []
    one, other = (
        payload_of(run.store, d, LARGEST_SHOWN) for run, d in zip(runs, digests, strict=True)
    )
    if problem := one.problem or other.problem:
        return [Difference(f"(digest only: {problem})", *digests)]
    return field_differences(one.value, other.value) or [Difference("(spelling only)", *digests)]


@dataclass(frozen=True)
class RunDiff:
    """`payloads` covers the first events that have a counterpart; `is_partial` if more do."""

    run_id: str
    other_id: str
    versions: list[Row]
    first_divergence: Row | None
    payloads: list[Row]
    is_partial: bool
    other_verdict: str


def diff_runs(run: RunRecord, other: RunRecord) -> RunDiff:
    ours, theirs = _versions(run), _versions(other)
    versions = [
        {"field": n, "this": ours[n], "other": theirs[n]} for n in ours if ours[n] != theirs[n]
    ]
    counterparts = dict(_numbered(other.entries))
    pairs = [
        (entry, counterparts[key]) for key, entry in _numbered(run.entries) if key in counterparts
    ]
    compared: dict[tuple[Any, Any], tuple[Entry, Entry, str]] = {}
    for entry, twin in pairs:
        own, twins = dict(entry.digests()), dict(twin.digests())
        for part in own | twins:
            if own.get(part) != twins.get(part):
                compared.setdefault((own.get(part), twins.get(part)), (entry, twin, part))
    payloads = [
        {
            "sequence": entry.sequence,
            "other_sequence": twin.sequence,
            "step": _step(entry),
            "part": part,
        }
        | {"field": found.field, "this": found.expected, "other": found.actual}
        for digests, (entry, twin, part) in islice(compared.items(), MOST_EVENTS)
        for found in payload_differences((run, other), digests)
    ]
    divergence = _first_divergence(run.entries, other.entries)
    return RunDiff(
        run.id,
        other.id,
        versions,
        divergence,
        payloads,
        len(compared) > MOST_EVENTS,
        other.summary["verdict"],
    )


def _step(entry: Entry) -> str:
    return f"{entry.type} {entry.subject or ''}".rstrip()


def _numbered(entries: list[Entry]) -> Iterator[tuple[tuple[str, int], Entry]]:
    """The second lookup of one run goes with the second lookup of the other."""
    seen: Counter[str] = Counter()
    for entry in entries:
        name = f"{entry.type} {entry.get('tool') or entry.get('gate') or entry.get('agent')}"
        seen[name] += 1
        yield (name, seen[name]), entry


def _first_divergence(ours: list[Entry], theirs: list[Entry]) -> Row | None:
    for entry, twin in zip_longest(ours, theirs):
        this, other = (_step(each) if each else "(no further event)" for each in (entry, twin))
        if this != other:
            return {"sequence": entry and entry.sequence, "this": this, "other": other}
    return None


def _versions(run: RunRecord) -> Row:
    start = run.entries[0]
    calls = [entry for entry in run.entries if entry.type.startswith("model.")]
    return {name: start.get(name) for name in _VERSIONS} | {
        name: sorted({str(value) for call in calls if (value := call.get(name)) is not None})
        for name in _MODEL_VERSIONS
    }
