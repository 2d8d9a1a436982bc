"""Results for a terminal. Control characters are escaped, because results quote the ledger."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from oag_forensics._util.text import printable, shortened
from oag_forensics.rendering.formatting import table_cells


def as_text(lines: Iterable[str]) -> str:
    return "\n".join(printable(shortened(line, 600)) for line in lines)


def aligned(rows: Sequence[Sequence[str]], to_the_right: Container[int] = ()) -> Iterator[str]:
    """Pad cells into columns. The columns whose indexes are in `to_the_right` align right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            (cell.rjust if index in to_the_right else cell.ljust)(widths[index])
            for index, cell in enumerate(row)
        )
        yield "  ".join(cells).rstrip()


def section(title: str, lines: Iterable[str]) -> list[str]:
    """A blank line, the title and the lines, or nothing if there are no lines."""
    body = list(lines)
    return ["", title, *body] if body else []


def table_section(title: str, rows: Sequence[Mapping[str, object]], total: int = 0) -> list[str]:
    """A section with the first rows in columns. Give `total` if `rows` is part of a longer list."""
    cells = [[shortened(cell, 160) for cell in row] for row in table_cells(rows)]
    lines = section(title, (f"  {line}" for line in aligned(cells)))
    left_out = max(total, len(rows)) - len(cells[1:])
    return [*lines, f"  … and {left_out:,} more"] if left_out else lines
