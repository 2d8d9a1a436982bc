"""The options, output and exit statuses that commands share."""

import logging
import sys
from collections.abc import Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated

import typer

from oag_forensics._util.text import printable
from oag_forensics.rendering.json_output import json_pieces

if TYPE_CHECKING:
    from oag_forensics import Verdict

Since = Annotated[
    str | None, typer.Option(metavar="DATE", help="The period's first day (UTC) or start time.")
]
Until = Annotated[
    str | None, typer.Option(metavar="DATE", help="The period's last day (UTC) or end time.")
]
Workflows = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A workflow. Repeatable.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


class _LogLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(f"{record.relativeCreated / 1000:7.2f} s  {record.getMessage()}")


def _log_steps(is_asked: bool) -> None:
    logger = logging.getLogger("oag_forensics")
    if is_asked and not logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_LogLine())
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)


Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", callback=_log_steps, help="Log each step on standard error."),
]

_COLOURS = {
    "INTACT": "green",
    "UNPROVEN": "yellow",
    "BROKEN": "red",
    "EXCEPTIONS": "red",
    "DIVERGED": "red",
    "INCOMPLETE": "yellow",
}


class Exit(IntEnum):
    OK = 0
    BROKEN = 1
    BAD_INPUT = 2
    UNPROVEN = 3


def exit_for(verdict: "Verdict") -> typer.Exit:
    status_of = {"intact": Exit.OK, "broken": Exit.BROKEN, "unproven": Exit.UNPROVEN}
    return typer.Exit(status_of[verdict])


def show(report: str) -> None:
    """Print a report whose first word is its verdict."""
    word, space, rest = report.partition("  ")
    typer.echo(typer.style(word, fg=_COLOURS.get(word), bold=True) + space + rest)


def show_json(data: Mapping[str, object]) -> None:
    sys.stdout.writelines(json_pieces(data))


def show_either(as_json: bool, data: Mapping[str, object], report: str) -> None:
    if as_json:
        show_json(data)
    else:
        show(report)


def tell(line: str) -> None:
    """Print a line that is not part of the result, on standard error."""
    typer.echo(printable(line), err=True)
