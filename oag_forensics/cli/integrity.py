"""The commands `verify`, `keygen`, `seal` and `clear-cache`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import oag_forensics as oag
from oag_forensics._util.text import counted, printable
from oag_forensics.cli.common import AsJson, Verbose, exit_for, show, show_json, tell
from oag_forensics.cli.source import (
    Cluster,
    Extract,
    Keys,
    Payloads,
    Policies,
    ProfileFile,
    Seals,
    Source,
)
from oag_forensics.errors import InputError


def verify(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Check every signature, link, run number and seal."""
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    with oag.Case(inputs, oag.VerifyOptions(keeps="verdict", cluster=cluster)) as case:
        if as_json:
            show_json(case.as_data())
        else:
            show(repr(case))
    raise exit_for(case.verdict)


def keygen(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The private key file to create.")],
    key_id: Annotated[
        str | None, typer.Option("--id", help="The key's id. Default: the file's name.")
    ] = None,
    role: Annotated[
        Literal["runtime", "approver", "sealer"], typer.Option(help="What the key may sign.")
    ] = "runtime",
    actor: Annotated[str | None, typer.Option(help="The person who holds an approver key.")] = None,
    algorithm: Literal["ed25519", "p256"] = "ed25519",
    verbose: Verbose = False,
) -> None:
    """Make a private key, and print its keyring entry."""
    if (role == "approver") != bool(actor):
        raise InputError("--role approver needs --actor, and no other role takes --actor")
    key = oag.SigningKey.generate(algorithm)
    entry = oag.TrustedKey(id=key_id or path.stem, public_key=key.public, role=role, actor=actor)
    key.save(path)
    typer.echo(f"\n{entry.to_toml()}", nl=False)
    tell(f"Wrote the private key {path}, fingerprint {key.public.fingerprint}.")


def seal(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
    key: Annotated[Path, typer.Option(metavar="FILE", help="The sealer's private key.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .seal file to create.")],
    verbose: Verbose = False,
) -> None:
    """Verify a ledger and, unless it is broken, sign a list of each run's last event."""
    signing_key = oag.SigningKey.load(key)
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    with oag.Case(inputs, oag.VerifyOptions(keeps="verdict", cluster=cluster)) as case:
        if case.verdict == "broken":
            show(repr(case))
            tell("No seal was written, because the ledger is broken.")
            raise exit_for(case.verdict)
        case.seal(signing_key, output)
        show(repr(case))
    runs = counted(case.integrity.run_count, "run")
    typer.echo(printable(f"Sealed {runs} in {output}. Store the seal apart from the ledger."))
    if case.integrity.verified_events < case.integrity.lines.loaded:
        tell("The seal also covers events whose signatures could not be checked.")
    if signing_key.public.fingerprint not in {each.fingerprint for each in case.integrity.keys}:
        tell('To verify this seal, add its key to your keyring with role = "sealer".')


def clear_cache(verbose: Verbose = False) -> None:
    """Empty the cache that lets an unchanged ledger open again quickly."""
    tell(f"Cleared {oag.clear_cache()}.")
