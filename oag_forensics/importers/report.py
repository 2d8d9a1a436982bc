"""The report of an import: what was added, and what was left out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import Enum

from oag_forensics._util.text import counted, printable
from oag_forensics.ledger.signed import Fields

_ROWS_SHOWN = 5


class ImportNote(Enum):
    """Something that an import left out or had to decide. The names are keys in the JSON report."""

    REPEATED_SPANS = "spans that appeared more than once (counted once)"
    OTHER_SPANS = "spans that are not a model or tool call"
    SPANS_OF_CLOSED_RUNS = "spans of traces that were imported earlier (they change no figure)"
    WRAPPING_SPANS = "spans that wrap another span of the same call (counted as one call)"
    TRACES_WITHOUT_AGENTS = "traces with no agent, model or tool span (skipped)"
    LOG_RECORDS = "log records that are not an evaluation of a trace (skipped)"
    ORPHANS = "spans whose parent is missing (kept)"
    CYCLES = "cycles of parent ids (one span of each was treated as a root)"
    TOTALS_USED = "token totals of an outer span (used, because no call below it has tokens)"
    TOTALS_IN_DOUBT = "token totals of an outer span (not used: they may include orphaned calls)"
    COSTS_NOT_USED = "costs of an outer span (not used: its calls have other costs, or are unknown)"
    CALLS_WITHOUT_USAGE = "model calls with no token counts"
    UNREADABLE_NUMBERS = "token counts or costs that are not valid numbers (left out)"
    UNDECIDED_EVALUATIONS = "traces whose evaluations say neither pass nor fail"
    PASSES_IN_FAILED_RUNS = "failed runs whose evaluations passed (not counted as accepted)"
    OVERRULED_EVALUATIONS = "traces whose evaluations the outcomes file overrules"
    BLANK_OUTCOMES = "rows of the outcomes file in which `accepted` is empty"
    RUNS_WITHOUT_OUTCOME = "runs with no outcome (the metrics count them as ungraded)"


NoteCounts = Counter[ImportNote]


@dataclass(repr=False)
class ImportReport:
    """What one import added. Print it for a summary.

    Attributes:
        file: The new ledger file, or None if no trace was new.
        already_imported: The number of traces that were skipped because the ledger has them.
        notes: How often each `ImportNote` applied, by its name in lower case.
        unmatched_outcomes: The `line` and `trace_id` of each outcome that matches no trace.
    """

    file: str | None = None
    runs: int = 0
    already_imported: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    tool_calls: int = 0
    failed_tool_calls: int = 0
    outcomes: int = 0
    accepted: int = 0
    payloads: int = 0
    notes: dict[str, int] = field(default_factory=dict)
    unmatched_outcomes: list[Fields] = field(default_factory=list)

    def count(self, events: Iterable[Fields]) -> None:
        for event in events:
            kind = event["type"]
            self.runs += kind == "run.started"
            self.model_calls += kind.startswith("model.")
            self.tool_calls += kind.startswith("tool.")
            self.failed_tool_calls += kind == "tool.failed"
            self.outcomes += kind.startswith("validation.")
            self.accepted += kind == "artifact.delivered"
            self.input_tokens += event.get("input_tokens") or 0
            self.cached_input_tokens += event.get("cached_input_tokens") or 0
            self.output_tokens += event.get("output_tokens") or 0

    def as_data(self) -> Fields:
        """The report as JSON data."""
        return asdict(self)

    def __repr__(self) -> str:
        lines = self._added() if self.runs else ["Nothing new to import."]
        if self.already_imported:
            lines.append(f"In the ledger already: {counted(self.already_imported, 'trace')}.")
        if self.payloads:
            lines.append(f"Stored {counted(self.payloads, 'redacted payload')}.")
        if self.notes:
            lines.append("Left out, or worth knowing:")
            lines += [
                f"{n:>9,}  {ImportNote[name.upper()].value}" for name, n in self.notes.items()
            ]
        if unmatched := self.unmatched_outcomes:
            lines.append(f"No trace matches {counted(len(unmatched), 'outcome')}:")
            lines += [f"  line {row['line']}: {row['trace_id']}" for row in unmatched[:_ROWS_SHOWN]]
            lines += ["  …"] * (len(unmatched) > _ROWS_SHOWN)
        return "\n".join(map(printable, lines))

    def _added(self) -> list[str]:
        return [
            f"Imported {counted(self.runs, 'trace')} into {self.file}.",
            f"  {counted(self.model_calls, 'model call')}: {self.input_tokens:,} input tokens"
            f" ({self.cached_input_tokens:,} cached), {self.output_tokens:,} output tokens",
            f"  {counted(self.tool_calls, 'tool call')}, {self.failed_tool_calls:,} failed",
            f"  {counted(self.outcomes, 'outcome')}, {self.accepted:,} accepted",
            "Custody begins at import: the signatures cannot show earlier changes to the traces.",
        ]
