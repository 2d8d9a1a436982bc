"""How a result is shown: a label and a sentence above some tables, as text or as HTML."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from oag_forensics.rendering.html import render
from oag_forensics.rendering.terminal import as_text, table_section
from oag_forensics.store.database import Row

if TYPE_CHECKING:
    import pandas as pd


class ResultSummary(NamedTuple):
    """Credentials must already be masked. `tables` maps each title to its rows."""

    label: str
    sentence: str
    tables: dict[str, list[Row]]


class ShownResult(ABC):
    """A result that shows its summary in a terminal and in a notebook."""

    @abstractmethod
    def _summary(self) -> ResultSummary: ...

    def __repr__(self) -> str:
        label, sentence, tables = self._summary()
        lines = [f"{label.upper()}  {sentence}"]
        for title, rows in tables.items():
            lines += table_section(title, rows)
        return as_text(lines)

    def as_html(self) -> str:
        """What a notebook shows."""
        return render("summary.html", summary=self._summary())

    _repr_html_ = as_html


def with_json(row: Row, *names: str) -> Row:
    """Write the named values as JSON, so that a reader can tell "1" from 1."""
    return row | {name: json.dumps(row[name], ensure_ascii=False, default=str) for name in names}


def pick(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}


def as_frame(rows: Sequence[Any], columns: Iterable[str]) -> "pd.DataFrame":
    import pandas as pd  # noqa: PLC0415 (slow to import)

    return pd.DataFrame(rows, columns=list(columns))
