"""`audit` and `bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from oag_forensics.cli.common import AsJson, Exit, Since, Until, Workflows, show_either, tell
from oag_forensics.cli.source import Source, takes_source

Runs = Annotated[list[str] | None, typer.Option("--run", metavar="ID", help="A run. Repeatable.")]


@takes_source
def audit(
    source: Source,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The workpaper: .xlsx or .html.")
    ] = None,
    since: Since = None,
    until: Until = None,
    workflow: Workflows = None,
    run: Runs = None,
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.sql", help="A control of your own. Repeatable."),
    ] = None,
    reconcile: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.csv", help="An export of the outside system. Repeatable."),
    ] = None,
    column: Annotated[
        str, typer.Option(help="The export's column of operation ids.")
    ] = "operation_id",
    tool: Annotated[
        list[str] | None, typer.Option(help="A tool that the export covers. Repeatable.")
    ] = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE=REASON", help="Accept a control's lack of evidence. Repeatable."
        ),
    ] = None,
    confidence: Annotated[float, typer.Option(help="For the sample's size.")] = 0.95,
    tolerable_rate: Annotated[float, typer.Option(help="For the sample's size.")] = 0.05,
    seed: Annotated[str, typer.Option(help="For drawing the sample.")] = "1",
    as_json: AsJson = False,
) -> None:
    """Test the controls, and write the workpaper."""
    from oag_forensics.controls.plan import AuditPlan
    from oag_forensics.controls.waivers import parse_waivers
    from oag_forensics.reports.output import checked_output
    from oag_forensics.tables.scope import Period
    from oag_forensics.views.audit import audit_data

    # Mistakes should show before the long wait.
    waivers = source.inputs.waive | parse_waivers(waive or ())
    AuditPlan(Period.of(since, until), controls=control or (), waivers=waivers).read_controls()
    if output:
        checked_output(source.inputs, output, ".xlsx", ".html")
    with source.open(keeps="bodies") as case:
        result = case.audit(
            since=since,
            until=until,
            workflow=workflow,
            runs=run,
            controls=control,
            reconcile=reconcile,
            column=column,
            tools=tool,
            waive=waivers,
            confidence=confidence,
            tolerable_rate=tolerable_rate,
            seed=seed,
        )
        if output:
            result.export(output)
        show_either(as_json, audit_data(result._results), repr(result))
    if output:
        tell(f"Wrote {output}.")
    if result._results.exceptions or result._results.verdict_in_scope == "broken":
        raise typer.Exit(Exit.BROKEN)
    raise typer.Exit(Exit.UNPROVEN if result.conclusion == "incomplete" else Exit.OK)


@takes_source
def bundle(
    source: Source,
    run: Annotated[list[str], typer.Option(metavar="ID", help="A run to include. Repeatable.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .zip file to create.")],
    include_payloads: Annotated[
        bool, typer.Option("--include-payloads", help="Add the runs' payloads.")
    ] = False,
    include_secrets: Annotated[
        bool, typer.Option("--include-secrets", help="Send runs that hold a credential too.")
    ] = False,
) -> None:
    """Zip the chosen runs' original lines with their workpaper, for `verify` elsewhere."""
    from oag_forensics.reports.output import checked_output

    checked_output(source.inputs, output, ".zip")
    with source.open() as case:
        case.bundle(run, output, include_payloads=include_payloads, include_secrets=include_secrets)
    tell(f"Wrote {output}, from a ledger that is {case.verdict}.")
