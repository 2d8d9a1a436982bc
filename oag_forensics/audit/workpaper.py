"""The workpaper, as one HTML file or as a workbook."""

import io
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from oag_forensics._util.files import StrPath
from oag_forensics.audit.results import AuditResults
from oag_forensics.audit.sections import Cell, Section, sections_of
from oag_forensics.audit.statement import headline, lead
from oag_forensics.rendering.html import render
from oag_forensics.rendering.output import checked_output, writing

PAGE_ROWS = 5_000
SHEET_ROWS = 1_000_000  # Excel holds 1,048,576
_CELL_CHARACTERS = 16_000  # Excel holds 32,767 UTF-16 units
_HEADER_ROW = 2


def write_workpaper(audit: AuditResults, to: StrPath) -> None:
    path = checked_output(audit.inputs, to, ".xlsx", ".html")
    with writing(path) as file:
        if path.suffix.lower() == ".html":
            file.write(workpaper_html(audit).encode())
        else:
            file.write(_workbook(audit))


def workpaper_html(audit: AuditResults) -> str:
    return render(
        "workpaper.html",
        audit=audit,
        headline=headline(audit),
        lead=lead(audit),
        sections=sections_of(audit),
        first_rows=lambda section: list(islice(section.rows(), PAGE_ROWS)),
    )


def _workbook(audit: AuditResults) -> bytes:
    file = io.BytesIO()  # a zip that fails on a full disk complains again when it is collected
    book = xlsxwriter.Workbook(
        file, {"constant_memory": True, "tmpdir": str(audit.database.scratch)}
    )
    styles = {
        "title": book.add_format({"bold": True, "font_size": 14}),
        "header": book.add_format({"bold": True, "bottom": 1, "bg_color": "#E8EDF2"}),
        "cell": book.add_format({"text_wrap": True, "valign": "top", "align": "left"}),
        "to_fill_in": book.add_format({"text_wrap": True, "valign": "top", "bg_color": "#FFF8DC"}),
    }
    for section in sections_of(audit):
        rows = _by_line(section) if section.is_code else _within_cells(section)
        for part in count(1):
            first = list(islice(rows, min(100, SHEET_ROWS)))
            if part > 1 and not first:
                break
            name = section.title if part == 1 else f"{section.title} ({part})"
            sheet = book.add_worksheet(name)
            widths = _start_sheet(sheet, section, first, styles)
            _fill(
                sheet, section, chain(first, islice(rows, SHEET_ROWS - len(first))), styles, widths
            )
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
    return file.getvalue()


def _start_sheet(
    sheet: Any, section: Section, first: list[Sequence[Cell]], styles: dict[str, Any]
) -> list[int]:
    widths = []
    for place, name in enumerate(section.columns):
        longest = max([len(name) + 2, *(len(str(row[place] or "")) for row in first)])
        widest = 110 if len(section.columns) == 2 else 75 if name == "Digest" else 55
        widths.append(min(longest + 3, widest))
        sheet.set_column(place, place, widths[-1])
    sheet.set_column(len(section.columns), len(section.columns), 35)
    sheet.write_string(0, 0, sheet.name, styles["title"])
    sheet.write_string(1, 0, section.about if first else f"None. {section.about}")
    sheet.write_row(_HEADER_ROW, 0, [*section.columns, *section.to_fill_in], styles["header"])
    sheet.freeze_panes(_HEADER_ROW + 1, 0)
    sheet.repeat_rows(_HEADER_ROW)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    return widths


def _fill(
    sheet: Any,
    section: Section,
    rows: Iterator[Sequence[Cell]],
    styles: dict[str, Any],
    widths: list[int],
) -> None:
    number = _HEADER_ROW
    for number, row in enumerate(rows, _HEADER_ROW + 1):
        # Not every spreadsheet program makes a row as high as its wrapped text.
        lines = max(
            len(str(cell)) * 6 // (5 * width + 15) for cell, width in zip(row, widths, strict=True)
        )
        if lines:
            sheet.set_row(number, min(15 * (lines + 1), 405))
        for place, cell in enumerate(row):
            if isinstance(cell, str):
                # Never `write`, which makes formulas and links. Some versions take text within
                # <r></r> for rich-text XML.
                sheet.write_string(
                    number, place, cell + " " * cell.endswith("</r>"), styles["cell"]
                )
            elif cell is not None:
                sheet.write_number(number, place, cell, styles["cell"])
        for place in range(len(section.to_fill_in)):
            sheet.write_blank(number, len(row) + place, None, styles["to_fill_in"])
    if len(section.columns) > 2:
        sheet.autofilter(_HEADER_ROW, 0, number, len(section.columns) + len(section.to_fill_in) - 1)


def _by_line(section: Section) -> Iterator[Sequence[Cell]]:
    for name, sql in section.rows():
        for place, line in enumerate([*str(sql).splitlines(), ""]):
            yield None if place else name, line


def _within_cells(section: Section) -> Iterator[Sequence[Cell]]:
    """Text too long for a cell goes on in the row below."""
    for row in section.rows():
        while any(row):
            yield [cell[:_CELL_CHARACTERS] if isinstance(cell, str) else cell for cell in row]
            row = [
                cell[_CELL_CHARACTERS:] or None if isinstance(cell, str) else None for cell in row
            ]
