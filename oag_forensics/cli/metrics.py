"""`metrics` and `dashboard`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import oag_forensics as oag
from oag_forensics.cli.common import (
    AsJson,
    Since,
    Until,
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

Tenants = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A tenant. Repeatable.")]
Models = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Runs that used this model. Repeatable.")
]
Prices = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own price table.")]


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
        typer.Option(help="Show over time."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Cost per accepted outcome, failures, waits and the other tables."""
    from oag_forensics.metrics.display import metrics_data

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
            show_json(metrics_data(result._measures, case.integrity, case._ledger.tables.mask, by))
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
) -> None:
    """Write the manager's page: one HTML file that works offline."""
    from oag_forensics.rendering.output import checked_output

    # Altair imports jsonschema, which would spend half a second on this optional IRI grammar.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    checked_output(inputs, output, ".html")
    with oag.Case(inputs, oag.VerifyOptions(reuse=True, cluster=cluster)) as case:
        case.metrics(
            since=since, until=until, workflow=workflow, tenant=tenant, model=model, prices=prices
        ).export(output)
    tell(f"Wrote {output}, from a ledger that is {case.verdict}.")
    raise exit_for(case.verdict)
