"""The `import` commands, which turn other tools' records into a signed ledger."""

from pathlib import Path
from typing import Annotated

import typer

import oag_forensics as oag
from oag_forensics.cli.common import AsJson, Verbose, show_json

app = typer.Typer(no_args_is_help=True, help="Turn other tools' records into a signed ledger.")


@app.command()
def otel(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="OTLP JSON, Jaeger JSON or span dumps.")
    ],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The private key that signs.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The ledger's folder.")
    ],
    keys: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A keyring that lists the signing key.")
    ] = None,
    outcomes: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="A file with the columns `trace id` and `accepted`."),
    ] = None,
    payloads: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Store prompts and tool data here, redacted."),
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Import OpenTelemetry traces. Each trace becomes one signed run."""
    report = oag.import_otel(
        files, output, key=key, keys=keys, outcomes=outcomes, payloads=payloads
    )
    if as_json:
        show_json(report.as_data())
    else:
        typer.echo(report)
