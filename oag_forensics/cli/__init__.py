"""The `oag-forensics` command.

Commands reach the package through `oag.NAME`, which imports on first use, so `--help` is quick.
"""

import signal
import sys
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from oag_forensics.cli import approve, audit, importing, integrity, investigate, lab, metrics
from oag_forensics.cli.common import Exit, Verbose, tell
from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.version import __version__


class _NoRepeatsGroup(TyperGroup):
    """Refuses a single-value option that is given twice. Typer would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(self, ctx, args)
        return super().parse_args(ctx, args)


def _refuse_repeats(command: Any, context: Any, arguments: list[str]) -> None:
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        is_single = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
        if is_single and times > 1:
            names = " / ".join(option.opts)
            raise InputError(f"{names} takes one value, but was given {times} times; give it once")
    if rest and isinstance(command, TyperGroup) and (inner := command.commands.get(rest[0])):
        inner_context = inner.context_class(inner, context, rest[0], **inner.context_settings)
        _refuse_repeats(inner, inner_context, rest[1:])


app = typer.Typer(
    cls=_NoRepeatsGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="Exit status: 0 all is well; 1 the ledger is broken, a control found an exception, or a"
    " replay diverged; 2 wrong usage or unreadable input; 3 evidence is lacking.",
)
for command in (
    lab.lab,
    integrity.verify,
    integrity.keygen,
    integrity.seal,
    audit.audit,
    audit.bundle,
    metrics.metrics,
    metrics.dashboard,
    investigate.show,
    investigate.replay,
    approve.approve,
    integrity.clear_cache,
):
    app.command()(command)
app.add_typer(importing.app, name="import")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Audit and investigate AI agents from their signed ledgers."""


def main() -> None:
    # Exit normally on SIGTERM, so that workers stop and temporary files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (ForensicsError, OSError) as error:
        tell(f"error: {error}")
        for note in getattr(error, "__notes__", ()):
            for line in ("", *note.splitlines()):
                tell(line)
        sys.exit(Exit.BAD_INPUT)
    except Exception:
        # Python's own status for a crash is 1, which would accuse the ledger.
        sys.excepthook(*sys.exc_info())
        sys.exit(Exit.BAD_INPUT)
