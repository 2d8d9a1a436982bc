"""Results for a terminal. Every line is made printable, since ledger text reaches many."""

from collections.abc import Container, Iterable, Iterator, Sequence

from oag_forensics._util.text import printable, shortened


def as_text(lines: Iterable[str]) -> str:
    return "\n".join(printable(shortened(line, 600)) for line in lines)


def aligned(rows: Sequence[Sequence[str]], to_the_right: Container[int] = ()) -> Iterator[str]:
    """Cells padded into columns. `to_the_right` holds the places of those with numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            (cell.rjust if place in to_the_right else cell.ljust)(widths[place])
            for place, cell in enumerate(row)
        )
        yield "  ".join(cells).rstrip()


def section(title: str, lines: Iterable[str]) -> list[str]:
    body = list(lines)
    return ["", title, *body] if body else []
