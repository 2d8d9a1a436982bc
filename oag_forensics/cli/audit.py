"""The commands `audit` and `bundle`."""

from pathlib import Path
from typing import Annotated

import typer

import oag_forensics as oag
from oag_forensics.cli.common import (
    AsJson,
    Exit,
    Since,
    Until,
    Verbose,
    Workflows,
    show_either,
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
        Path | None,
        typer.Option("--output", "-o", help="Write the workpaper to this .xlsx or .html file."),
    ] = None,
    since: Since = None,
    until: Until = None,
    workflow: Workflows = None,
    run: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Audit only this run. Repeatable.")
    ] = None,
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.sql", help="A control of your own. Repeatable."),
    ] = None,
    reconcile: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.csv", help="An outside system's export, such as a bank's. Repeatable."
        ),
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
    confidence: Annotated[
        float, typer.Option(help="The confidence that the sample should give.")
    ] = 0.95,
    tolerable_rate: Annotated[
        float, typer.Option(help="The deviation rate that the sample should rule out.")
    ] = 0.05,
    seed: Annotated[str, typer.Option(help="The same seed draws the same sample.")] = "1",
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Test what the agents did against the policy, and write a workpaper."""
    from oag_forensics import audit as auditing  # noqa: PLC0415 (slow to import)

    # The plan and the output path are checked first, so that mistakes show before the long wait.
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    plan = auditing.AuditPlan.of(
        inputs,
        since=since,
        until=until,
        workflow=workflow,
        runs=run,
        controls=control,
        reconcile=reconcile,
        column=column,
        tools=tool,
        waive=auditing.parse_waivers(waive or ()),
        confidence=confidence,
        tolerable_rate=tolerable_rate,
        seed=seed,
    )
    if output:
        checked_output(inputs, output, *auditing.WORKPAPER_SUFFIXES)
    with oag.Case(inputs, oag.VerifyOptions(keeps="bodies", cluster=cluster)) as case:
        result = case.perform_audit(plan)
        if output:
            result.export(output)
        show_either(as_json, result.as_data(), repr(result))
    if output:
        tell(f"Wrote {output}.")
    if result.conclusion == "exceptions" or result.verdict_in_scope == "broken":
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
        bool,
        typer.Option("--include-secrets", help="Allow runs and payloads that hold a credential."),
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Zip the chosen runs with their workpaper, for someone else to verify."""
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    checked_output(inputs, output, ".zip")
    with oag.Case(inputs, oag.VerifyOptions(cluster=cluster)) as case:
        case.bundle(run, output, include_payloads=include_payloads, include_secrets=include_secrets)
    tell(f"Wrote {output}, from a ledger that is {case.verdict}.")
