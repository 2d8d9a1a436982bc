"""Whether a run's result was accepted: from the user's CSV, or from evaluation events."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oag_forensics._util.spreadsheets import read_columns
from oag_forensics.errors import InputError
from oag_forensics.importers.report import ImportNote, NoteCounts
from oag_forensics.importers.spans import Evaluation
from oag_forensics.importers.traces import source_entry
from oag_forensics.importers.values import TRACE_ID_BYTES, JsonObject, hex_id, quoted, safe_text

GATE = "outcome"

_COLUMNS = (("trace id", "trace", "run id"), ("accepted",))
_ACCEPTED = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "pass", "passed", "accepted"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "fail", "failed", "rejected"), False),
}


class SuppliedOutcome(NamedTuple):
    accepted: bool
    reason: str  # written into the ledger
    file: JsonObject | None = None


@dataclass
class OutcomesFile:
    outcomes: dict[str, SuppliedOutcome] = field(default_factory=dict)
    # For each row with an outcome: its line, the id as written, and that id in hex if it is valid.
    rows: list[tuple[int, str, str | None]] = field(default_factory=list)


def read_outcomes(path: Path, notes: NoteCounts) -> OutcomesFile:
    table, supplied = read_columns(path, "outcomes file", _COLUMNS), OutcomesFile()
    source = source_entry(path, table.digest)
    for line, (written_id, answer) in table.rows:
        place = f"the outcomes file {path}, line {line}"
        if not answer:
            notes[ImportNote.BLANK_OUTCOMES] += 1
            continue
        if (accepted := _ACCEPTED.get(answer.casefold())) is None:
            raise InputError(
                f"{place}: write `accepted` as true or false, yes or no, or 1 or 0,"
                f" not {quoted(answer)}"
            )
        outcome = SuppliedOutcome(accepted, "supplied at import, in a file", source)
        trace_id = _trace_id(written_id)
        supplied.rows.append((line, safe_text(written_id) or "", trace_id))
        if trace_id and supplied.outcomes.setdefault(trace_id, outcome) != outcome:
            raise InputError(f"{place}: an earlier row says the opposite about trace {trace_id}")
    return supplied


def _trace_id(written: str) -> str | None:
    try:
        return hex_id(written, TRACE_ID_BYTES)
    except ValueError:
        return None  # reported with the other rows that match no trace


def choose_outcome(
    supplied: SuppliedOutcome | None,
    evaluations: set[Evaluation],
    has_failed: bool,
    notes: NoteCounts,
) -> SuppliedOutcome | None:
    """The outcomes file overrules the evaluations, and only the file can accept a failed run."""
    evaluated = _outcome_of_evaluations(evaluations)
    if has_failed and evaluated and evaluated.accepted:
        notes[ImportNote.PASSES_IN_FAILED_RUNS] += not supplied
        return supplied
    if supplied and evaluated and supplied.accepted != evaluated.accepted:
        notes[ImportNote.OVERRULED_EVALUATIONS] += 1
    if evaluations and not (supplied or evaluated):
        notes[ImportNote.UNDECIDED_EVALUATIONS] += 1
    return supplied or evaluated


def _outcome_of_evaluations(evaluations: set[Evaluation]) -> SuppliedOutcome | None:
    """For each span and evaluation name, the latest result counts. In a tie, the worst does."""
    ordered = sorted(evaluations, key=lambda e: (e.time, (True, None, False).index(e.passed)))
    latest = {(each.span_id, each.name or "unnamed"): each.passed for each in ordered}
    if failed := sorted({name for (_, name), passed in latest.items() if passed is False}):
        return SuppliedOutcome(False, f"supplied at import; failed {safe_text(', '.join(failed))}")
    if latest and all(latest.values()):
        return SuppliedOutcome(True, "supplied at import, by evaluation events")
    return None
