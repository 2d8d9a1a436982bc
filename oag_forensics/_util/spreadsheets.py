"""Reading named columns from a CSV file as spreadsheets and other systems save it."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path

from oag_forensics._util.files import StrPath, read_bytes
from oag_forensics.errors import InputError

MAX_CSV_BYTES = 512 * 2**20
_ROWS_ABOVE_HEADER = 50
_TOTAL = re.compile(r"\W*((sub|grand)\W*)?(totals?|sum)( \(?[a-z]{3}\)?)?\W*", re.IGNORECASE)
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d{2,3}", re.IGNORECASE)
_AS_TEXT = re.compile(r"""="(.*)"|'(.*)""")  # how a spreadsheet is told that digits are text


_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    digest: str
    width: int  # the number of columns in the header
    rows: list[tuple[int, tuple[str, ...]]]  # the line, and the wanted cells
    skipped_lines: list[int]  # titles, rows labelled as a total, and repeats of the header
    whole_rows: Callable[[], _Rows]  # reads all the cells of the rows below the header again


def read_columns(path: StrPath, what: str, wanted: Sequence[Sequence[str]]) -> Sheet:
    """Each of `wanted` lists the names that a column may have. Case and spacing do not matter."""
    data = read_bytes(Path(path).expanduser(), what, MAX_CSV_BYTES)
    # The wanted cells are ids, so other columns' accents may be lost to a legacy encoding.
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise InputError(f"the {what} {path} is UTF-16 or a workbook; save it as CSV UTF-8")
    names = [{_plain(name) for name in choices} for choices in wanted]
    try:
        # The right separator is the one that gives a header with the wanted columns.
        headers = [
            found for separator in ",;\t|" if (found := _find_header(text, separator, names))
        ]
        if not headers:
            raise ValueError(f"no row names the columns {' and '.join(repr(c[0]) for c in wanted)}")
        header, titles, whole_rows = max(headers, key=lambda found: len(found[0]))
        rows, skipped = [], titles
        for line, cells in _cells(header, whole_rows(), names):
            if _plain(cells[0]) in names[0] or _TOTAL.fullmatch(cells[0]):
                skipped.append(line)
            else:
                rows.append((line, cells))
    except (ValueError, csv.Error) as error:
        raise InputError(f"the {what} {path}: {error}") from None
    return Sheet(f"sha256:{sha256(data).hexdigest()}", len(header), rows, skipped, whole_rows)


def _find_header(
    text: str, separator: str, names: list[set[str]]
) -> tuple[list[str], list[int], Callable[[], _Rows]] | None:
    """The header, the lines above it that are not empty, and a way to read the rows below it."""

    def rows(strict: bool, start: int = 0) -> _Rows:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        return islice(((reader.line_num, row) for row in reader), start, None)

    titles: list[int] = []
    try:
        for place, (line, row) in enumerate(islice(rows(strict=False), _ROWS_ABOVE_HEADER)):
            header = [_plain(cell) for cell in row]
            if all(choices.intersection(header) for choices in names):
                # Strict, since an unclosed quote would swallow the rows after it.
                return header, titles, partial(rows, strict=True, start=place + 1)
            if any(header):
                titles.append(line)
    except csv.Error:
        pass
    return None


def _cells(
    header: list[str], rows: _Rows, names: list[set[str]]
) -> Iterator[tuple[int, tuple[str, ...]]]:
    places = [[place for place, name in enumerate(header) if name in choices] for choices in names]
    if any(len(found) > 1 for found in places):
        raise ValueError("two columns have the same name")
    for line, row in rows:
        if not "".join(row).strip():
            continue
        cells = tuple(_unwrapped(row[place]) if place < len(row) else "" for [place] in places)
        if rounded := next(filter(_ROUNDED.fullmatch, cells), None):
            raise ValueError(
                f"line {line}: a spreadsheet rounded an id to {rounded}; keep it as text"
            )
        yield line, cells


def _unwrapped(cell: str) -> str:
    match = _AS_TEXT.fullmatch(cell := cell.strip())
    return match[match.lastindex or 0] if match else cell


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
