"""Results for a terminal. Control characters are escaped, because lines quote ledger text."""

from collections.abc import Container, Iterable, Iterator, Sequence

from oag_forensics._util.text import printable, shortened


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
