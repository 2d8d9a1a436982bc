"""Reading named columns from a CSV file as people save it, with its titles, totals and footers."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path

from oag_forensics._util.files import StrPath, read_bytes
from oag_forensics.errors import InputError

MAX_CSV_BYTES = 512 * 2**20
_MAX_ROWS_ABOVE_HEADER = 50
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d{2,3}", re.IGNORECASE)
_MARKED_AS_TEXT = re.compile(r"""="(.*)"|'(.*)""")  # ="007" and '007 keep their leading zeros
# `find_totals_and_footers` finds totals with other labels, by adding up the rows above them.
_TOTAL_LABEL = re.compile(r"\W*((sub|grand)\W*)?(totals?|sum)( \(?[a-z]{3}\)?)?\W*", re.IGNORECASE)
_AMOUNT = re.compile(r"[^\d-]{0,4}(-?)[^\d-]{0,4}(\d[\d.,' \u00a0\u202f]*)\D{0,4}")
_DATE_URL_OR_CAPITALS = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|(www\.|https?://)\S+|[A-Z_]+"
)
_ONE_WORD_OR_SEVERAL_CELLS = re.compile(r"[^\W\d][\w-]*|.*\S[,;|\t]\S.*")

_NumberedRows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class CsvColumns:
    digest: str
    width: int  # the number of columns in the header
    rows: list[tuple[int, tuple[str, ...]]]  # each row's line number, and its wanted cells
    skipped_lines: list[int]  # titles, rows labelled as a total, and repeats of the header
    whole_rows: Callable[[], _NumberedRows]  # reads the rows again, with all their cells

    def find_totals_and_footers(self, data_lines: Collection[int]) -> set[int]:
        """The lines after the last data row that are a labelled sum or a line of text.

        They are judged by their form, since labels come in every language. A row that could be
        data is never among them.
        """
        last_data_line = max(data_lines, default=0)
        trailing = {line for line, _ in self.rows if line > last_data_line}
        sums, found = _ColumnSums(self.width), set()
        for line, row in self.whole_rows() if trailing else ():
            cells = [cell.strip() for cell in row]
            if line in data_lines:
                sums.add(cells)
            elif line in trailing and (_is_footer(cells, self.width) or sums.is_total(cells)):
                found.add(line)
        return found


def read_columns(path: StrPath, what: str, wanted: Sequence[Sequence[str]]) -> CsvColumns:
    """Read some columns of a CSV file, whatever its separator.

    Args:
        path: The file.
        what: What to call the file in an error, such as "export".
        wanted: For each column, the names that it may have, ignoring case and punctuation. The
            first column holds each row's id.

    Raises:
        InputError: The file cannot be read, lacks a column, or may have lost or changed an id.
    """
    data = read_bytes(Path(path).expanduser(), what, MAX_CSV_BYTES)
    # Only ids are read, so it does no harm if a legacy encoding garbles the other columns.
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise InputError(f"the {what} {path} is UTF-16 or a workbook; save it as CSV UTF-8")
    names = [{_normalized(name) for name in choices} for choices in wanted]
    try:
        # The right separator is the one that gives a header with the wanted columns.
        headers = [
            found for separator in ",;\t|" if (found := _find_header(text, separator, names))
        ]
        if not headers:
            raise ValueError(f"no row names the columns {' and '.join(repr(c[0]) for c in wanted)}")
        header, skipped, whole_rows = max(headers, key=lambda found: len(found[0]))
        rows = []
        for line, cells in _wanted_cells(header, whole_rows(), names):
            if _normalized(cells[0]) in names[0] or _TOTAL_LABEL.fullmatch(cells[0]):
                skipped.append(line)
            else:
                rows.append((line, cells))
    except (ValueError, csv.Error) as error:
        raise InputError(f"the {what} {path}: {error}") from None
    return CsvColumns(f"sha256:{sha256(data).hexdigest()}", len(header), rows, skipped, whole_rows)


