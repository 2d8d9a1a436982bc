"""`show` and `replay`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import oag_forensics as oag
from oag_forensics._util.text import counted, did_you_mean
from oag_forensics.cli.common import AsJson, Exit, exit_for, show_either, tell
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

if TYPE_CHECKING:
    from oag_forensics.case import Case
    from oag_forensics.investigate.run import RecordedRun

_EXIT = {"same": Exit.OK, "diverged": Exit.BROKEN, "unproven": Exit.UNPROVEN}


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
    at: Annotated[int | None, typer.Option(metavar="N", help="Its context at this event.")] = None,
    diff: Annotated[
        str | None, typer.Option(metavar="ID", help="Compare it with this run.")
    ] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Find runs instead.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write its incident report.")
    ] = None,
    include_payloads: Annotated[
        bool, typer.Option("--include-payloads", help="In that report.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """A run's timeline, its context at one event, or the runs that hold some text."""
    if (run is None) == (search is None):
        raise InputError("give either --run or --search")
    if search is not None and (at is not None or diff is not None or output):
        raise InputError("--at, --diff and --output are about one run, so they need --run")
    if at is not None and diff is not None and not output:  # a report shows the comparison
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
        _show_run(case, recorded, at, diff, as_json)
        if output:
            recorded.report(output, include_payloads=include_payloads, compared_with=diff)
            tell(f"Wrote {output}.")
    raise exit_for(recorded.verdict)


def _show_matches(case: "Case", text: str, as_json: bool) -> None:
    from oag_forensics.investigate.comparisons import Sheet
    from oag_forensics.investigate.search import matches

    rows = case._ledger.tables.events.rows(*matches(case._ledger.tables, case.payloads, text))
    runs = counted(len({row["run_id"] for row in rows}), "run")
    searched = "" if case.payloads else " No payload folder was given, so none was searched."
    sheet = Sheet(
        case.verdict, f"{counted(len(rows), 'event')} in {runs} match.{searched}", {"Matches": rows}
    )
    show_either(as_json, {"verdict": case.verdict, "matches": rows}, sheet.text())


def _show_run(
    case: "Case", recorded: "RecordedRun", at: int | None, other: str | None, as_json: bool
) -> None:
    from oag_forensics.investigate.comparisons import diff_sheet, related_rows, relations_text
    from oag_forensics.investigate.differences import diff_runs
    from oag_forensics.investigate.timeline import context_data, timeline_rows

    run = recorded._run
    if at is not None:
        context = recorded.context(at)
        data, text = context_data(context), repr(context)
    elif other is not None:
        diff = diff_runs(run, case.run(other)._run)
        data, text = vars(diff), diff_sheet(diff).text()
    else:
        events = timeline_rows(run, recorded._findings, range(len(run.entries)))
        related, good = recorded._related(), recorded._good_run
        data = run.summary | {"findings": recorded._findings, "timeline": events}
        data |= {"related": related_rows(related), "good_run": good}
        text = "" if as_json else f"{recorded!r}\n{relations_text(related, good)}"
    show_either(as_json, {"verdict": recorded.verdict} | data, text)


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
        list[Path], typer.Option(metavar="FILE.py", help="Your gates and tools. Repeatable.")
    ],
    workflow: Annotated[
        str | None,
        typer.Option(metavar="FUNCTION", help="Replay this workflow of the stages file."),
    ] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="LEDGER", help="Record the replay there.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The private key for --record.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a run's gates and safe tools again, on its recorded payloads."""
    from oag_forensics.investigate.record import BrokenRunError

    if (record is None) != (key is None) or (record and workflow):
        raise InputError("--record and --key go together, and not with --workflow")
    # What the user's stages print must not get into the result.
    inputs = oag.Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    with (
        oag.Case(inputs, oag.VerifyOptions(reuse=True, cluster=cluster)) as case,
        redirect_stdout(sys.stderr),
    ):
        recorded = case.run(run)
        for caveat in case.integrity.caveats:
            tell(caveat)
        try:
            if workflow:
                conclusion, data, text = _replay_workflow(recorded, stages, workflow)
            else:
                conclusion, data, text = _replay_stages(recorded, stages, record, key)
        except BrokenRunError as error:
            tell(str(error))
            raise typer.Exit(Exit.BROKEN) from None
    show_either(as_json, {"verdict": recorded.verdict, "conclusion": conclusion} | data, text)
    raise typer.Exit(_EXIT[conclusion])


_Answer = tuple[str, dict[str, object], str]


def _replay_stages(
    run: "RecordedRun", stages: list[Path], record: Path | None, key: Path | None
) -> _Answer:
    from oag_forensics.investigate.comparisons import stage_rows

    result = run.replay(stages)
    if record and key:
        tell(f"Recorded as {result.record(record, key)} in {record}.")
    return result.conclusion, {"stages": stage_rows(result._results)}, repr(result)


def _replay_workflow(run: "RecordedRun", files: list[Path], name: str) -> _Answer:
    from oag_forensics.investigate.stages import Stages

    stages = Stages.load(files)
    if not callable(workflow := stages.names.get(name)):
        raise InputError(
            f"the stages file has no function {name!r}{did_you_mean(name, stages.names)}"
        )
    result = run.replay_workflow(workflow, [*stages.gates.values(), *stages.tools.values()])
    differences = [each._asdict() for each in result.differences]
    data: dict[str, object] = {
        "detail": result.detail,
        "sequence": result.sequence,
        "differences": differences,
    }
    return result.conclusion, data, repr(result)
