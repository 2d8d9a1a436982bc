"""The `metrics` and `dashboard` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import oag_forensics as oag
from oag_forensics.cli.common import (
    AsJson,
    Since,
    Until,
    Verbose,
    Workflows,
    exit_for,
    show,
    show_json,
    tell,
)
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
from oag_forensics.rendering.output import checked_output

Tenants = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this tenant's runs. Repeatable.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Only runs that used this model. Repeatable."),
]
Prices = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Prices for calls that recorded no cost.")
]


def metrics(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
    since: Since = None,
    until: Until = None,
    workflow: Workflows = None,
    tenant: Tenants = None,
    model: Models = None,
    prices: Prices = None,
    by: Annotated[
        Literal["day", "week", "month", "quarter", "year"] | None,
        typer.Option(help="Split each table by this period."),
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Print tables of cost, failures and waiting times."""
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    with oag.Case(inputs, oag.VerifyOptions(reuse=True, cluster=cluster)) as case:
        result = case.metrics(
            since=since,
            until=until,
            workflow=workflow,
            tenant=tenant,
            model=model,
            prices=prices,
            by=by,
        )
        if as_json:
            show_json(result.as_data())
        else:
            show(repr(result))
    raise exit_for(case.verdict)


def dashboard(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    since: Since = None,
    until: Until = None,
    workflow: Workflows = None,
    tenant: Tenants = None,
    model: Models = None,
    prices: Prices = None,
    verbose: Verbose = False,
) -> None:
    """Write the manager's page: one HTML file that works offline."""
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    checked_output(inputs, output, ".html")  # refuse a wrong name before the slow work
    with oag.Case(inputs, oag.VerifyOptions(reuse=True, cluster=cluster)) as case:
        case.metrics(
            since=since, until=until, workflow=workflow, tenant=tenant, model=model, prices=prices
        ).export(output)
    tell(f"Wrote {output}. The ledger is {case.verdict}.")
    raise exit_for(case.verdict)