def is_label(cell: str) -> bool:
    """`Summe(2)`, `Page 2 of 2` and a date are labels. Ids such as `op_a` and `20417` are not."""
    if _DATE_URL_OR_CAPITALS.fullmatch(cell):
        return True
    if re.search(r"\s", cell):
        return any(map(str.isalpha, cell))
    return not re.search(r"\d|\w_\w|[a-z][A-Z]", cell.partition("(")[0])


def _find_header(
    text: str, separator: str, names: list[set[str]]
) -> tuple[list[str], list[int], Callable[[], _NumberedRows]] | None:
    """The header, the title lines above it, and a function that reads the rows below it."""

    def rows(strict: bool, start: int = 0) -> _NumberedRows:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        return islice(((reader.line_num, row) for row in reader), start, None)

    titles: list[int] = []
    try:
        for index, (line, row) in enumerate(islice(rows(strict=False), _MAX_ROWS_ABOVE_HEADER)):
            header = [_normalized(cell) for cell in row]
            if all(choices.intersection(header) for choices in names):
                # Strict, since an unclosed quote would swallow the rows after it.
                return header, titles, partial(rows, strict=True, start=index + 1)
            if any(header):
                titles.append(line)
    except csv.Error:
        pass
    return None


def _wanted_cells(
    header: list[str], rows: _NumberedRows, names: list[set[str]]
) -> Iterator[tuple[int, tuple[str, ...]]]:
    indexes = [[i for i, name in enumerate(header) if name in choices] for choices in names]
    if any(len(found) > 1 for found in indexes):
        raise ValueError("two columns have the same name; rename the one that should not be read")
    for line, row in rows:
        if not "".join(row).strip():
            continue
        cells = tuple(_without_text_mark(row[i]) if i < len(row) else "" for [i] in indexes)
        if rounded := next(filter(_ROUNDED_ID.fullmatch, cells), None):
            raise ValueError(
                f"line {line}: a spreadsheet rounded an id to {rounded}; export the column as text"
            )
        yield line, cells


def _without_text_mark(cell: str) -> str:
    match = _MARKED_AS_TEXT.fullmatch(cell := cell.strip())
    return match[match.lastindex or 0] if match else cell


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _is_footer(cells: list[str], width: int) -> bool:
    """Whether the row has a phrase, a date or a web address in its first cell, and nothing else."""
    text, *others = cells
    # These may be data: a full row of a narrow file, a lone id, or a row with another separator.
    may_be_data = len(cells) == width <= 2 or _ONE_WORD_OR_SEVERAL_CELLS.fullmatch(text)
    return bool(text) and is_label(text) and not any(others) and not may_be_data


class _ColumnSums:
    """The sum of each numeric column of the data rows, and the cells that all those rows share."""

    def __init__(self, width: int) -> None:
        # Each column is summed once with a decimal point and once with a decimal comma.
        self._sums = {(index, mark): Decimal() for index in range(width) for mark in ".,"}
        self._shared: set[tuple[int, str]] = set()
        self._rows = 0

    def add(self, cells: Sequence[str]) -> None:
        amounts = {key: _amount(cells, *key) for key in self._sums}
        self._sums = {
            key: self._sums[key] + amount for key, amount in amounts.items() if amount is not None
        }
        self._shared = set(enumerate(cells)) & self._shared if self._rows else {*enumerate(cells)}
        self._rows += 1

    def is_total(self, cells: Sequence[str]) -> bool:
        """Whether the row has one label, and otherwise only sums and shared text (a currency)."""
        summed = {
            index
            for (index, mark), total in self._sums.items()
            if total and total == _amount(cells, index, mark)
        }
        others = [
            cell
            for index, cell in enumerate(cells)
            if cell and index not in summed and (index, cell) not in self._shared
        ]
        # The sum of a single row proves nothing: a second payment could have the same amount.
        return self._rows > 1 and bool(summed) and len(others) == 1 and is_label(others[0])


def _amount(row: Sequence[str], index: int, decimal_mark: str) -> Decimal | None:
    found = _AMOUNT.fullmatch(row[index]) if index < len(row) else None
    if found is None or found[2].count(decimal_mark) > 1:
        return None
    digits = re.sub(rf"[^\d{decimal_mark}]", "", found[2]).replace(",", ".")
    return Decimal(found[1] + digits)
