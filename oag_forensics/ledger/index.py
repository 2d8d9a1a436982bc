"""Where each run's lines are in a writer's file. Nothing here is believed until it is verified."""

from codecs import BOM_UTF8
from dataclasses import dataclass, field

from oag_forensics.ledger.heads import skim
from oag_forensics.ledger.signed import ENDINGS, Fields
from oag_forensics.ledger.standing import Standing


@dataclass(slots=True)
class RunLines:
    """`standing` is how far the lines have been verified, if at all."""

    offsets: list[int] = field(default_factory=list)
    seems_ended: bool = False
    standing: Standing | None = None


class RunIndex:
    def __init__(self) -> None:
        self.runs: dict[str, RunLines] = {}
        self.highest: dict[str, tuple[int, int]] = {}  # by writer id: run number and offset
        self.damage_offset, self.damage_line = -1, 0  # of the last line that is no event
        self._lines = 0

    def add(self, offset: int, line: bytes) -> None:
        self._lines += 1
        if not (line := line.removeprefix(BOM_UTF8).strip()):
            return
        if (fields := skim(line)) is None:
            self.damage_offset, self.damage_line = offset, self._lines
            return
        if (run := self.runs.get(fields["run_id"])) is None:
            run = self.runs[fields["run_id"]] = RunLines()
        run.offsets.append(offset)
        run.seems_ended |= fields.get("type") in ENDINGS
        if numbered := run_number_in(fields):
            writer_id, number = numbered
            self.highest[writer_id] = max(self.highest.get(writer_id, (-1, 0)), (number, offset))


def run_number_in(fields: Fields) -> tuple[str, int] | None:
    """The writer id and the run number, if this event starts a numbered run."""
    if fields.get("type") != "run.started":
        return None
    writer_id, number = fields.get("writer_id"), fields.get("run_number")
    return (writer_id, number) if type(writer_id) is str and type(number) is int else None
