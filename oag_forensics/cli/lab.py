"""`lab`: the notebooks in JupyterLab."""

from pathlib import Path
from typing import Annotated

import typer

import oag_forensics as oag
from oag_forensics.cli.common import Verbose, tell
from oag_forensics.cli.source import Extract, Keys, Payloads, Policies, ProfileFile, Seals
from oag_forensics.errors import InputError

_FOLDER = Path("oag-workbench")


def lab(
    source: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]", help="A case file or a ledger. Default: the samples."),
    ] = None,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    folder: Annotated[Path, typer.Option(help="The folder for your notebooks.")] = _FOLDER,
    port: Annotated[int, typer.Option(help="The port. If it is in use, the next free one.")] = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    verbose: Verbose = False,
) -> None:
    """Open the notebooks in JupyterLab."""
    # These import pydantic, which `--help` should not wait for.
    from oag_forensics.lab.launch import Launch, serve  # noqa: PLC0415
    from oag_forensics.lab.workspace import refresh_workspace  # noqa: PLC0415

    inputs = None
    if source:
        inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
        inputs = inputs.resolved_from(Path.cwd())
        inputs.check_paths()
        inputs.output_path(folder)
    elif keys or seals or policy or payloads or profile or extract:
        raise InputError("name the ledger that these options belong to")
    for kept in refresh_workspace(folder):
        tell(f"Kept your changes to {kept}.")
    serve(folder, Launch(started_in=Path.cwd(), inputs=inputs), port, browser)
