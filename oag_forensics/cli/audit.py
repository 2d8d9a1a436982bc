"""`audit` and `bundle`."""

from pathlib import Path
from typing import Annotated

import typer

import oag_forensics as oag
from oag_forensics.cli.common import AsJson, Exit, Since, Until, Workflows, show_either, tell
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

Runs = Annotated[list[str] | None, typer.Option("--run", metavar="ID", help="A run. Repeatable.")]


def audit(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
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
    from oag_forensics.audit.display import audit_data
    from oag_forensics.audit.plan import AuditPlan
    from oag_forensics.audit.waivers import parse_waivers
    from oag_forensics.rendering.output import checked_output
    from oag_forensics.store.filters import Period

    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    # Mistakes should show before the long wait.
    waivers = inputs.waive | parse_waivers(waive or ())
    AuditPlan(Period.of(since, until), controls=control or (), waivers=waivers).read_controls()
    if output:
        checked_output(inputs, output, ".xlsx", ".html")
    with oag.Case(inputs, oag.VerifyOptions(keeps="bodies", cluster=cluster)) as case:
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


def bundle(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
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
    from oag_forensics.rendering.output import checked_output

    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    checked_output(inputs, output, ".zip")
    with oag.Case(inputs, oag.VerifyOptions(cluster=cluster)) as case:
        case.bundle(run, output, include_payloads=include_payloads, include_secrets=include_secrets)
    tell(f"Wrote {output}, from a ledger that is {case.verdict}.")
