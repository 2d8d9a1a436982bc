"""Whether a run's result was accepted: from the user's CSV, or from evaluation events."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oag_forensics._util.spreadsheets import read_columns
from oag_forensics.errors import InputError
from oag_forensics.importers.notes import Note, Notes
from oag_forensics.importers.spans import Evaluation
from oag_forensics.importers.traces import source_entry
from oag_forensics.importers.values import TRACE_ID_BYTES, Json, hex_id, quoted, safe_text

GATE = "outcome"

_COLUMNS = (("trace id", "trace", "run id"), ("accepted",))
# A spreadsheet saves TRUE and FALSE in its own language.
_YES = ("true", "yes", "y", "1", "1.0", "pass", "passed", "accepted", "wahr", "vrai", "verdadero")
_NO = ("false", "no", "n", "0", "0.0", "fail", "failed", "rejected", "falsch", "faux", "falso")


class Outcome(NamedTuple):
    accepted: bool
    reason: str
    file: Json | None = None


@dataclass
class OutcomeSheet:
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    # Each row with a verdict: its line, the id as written, and the trace that it names, if any.
    rows: list[tuple[int, str, str | None]] = field(default_factory=list)


def read_outcomes(path: Path, notes: Notes) -> OutcomeSheet:
    table, sheet = read_columns(path, "outcomes file", _COLUMNS), OutcomeSheet()
    source = source_entry(path, table.digest)
    for line, (written_id, verdict) in table.rows:
        place = f"the outcomes file {path}, line {line}"
        if not verdict:
            notes[Note.BLANK_OUTCOMES] += 1
            continue
        if verdict.casefold() not in _YES + _NO:
            raise InputError(f"{place}: write `accepted` as true or false, not {quoted(verdict)}")
        outcome = Outcome(verdict.casefold() in _YES, "supplied at import, in a file", source)
        trace_id = _trace_id(written_id)
        sheet.rows.append((line, safe_text(written_id) or "", trace_id))
        if trace_id and sheet.outcomes.setdefault(trace_id, outcome) != outcome:
            raise InputError(f"{place}: an earlier row says the opposite of the trace {trace_id}")
    return sheet


def _trace_id(written: str) -> str | None:
    try:
        return hex_id(written, TRACE_ID_BYTES)
    except ValueError:
        return None  # reported with the other rows that match no trace


def decide(
    supplied: Outcome | None, evaluations: set[Evaluation], has_failed: bool, notes: Notes
) -> Outcome | None:
    evaluated = _evaluated(evaluations)
    if has_failed and evaluated and evaluated.accepted:  # a good step does not make a good run
        notes[Note.PASSES_IN_FAILED_RUNS] += not supplied
        return supplied
    if supplied and evaluated and supplied.accepted != evaluated.accepted:
        notes[Note.OVERRULED_EVALUATIONS] += 1
    if evaluations and not (supplied or evaluated):
        notes[Note.UNDECIDED_EVALUATIONS] += 1
    return supplied or evaluated


def _evaluated(evaluations: set[Evaluation]) -> Outcome | None:
    """The latest verdict of each evaluation of each span counts. In a tie, the worst."""
    ordered = sorted(evaluations, key=lambda e: (e.time, (True, None, False).index(e.passed)))
    latest = {(each.span_id, each.name or "unnamed"): each.passed for each in ordered}
    if failed := sorted({name for (_, name), passed in latest.items() if passed is False}):
        return Outcome(False, f"supplied at import; failed {safe_text(', '.join(failed))}")
    if latest and all(latest.values()):
        return Outcome(True, "supplied at import, by evaluation events")
    return None
