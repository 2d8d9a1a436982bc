"""How a result is shown: a label and a sentence above some tables, as text or as HTML."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from oag_forensics._util.text import printable, shortened
from oag_forensics.rendering.html import render
from oag_forensics.rendering.terminal import aligned, as_text, section
from oag_forensics.store.database import Row

if TYPE_CHECKING:
    import pandas as pd

_MAX_ROWS = 200
_CSS_CLASS = {"same": "passed", "diverged": "broken", "defects": "broken", "unproven": "unproven"}


class ResultSummary(NamedTuple):
    """Credentials must already be masked. `tables` maps each title to its rows."""

    label: str
    sentence: str
    tables: dict[str, list[Row]]

    def shown_tables(self) -> Iterator[tuple[str, list[list[str]], int]]:
        """For each table that has rows: its title, its cells and the number of rows left out."""
        for title, rows in self.tables.items():
            if rows:
                yield title, table_cells(rows[:_MAX_ROWS]), max(0, len(rows) - _MAX_ROWS)


class ShownResult(ABC):
    """A result that shows its summary in a terminal and in a notebook."""

    @abstractmethod
    def _summary(self) -> ResultSummary: ...

    def __repr__(self) -> str:
        summary = self._summary()
        lines = [f"{summary.label.upper()}  {summary.sentence}"]
        for table in summary.shown_tables():
            lines += table_lines(*table)
        return as_text(lines)

    def as_html(self) -> str:
        """What a notebook shows."""
        summary = self._summary()
        return render("summary.html", summary=summary, tone=_CSS_CLASS.get(summary.label, ""))

    _repr_html_ = as_html


def table_cells(rows: Sequence[Row]) -> list[list[str]]:
    """A row of headings, followed by each row as text. It is empty if there are no rows."""
    headings = [[name.replace("_", " ") for name in row] for row in rows[:1]]
    return headings + [[_cell_text(value) for value in row.values()] for row in rows]


def table_lines(title: str, cells: list[list[str]], left_out: int) -> list[str]:
    short = [[shortened(cell, 160) for cell in row] for row in cells]
    lines = section(title, (f"  {line}" for line in aligned(short)))
    return [*lines, f"  … and {left_out:,} more"] if left_out else lines


def _cell_text(value: Any) -> str:
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else printable(shortened(str(value), 600))


def with_json(row: Row, *names: str) -> Row:
    """Write the named values as JSON, so that a reader can tell "1" from 1."""
    return row | {name: json.dumps(row[name], ensure_ascii=False, default=str) for name in names}


def pick(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}


def as_frame(rows: Sequence[Any], columns: Iterable[str]) -> "pd.DataFrame":
    import pandas as pd  # noqa: PLC0415 (slow to import)

    return pd.DataFrame(rows, columns=list(columns))
