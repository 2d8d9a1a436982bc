"""The `show` and `replay` commands."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import oag_forensics as oag
from oag_forensics._util.text import counted, printable
from oag_forensics.cli import common
from oag_forensics.cli.common import AsJson, Exit, Verbose, exit_for, show_either, show_json, tell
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
from oag_forensics.errors import ForensicsError, InputError
from oag_forensics.rendering.terminal import as_text, table_section

if TYPE_CHECKING:
    from oag_forensics.investigate import RecordedRun

_EXIT_FOR_CONCLUSION = {"same": Exit.OK, "diverged": Exit.BROKEN, "unproven": Exit.UNPROVEN}


def show(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="The run to show.")] = None,
    at: Annotated[
        int | None, typer.Option(metavar="N", help="Show what the run knew at this event.")
    ] = None,
    diff: Annotated[
        str | None, typer.Option(metavar="ID", help="Compare the run with this other run.")
    ] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="List the events that contain this text.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the run's incident report.")
    ] = None,
    include_payloads: Annotated[
        bool, typer.Option("--include-payloads", help="Put the payloads in the report.")
    ] = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Show a run's timeline or its context at one event, or search the ledger."""
    if (run is None) == (search is None):
        raise InputError("give either --run or --search")
    if search is not None and (at is not None or diff is not None or output):
        raise InputError("--at, --diff and --output are about one run, so they need --run")
    if at is not None and diff is not None and not output:  # with both, --diff is for the report
        raise InputError("give either --at or --diff")
    if include_payloads and not output:
        raise InputError("--include-payloads is for the report, so it needs --output")
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    with oag.Case(inputs, oag.VerifyOptions(reuse=True, cluster=cluster)) as case:
        for caveat in case.integrity.caveats:
            tell(caveat)
        if search is not None:
            _show_matches(case, search, as_json)
            raise exit_for(case.verdict)
        recorded = case.run(str(run))
        _show_run(recorded, at, diff, as_json)
        if output:
            recorded.report(output, include_payloads=include_payloads, compared_with=diff)
            tell(f"Wrote {output}.")
    raise exit_for(recorded.verdict)


def _show_run(run: "RecordedRun", at: int | None, other: str | None, as_json: bool) -> None:
    if at is not None or other is not None:
        result = run.diff(other) if at is None else run.context(at)
        show_either(as_json, {"verdict": run.verdict} | result.as_data(), repr(result))
    elif as_json:
        show_json({"verdict": run.verdict} | run.as_data())
    else:
        common.show(run.as_text())
        if good := run.last_good_run:
            typer.echo(f"\nTo compare this run with a good one, add --diff {printable(good)}")


def _show_matches(case: "oag.Case", search: str, as_json: bool) -> None:
    rows = [vars(match) for match in case.list_matches(search, limit=None)]
    runs = counted(len({row["run_id"] for row in rows}), "run")
    headline = f"{case.verdict.upper()}  The text is in {counted(len(rows), 'event')} of {runs}."
    if not case.payloads:
        headline += " No payload folder was given, so no payload was searched."
    text = as_text([headline, *table_section("Matches", rows)])
    show_either(as_json, {"verdict": case.verdict, "matches": rows}, text)


def replay(
    source: Source,
    *,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Cluster = None,
    run: Annotated[str, typer.Option(metavar="ID", help="The run to replay.")],
    stages: Annotated[
        list[Path],
        typer.Option(metavar="FILE.py", help="A file of your gates and tools. Repeatable."),
    ],
    workflow: Annotated[
        str | None,
        typer.Option(metavar="FUNCTION", help="Replay this workflow from the stages file."),
    ] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="LEDGER", help="Write the replay to this other ledger.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The private key for --record.")
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Replay a run's gates and safe tools on its recorded payloads."""
    if (record is None) != (key is None) or (record and workflow):
        raise InputError("give --record and --key together, and do not use them with --workflow")
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    with (
        oag.Case(inputs, oag.VerifyOptions(reuse=True, cluster=cluster)) as case,
        redirect_stdout(sys.stderr),  # what the user's stages print must stay out of the result
    ):
        recorded = case.run(run)
        for caveat in case.integrity.caveats:
            tell(caveat)
        try:
            replayed = None if workflow else recorded.replay(stages)
            result = replayed or recorded.replay_workflow(str(workflow), stages)
        except ForensicsError as error:
            if recorded.verdict != "broken":
                raise
            tell(str(error))  # a broken run is a verdict on the ledger, and not a usage error
            raise exit_for(recorded.verdict) from None
        if replayed and record and key:
            tell(f"Recorded as {replayed.record(record, key)} in {record}.")
    show_either(as_json, {"verdict": recorded.verdict} | result.as_data(), repr(result))
    raise typer.Exit(_EXIT_FOR_CONCLUSION[result.conclusion])
