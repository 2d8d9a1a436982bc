"""The argument and the options with which every command names its evidence."""

from typing import Annotated

import typer

Source = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE", help="A case file (.toml), or a ledger: file, folder or glob."
    ),
]
Keys = Annotated[
    str | None,
    typer.Option("--keys", metavar="FILE", help="The keyring that you trust, or a PEM public key."),
]
Seals = Annotated[
    list[str] | None, typer.Option("--seal", metavar="FILE", help="A seal. Repeatable.")
]
Policies = Annotated[
    list[str] | None, typer.Option("--policy", metavar="FILE", help="A policy. Repeatable.")
]
Payloads = Annotated[
    str | None, typer.Option("--payloads", metavar="FOLDER", help="The payload folder.")
]
ProfileFile = Annotated[
    str | None,
    typer.Option("--profile", metavar="FILE", help="Describes another runtime's ledger format."),
]
Extract = Annotated[
    bool, typer.Option("--extract", help="The ledger is an extract: runs were left out on purpose.")
]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="Verify on this Dask cluster.")
]
