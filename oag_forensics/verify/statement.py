"""A verdict in plain words: what was proven, and what was not."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from oag_forensics._util.text import counted, utc
from oag_forensics.verify.findings import VERDICT_OF, Verdict
from oag_forensics.verify.integrity import Integrity

_MEANING = {
    Verdict.INTACT: "No check found a change.",
    Verdict.UNPROVEN: "No check found a change, but the record cannot be shown to be whole.",
    Verdict.BROKEN: "The record is damaged, or is not what valid keys signed.",
}
# For each finding code: the noun for what it counts, and the rest of the sentence.
_DOUBT_OF_FINDING = {
    "open_run": ("run", "with no ending event. Such a run is still in progress, or was cut off"),
    "backdated": ("run", "with events that are dated before the newest seal, but are not in it"),
    "torn_line": ("file", "ending in a partial line"),
    "events_dropped": ("receipt", "reporting events that were dropped and never recorded"),
}
_KEYS_NAMED = 3


@dataclass(frozen=True)
class Statement:
    """`hint` names a likely mistake in the inputs. It is shown before the headline."""

    headline: str
    hint: str | None
    proven: list[str]
    not_proven: list[str]

    @classmethod
    def of(cls, result: Integrity) -> Self:
        return cls(_headline(result), _hint(result), [*_proven(result)], [*_not_proven(result)])


def _headline(result: Integrity) -> str:
    size = f"{counted(result.lines.loaded, 'event')} in {counted(result.run_count, 'run')}"
    if result.runs[Verdict.INTACT] < result.run_count:
        size += ": " + ", ".join(f"{n:,} {verdict}" for verdict, n in result.runs.items() if n)
    is_unchecked = result.verdict is Verdict.UNPROVEN and not result.verified_events
    meaning = "No signature could be checked." if is_unchecked else _MEANING[result.verdict]
    breaking = {code for code in result.finding_counts if VERDICT_OF[code] is Verdict.BROKEN}
    if breaking == {"bad_seal"}:
        meaning = "A seal is not what a valid sealer key signed. No other check found a change."
    return " ".join([meaning, f"{size}.", *result.caveats])


def _hint(result: Integrity) -> str | None:
    if result.fitting_profile:
        return (
            "The ledger seems to be in another format."
            " Save the profile below to a file, and name that file with --profile."
        )
    if not result.lines.read:
        return None
    if not result.lines.loaded:
        return "A seal lists runs, but no line is an event. Check that you named the right ledger."
    if not result.keys:
        return (
            "Name the keyring that you trust. A keyring is never picked up from beside the ledger."
        )
    compare = "Compare the fingerprints in your keyring with those that the keys' owners gave you."
    if not any(key.events for key in result.keys):
        return (
            "This may be the wrong key: no event at all verifies. The ledger may also be signed in"
            f" another format. {compare}"
        )
    if wrong := result.possibly_wrong_keys:
        names = ", ".join(wrong[:_KEYS_NAMED])
        if len(wrong) > _KEYS_NAMED:
            names += f" or {counted(len(wrong) - _KEYS_NAMED, 'other key')}"
        return f"This may be the wrong key: nothing verifies under {names}. {compare}"
    return None


def _proven(result: Integrity) -> Iterator[str]:
    found = result.finding_counts
    if result.verified_events:
        share = _share(result.verified_events, result.lines.loaded, "event")
        yield f"Signed by a valid key in your keyring, and unchanged since: {share}."
    if intact := result.runs[Verdict.INTACT]:
        share = _share(intact, result.run_count, "run")
        yield f"Linked from first event to ending with no gap: {share}."
    if result.confirmed_at:
        share = _share(result.confirmed_runs, result.run_count, "run")
        here = " that are here" if {"missing_run", "extract"} & found.keys() else ""
        yield f"Exactly as sealed, as of {utc(result.confirmed_at)}: {share}{here}."
    has_no_gap = all(VERDICT_OF[code] is Verdict.INTACT or code == "open_run" for code in found)
    if result.numbered_runs > 1 and has_no_gap:
        share = _share(result.numbered_runs, result.run_count, "run")
        yield f"Numbered by their writer with no number missing in between: {share}."
    if result.payloads and result.payloads.matching:
        payloads = counted(result.payloads.matching, "payload")
        yield f"Matching the digest that an event names: {payloads}."


def _not_proven(result: Integrity) -> Iterator[str]:
    found = result.finding_counts
    if not result.keys:
        yield "Who wrote any of this: no keyring was given."
    elif unknown := result.unknown_key_events:
        yield f"{counted(unknown, 'signature')} made with a key that the keyring lacks."
    for code, (noun, doubt) in _DOUBT_OF_FINDING.items():
        if code in found:
            yield f"{counted(found[code], noun)} {doubt}."
    if "misdated_seal" in found:
        yield "When a seal was made: its date is in the future, or before events that it covers."
    if "extract" in found:
        yield "That the ledger is complete: it is an extract."
    yield _doubt_about_seals(result)
    if result.payloads is None:
        yield "The inputs and outputs themselves: no payload folder was given."
    elif result.payloads.withheld:
        yield f"{counted(result.payloads.withheld, 'payload')} named by events but withheld."
    yield from _doubts_about_other_formats(result)
    if result.passed_over:
        files = counted(len(result.passed_over), "file")
        example = result.passed_over[0]
        yield f"{files} not read because the name has no ledger file extension, such as {example}."
    yield "That the agent behaved well, or that the record was true when it was signed."


def _doubts_about_other_formats(result: Integrity) -> Iterator[str]:
    if result.imported_runs:
        yield "That the imported traces were whole and true before they were imported."
    if result.receipts:
        yield "The receipts' delegation links and trusted timestamps, and their full JSON Schema."
    if result.repeated_receipt_keys:
        keys = counted(result.repeated_receipt_keys, "idempotency key")
        yield f"That receipts which share an idempotency key were only retries: {keys}."


def _doubt_about_seals(result: Integrity) -> str:
    # Run numbers reveal a gap in the middle, but not runs that were removed from either end.
    runs = "the oldest or newest runs" if result.numbered_runs == result.run_count > 0 else "runs"
    risk = f"someone could remove {runs}, or rewrite them with a stolen key, without a trace"
    if result.sealed_at is None:
        return f"That no run is missing. No valid seal covers any run, so {risk}."
    if rest := result.run_count - result.confirmed_runs:
        return (
            f"{counted(rest, 'run')} whose last event no seal confirms. As of"
            f" {utc(result.sealed_at)}, seals cover all or part of"
            f" {counted(result.sealed_runs, 'run')}. Where there is no seal, {risk}."
        )
    return f"That no run was written and removed after the seal of {utc(result.sealed_at)}."


def _share(part: int, whole: int, noun: str) -> str:
    if part == whole > 1:
        return f"all {counted(whole, noun)}"
    return f"{part:,} of {counted(whole, noun)}"
