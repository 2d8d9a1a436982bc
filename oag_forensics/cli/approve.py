"""`approve`: lists the actions that wait for approval, and signs a person's decision."""

from pathlib import Path
from typing import Annotated

import typer

import oag_forensics as oag
from oag_forensics._util.text import printable, utc
from oag_forensics.cli.common import Exit, Verbose, tell
from oag_forensics.cli.source import Keys, Payloads, Seals, Source
from oag_forensics.errors import InputError
from oag_forensics.rendering.terminal import as_text


def approve(
    source: Source,
    key: Annotated[Path, typer.Option(metavar="FILE", help="Your own private key.")],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="The run. Omit it to list waiting actions.")
    ] = None,
    action: Annotated[
        str | None, typer.Option(metavar="ID", help="The action, if the run has several.")
    ] = None,
    reject: Annotated[str | None, typer.Option(metavar="REASON", help="Reject the action.")] = None,
    digest: Annotated[
        str | None, typer.Option(help="Sign without asking, if the input has this digest.")
    ] = None,
    keys: Keys = None,
    seal: Seals = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="The policy that is in force now.")
    ] = None,
    payloads: Payloads = None,
    verbose: Verbose = False,
) -> None:
    """Show an action that waits for approval, and approve or reject it."""
    from oag_forensics.runtime import Approver  # noqa: PLC0415 (slow to import)

    inputs = oag.Inputs.gather(source, keys, seal, policy, payloads)
    if len(inputs.ledger) > 1 or inputs.keys is None or inputs.payloads is None:
        raise InputError("approve needs one ledger, its --keys and its --payloads")
    in_force = inputs.policy[-1] if inputs.policy else None
    with Approver(
        inputs.ledger[0],
        key,
        keys=inputs.keys,
        payloads=inputs.payloads,
        policy=in_force,
        seals=inputs.seals,
    ) as approver:
        requests = [each for each in approver.pending(run) if action in (None, each.action_id)]
        if run is None:
            lines = [
                f"--run {each.run_id} --action {each.action_id}  {each.tool}"
                f"  until {utc(each.expires_at)}  ({each.problem or each.status})"
                for each in requests
            ] or ["Nothing waits for approval."]
            lines += (f"{name} cannot be shown: {why}" for name, why in approver.unreadable.items())
            typer.echo(as_text(lines))
            if reject is not None or digest is not None:
                raise InputError("nothing was signed: name the run with --run")
            return
        if not requests:
            raise InputError(f"no such action waits in run {run}; omit --run to list those that do")
        if len(requests) > 1:
            choices = ", ".join(each.action_id for each in requests)
            raise InputError(f"several actions wait; choose one with --action: {choices}")
        [request] = requests
        typer.echo(request.as_text())
        if request.problem:
            raise InputError(request.problem)
        if digest not in (None, request.input_digest):
            raise InputError(f"nothing was signed: the input's digest is {request.input_digest}")
        verb = "Approve" if reject is None else "Reject"
        if digest is None and not _is_confirmed(f"{verb} as {printable(approver.actor)}?"):
            tell("Nothing was signed.")
            raise typer.Exit(Exit.BAD_INPUT)
        if reject is None:
            approver.approve(request)
        else:
            approver.reject(request, reject)
        waiting = [each for each in approver.pending(run) if each.action_id == request.action_id]
    needs_more = waiting and waiting[0].approvals_lacking
    next_step = "It needs another approver too." if needs_more else "The run can now be resumed."
    typer.echo(f"{'Approved' if reject is None else 'Rejected'}. {next_step}")


def _is_confirmed(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:
        return False
