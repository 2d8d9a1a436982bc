"""What an import mapped, and what it left out."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from oag_forensics._util.text import counted, printable
from oag_forensics.importers.notes import Note
from oag_forensics.ledger.signed import Fields

_ROWS_SHOWN = 5


@dataclass(repr=False)
class ImportReport:
    """The counts are of what this import added."""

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
        return asdict(self)

    def __repr__(self) -> str:
        lines = self._added() if self.runs else ["Nothing new to import."]
        if self.already_imported:
            lines.append(f"In the ledger already: {counted(self.already_imported, 'trace')}.")
        if self.payloads:
            lines.append(f"Stored {counted(self.payloads, 'redacted payload')}.")
        if self.notes:
            lines.append("Left out, or worth knowing:")
            lines += [f"{n:>9,}  {Note[name.upper()].value}" for name, n in self.notes.items()]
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
            "Custody begins at import: the signatures say nothing of the traces before now.",
        ]
