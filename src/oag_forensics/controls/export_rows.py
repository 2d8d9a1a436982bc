"""Telling the operations in an export from its totals and its footer.

Labels come in every language, so a row is judged by its form. A row is set aside only where the
file itself shows that it is no operation. Any other row with no operation id is untestable.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal

from oag_forensics.spreadsheets import Sheet

_NUMBER = re.compile(r"[^\d-]{0,4}(-?)[^\d-]{0,4}(\d[\d.,' \u00a0\u202f]*)\D{0,4}")


@dataclass(frozen=True)
class ExportRows:
    """`rows` has each row's line and operation id, if any. `set_aside` has the other lines."""

    rows: list[tuple[int, str | None]]
    set_aside: list[int]


def export_rows(sheet: Sheet, recorded_ids: Collection[str]) -> ExportRows:
    """`recorded_ids` are the ledger's operation ids, which show what an id looks like."""
    ids_are_words = 2 * sum(map(_is_words, recorded_ids)) >= len(recorded_ids) > 0

    def as_id(cell: str) -> str | None:
        is_label = _is_words(cell) and not ids_are_words and cell not in recorded_ids
        return None if is_label or not cell else cell

    rows = [(line, as_id(cell)) for line, (cell,) in sheet.rows]
    with_id = {line for line, operation_id in rows if operation_id}
    last = max(with_id, default=0)
    trailing = {line for line, _ in rows if line > last}
    set_aside = _totals_and_footer(sheet, with_id, trailing) if trailing else set()
    return ExportRows(
        [row for row in rows if row[0] not in set_aside], sorted(set_aside | {*sheet.skipped_lines})
    )


def _totals_and_footer(sheet: Sheet, with_id: set[int], trailing: set[int]) -> set[int]:
    """Of the rows after the last operation, those that are a line of text or a labelled sum."""
    sums = _ColumnSums(sheet.width)
    found = set()
    for line, row in sheet.whole_rows():
        if line in with_id:
            sums.add(row)
        elif line in trailing:
            first, *others = (cell for cell in map(str.strip, row) if cell)
            # In a table of two columns, a description beside an empty id has a footer's form.
            is_footer = not others and row[0].strip() and (len(row) < sheet.width or len(row) > 2)
            is_total = len(with_id) > 1 and sums.are_in(row)
            if _is_words(first) and (is_footer or is_total):
                found.add(line)
    return found


class _ColumnSums:
    """Each column's sum, read once with a decimal point and once with a decimal comma."""

    def __init__(self, width: int) -> None:
        self._sums = {(place, mark): Decimal() for place in range(width) for mark in ".,"}

    def add(self, row: Sequence[str]) -> None:
        numbers = {key: _number(row, *key) for key in self._sums}
        self._sums = {
            key: self._sums[key] + number for key, number in numbers.items() if number is not None
        }

    def are_in(self, row: Sequence[str]) -> bool:
        return any(total and total == _number(row, *key) for key, total in self._sums.items())


def _number(row: Sequence[str], place: int, decimal_mark: str) -> Decimal | None:
    found = _NUMBER.fullmatch(row[place].strip()) if place < len(row) else None
    if found is None or found[2].count(decimal_mark) > 1:
        return None
    digits = re.sub(rf"[^\d{decimal_mark}]", "", found[2]).replace(",", ".")
    return Decimal(found[1] + digits)


def _is_words(cell: str) -> bool:
    """`Summe` and `Page 2 of 2` are words. `op_ghost` and `20417` are not."""
    if re.search(r"\s", cell):
        return any(map(str.isalpha, cell))
    return not re.search(r"\d|\w_\w", cell)
