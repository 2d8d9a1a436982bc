"""Where each run's lines are in the writer's file. The index verifies nothing."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from oag_forensics.ledger.chain_tip import peek
from oag_forensics.ledger.signed import ENDINGS, MAX_LINE_BYTES, Fields
from oag_forensics.ledger.writing.verified_chain import VerifiedChain

TAIL_BYTES = 256  # compared to notice a cut or rewritten file; enough to hold a signature


@dataclass(slots=True)
class RunLines:
    offsets: list[int] = field(default_factory=list)
    seems_ended: bool = False
    chain: VerifiedChain | None = None  # kept so that each line is verified only once


class RunIndex:
    """An index of the file's first `end` bytes. `tail` holds the last few of those bytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.clear()

    def clear(self) -> None:
        self.runs: dict[str, RunLines] = {}
        self.highest: dict[str, tuple[int, int]] = {}  # writer id -> (run number, offset)
        self.damage_offset, self.damage_line = -1, 0  # of the last line that is not an event
        self.end, self.tail = 0, b""
        self._line_count = 0

    def add(self, line: bytes) -> None:
        """Record the next line of the file."""
        self._line_count += 1
        if text := line.removeprefix(BOM_UTF8).strip():
            self._add_event(text)
        # This comes last, so that after an interrupt a line may be indexed twice, but not skipped.
        self.end, self.tail = self.end + len(line), (self.tail + line)[-TAIL_BYTES:]

    def lines_at(self, offsets: list[int]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield file.readline(MAX_LINE_BYTES + 2)

    def _add_event(self, text: bytes) -> None:
        if (fields := peek(text)) is None:
            self.damage_offset, self.damage_line = self.end, self._line_count
            return
        if (run := self.runs.get(fields["run_id"])) is None:
            run = self.runs[fields["run_id"]] = RunLines()
        run.offsets.append(self.end)
        run.seems_ended |= fields.get("type") in ENDINGS
        if numbered := run_number_in(fields):
            writer_id, number = numbered
            self.highest[writer_id] = max(self.highest.get(writer_id, (-1, 0)), (number, self.end))


def run_number_in(fields: Fields) -> tuple[str, int] | None:
    """The writer id and the run number, if this event starts a numbered run."""
    if fields.get("type") != "run.started":
        return None
    writer_id, number = fields.get("writer_id"), fields.get("run_number")
    return (writer_id, number) if type(writer_id) is str and type(number) is int else None
