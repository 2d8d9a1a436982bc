"""The workpaper, as one HTML file or as a workbook."""

import io
import logging
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from typing import Any

from oag_forensics._util.files import StrPath
from oag_forensics.audit.results import AuditResults
from oag_forensics.audit.summary import headline, verdict_hint
from oag_forensics.audit.workpaper_sections import Cell, WorkpaperSection, workpaper_sections
from oag_forensics.rendering.html import render
from oag_forensics.rendering.output import checked_output, writing

logger = logging.getLogger(__name__)

WORKPAPER_SUFFIXES = (".xlsx", ".html")
PAGE_ROWS = 5_000  # of each section, in the HTML page
SHEET_ROWS = 1_000_000  # Excel holds 1,048,576
_CELL_CHARACTERS = 16_000  # Excel holds 32,767 UTF-16 units
_HEADER_ROW = 2


def write_workpaper(audit: AuditResults, to: StrPath) -> None:
    path = checked_output(audit.inputs, to, *WORKPAPER_SUFFIXES)
    with writing(path) as file:
        if path.suffix.lower() == ".html":
            file.write(workpaper_html(audit).encode())
        else:
            file.write(_workbook(audit))
    logger.debug("Wrote the workpaper %s", path)


def workpaper_html(audit: AuditResults) -> str:
    return render(
        "workpaper.html",
        audit=audit,
        headline=headline(audit),
        hint=verdict_hint(audit),
        sections=workpaper_sections(audit),
        first_rows=lambda section: list(islice(section.rows(), PAGE_ROWS)),
    )


def _workbook(audit: AuditResults) -> bytes:
    import xlsxwriter  # noqa: PLC0415 (slow to import)

    # The workbook is built in memory. A zip file that fails on a full disk would raise a second
    # error when it is garbage collected.
    file = io.BytesIO()
    book = xlsxwriter.Workbook(
        file, {"constant_memory": True, "tmpdir": str(audit.database.scratch)}
    )
    styles = {
        "title": book.add_format({"bold": True, "font_size": 14}),
        "header": book.add_format({"bold": True, "bottom": 1, "bg_color": "#E8EDF2"}),
        "cell": book.add_format({"text_wrap": True, "valign": "top", "align": "left"}),
        "to_fill_in": book.add_format({"text_wrap": True, "valign": "top", "bg_color": "#FFF8DC"}),
    }
    for section in workpaper_sections(audit):
        rows = _one_row_per_line(section) if section.is_code else _with_long_cells_split(section)
        for part in count(1):
            first = list(islice(rows, min(100, SHEET_ROWS)))
            if part > 1 and not first:
                break
            name = section.title if part == 1 else f"{section.title} ({part})"
            sheet = book.add_worksheet(name)
            widths = _start_sheet(sheet, section, first, styles)
            _write_rows(
                sheet, section, chain(first, islice(rows, SHEET_ROWS - len(first))), styles, widths
            )
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError behind it
    return file.getvalue()


def _start_sheet(
    sheet: Any, section: WorkpaperSection, first: list[Sequence[Cell]], styles: dict[str, Any]
) -> list[int]:
    widths = []
    for index, name in enumerate(section.columns):
        longest = max([len(name) + 2, *(len(str(row[index] or "")) for row in first)])
        widest = 110 if len(section.columns) == 2 else 75 if name == "Digest" else 55
        widths.append(min(longest + 3, widest))
        sheet.set_column(index, index, widths[-1])
    sheet.set_column(len(section.columns), len(section.columns), 35)
    sheet.write_string(0, 0, sheet.name, styles["title"])
    sheet.write_string(1, 0, section.about if first else f"None. {section.about}")
    sheet.write_row(_HEADER_ROW, 0, [*section.columns, *section.to_fill_in], styles["header"])
    sheet.freeze_panes(_HEADER_ROW + 1, 0)
    sheet.repeat_rows(_HEADER_ROW)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    return widths


def _write_rows(
    sheet: Any,
    section: WorkpaperSection,
    rows: Iterator[Sequence[Cell]],
    styles: dict[str, Any],
    widths: list[int],
) -> None:
    number = _HEADER_ROW
    for number, row in enumerate(rows, _HEADER_ROW + 1):
        # Estimate the height of the wrapped text, since not every spreadsheet program does.
        lines = max(
            len(str(cell)) * 6 // (5 * width + 15) for cell, width in zip(row, widths, strict=True)
        )
        if lines:
            sheet.set_row(number, min(15 * (lines + 1), 405))
        for index, cell in enumerate(row):
            if isinstance(cell, str):
                # `write` would turn ledger text into formulas and links. The added space stops
                # some versions of XlsxWriter from reading <r>…</r> as rich-text XML.
                sheet.write_string(
                    number, index, cell + " " * cell.endswith("</r>"), styles["cell"]
                )
            elif cell is not None:
                sheet.write_number(number, index, cell, styles["cell"])
        for index in range(len(section.to_fill_in)):
            sheet.write_blank(number, len(row) + index, None, styles["to_fill_in"])
    if len(section.columns) > 2:
        sheet.autofilter(_HEADER_ROW, 0, number, len(section.columns) + len(section.to_fill_in) - 1)


def _one_row_per_line(section: WorkpaperSection) -> Iterator[Sequence[Cell]]:
    for name, sql in section.rows():
        for index, line in enumerate([*str(sql).splitlines(), ""]):
            yield None if index else name, line


def _with_long_cells_split(section: WorkpaperSection) -> Iterator[Sequence[Cell]]:
    """Text that is too long for a cell continues in the row below."""
    for row in section.rows():
        while any(row):
            yield [cell[:_CELL_CHARACTERS] if isinstance(cell, str) else cell for cell in row]
            row = [
                cell[_CELL_CHARACTERS:] or None if isinstance(cell, str) else None for cell in row
            ]
