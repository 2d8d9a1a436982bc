"""The `oag-forensics` command.

Commands reach the package through `oag.NAME`, which imports on first use, so `--help` is quick.
"""

import signal
import sys
from typing import Annotated

import typer

from oag_forensics.cli import approve, audit, importing, integrity, investigate, lab, metrics
from oag_forensics.cli.common import Exit, Verbose, tell
from oag_forensics.cli.repeats import NoRepeatsGroup
from oag_forensics.errors import ForensicsError
from oag_forensics.version import __version__

app = typer.Typer(
    cls=NoRepeatsGroup,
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
