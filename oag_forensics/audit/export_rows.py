"""Telling the operations in an export from its totals and its footer.

Labels come in every language, so a row is judged by its form. A row is set aside only where the
file itself shows that it is no operation. Any other row with no operation id is untestable.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import multimode

from oag_forensics._util.spreadsheets import Sheet

_NUMBER = re.compile(r"[^\d-]{0,4}(-?)[^\d-]{0,4}(\d[\d.,' \u00a0\u202f]*)\D{0,4}")
# A date, a web address, or a label such as END_OF_REPORT.
_NO_ID = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|(www\.|https?://)\S+|[A-Z_]+")
# A single word, or a row that was written with another separator.
_MAY_BE_A_ROW = re.compile(r"[^\W\d][\w-]*|.*\S[,;|\t]\S.*")


@dataclass(frozen=True)
class ExportRows:
    """`rows` has each row's line and its id: empty if the cell is, and None if it holds a label."""

    rows: list[tuple[int, str | None]]
    set_aside: list[int]  # the lines that are no operation


def export_rows(sheet: Sheet, recorded_ids: Collection[str]) -> ExportRows:
    """`recorded_ids` are the ledger's operation ids, which show what an id looks like."""
    known = set(map(loosely, recorded_ids))
    usual_forms = set(multimode(map(_form, recorded_ids)))

    def as_id(cell: str) -> str | None:
        if not cell or loosely(cell) in known:
            return cell
        return None if _is_words(cell) and _form(cell) not in usual_forms else cell

    rows = [(line, as_id(cell)) for line, (cell,) in sheet.rows]
    with_id = {line for line, operation_id in rows if operation_id}
    last = max(with_id, default=0)
    trailing = {line for line, _ in rows if line > last}
    set_aside = _totals_and_footer(sheet, with_id, trailing) if trailing else set()
    return ExportRows(
        [row for row in rows if row[0] not in set_aside], sorted(set_aside | {*sheet.skipped_lines})
    )


def loosely(operation_id: str) -> str:
    """Spreadsheets and people change case, and drop a number's leading zeros."""
    return operation_id.lstrip("0") or "0" if operation_id.isdecimal() else operation_id.casefold()


def _totals_and_footer(sheet: Sheet, with_id: set[int], trailing: set[int]) -> set[int]:
    """Of the rows after the last operation, those that are a line of text or a labelled sum."""
    columns = _Columns(sheet.width)
    found = set()
    for line, row in sheet.whole_rows():
        cells = [cell.strip() for cell in row]
        if line in with_id:
            columns.add(cells)
        elif line in trailing and (_is_footer(cells, sheet.width) or columns.is_total(cells)):
            found.add(line)
    return found


def _is_footer(cells: list[str], width: int) -> bool:
    text, *others = cells
    # With two columns, text beside an empty id may be an operation.
    may_be_an_operation = len(cells) == width <= 2 or _MAY_BE_A_ROW.fullmatch(text)
    return bool(text) and _is_words(text) and not any(others) and not may_be_an_operation


class _Columns:
    """What the operations' rows have in each column: its sum, or the text that they all share."""

    def __init__(self, width: int) -> None:
        # Each column is summed once with a decimal point and once with a decimal comma.
        self._sums = {(place, mark): Decimal() for place in range(width) for mark in ".,"}
        self._shared: set[tuple[int, str]] = set()
        self._rows = 0

    def add(self, cells: Sequence[str]) -> None:
        numbers = {key: _number(cells, *key) for key in self._sums}
        self._sums = {
            key: self._sums[key] + number for key, number in numbers.items() if number is not None
        }
        self._shared = set(enumerate(cells)) & self._shared if self._rows else {*enumerate(cells)}
        self._rows += 1

    def is_total(self, cells: Sequence[str]) -> bool:
        """Whether the row has one label, and otherwise only sums and text such as a currency."""
        summed = {
            place
            for (place, mark), total in self._sums.items()
            if total and total == _number(cells, place, mark)
        }
        others = [
            cell
            for place, cell in enumerate(cells)
            if cell and place not in summed and (place, cell) not in self._shared
        ]
        # The sum of a single row is no evidence: a second payment could have the same amount.
        return self._rows > 1 and bool(summed) and len(others) == 1 and _is_words(others[0])


def _number(row: Sequence[str], place: int, decimal_mark: str) -> Decimal | None:
    found = _NUMBER.fullmatch(row[place]) if place < len(row) else None
    if found is None or found[2].count(decimal_mark) > 1:
        return None
    digits = re.sub(rf"[^\d{decimal_mark}]", "", found[2]).replace(",", ".")
    return Decimal(found[1] + digits)


def _is_words(cell: str) -> bool:
    """`Summe(2)`, `Page 2 of 2` and a date are words. `op_ghost` and `20417` are not."""
    if _NO_ID.fullmatch(cell):
        return True
    if re.search(r"\s", cell):
        return any(map(str.isalpha, cell))
    return not re.search(r"\d|\w_\w|[a-z][A-Z]", cell.partition("(")[0])


def _form(cell: str) -> tuple[bool, ...]:
    """Whether it has spaces, digits, letters, joining marks and dots."""
    kinds = (r"\s", r"\d", r"[^\W\d_]", "[-_]", r"\.")
    return tuple(re.search(kind, cell) is not None for kind in kinds)
