"""`metrics` and `dashboard`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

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
from oag_forensics.cli.source import Source, takes_source

Tenants = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A tenant. Repeatable.")]
Models = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Runs that used this model. Repeatable.")
]
Prices = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own price table.")]


@takes_source
def metrics(
    source: Source,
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
    from oag_forensics.views.measures import metrics_data

    with source.open(reuse=True) as case:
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
            show_json(metrics_data(result._measures, case.integrity, case._tables.mask, by))
        else:
            show(repr(result))
    raise exit_for(case.verdict)


@takes_source
def dashboard(
    source: Source,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    since: Since = None,
    until: Until = None,
    workflow: Workflows = None,
    tenant: Tenants = None,
    model: Models = None,
    prices: Prices = None,
) -> None:
    """Write the manager's page: one HTML file that works offline."""
    from oag_forensics.reports.output import checked_output

    # Altair imports jsonschema, which would spend half a second on this optional IRI grammar.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    checked_output(source.inputs, output, ".html")
    with source.open(reuse=True) as case:
        case.metrics(
            since=since, until=until, workflow=workflow, tenant=tenant, model=model, prices=prices
        ).export(output)
    tell(f"Wrote {output}, from a ledger that is {case.verdict}.")
    raise exit_for(case.verdict)
