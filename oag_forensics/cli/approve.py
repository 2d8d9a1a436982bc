"""`approve`: a person decides on an action that waits."""

from pathlib import Path
from typing import Annotated

import typer

from oag_forensics._util.text import printable
from oag_forensics.cli.common import Exit, tell
from oag_forensics.cli.source import Keys, Payloads, Seals, Source
from oag_forensics.errors import InputError


def approve(
    source: Source,
    key: Annotated[Path, typer.Option(metavar="FILE", help="Your own private key.")],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Without it, list what waits.")
    ] = None,
    action: Annotated[str | None, typer.Option(metavar="ID", help="If several wait.")] = None,
    reject: Annotated[str | None, typer.Option(metavar="REASON", help="Reject it.")] = None,
    digest: Annotated[
        str | None, typer.Option(help="Do not ask; sign only if the input has this digest.")
    ] = None,
    keys: Keys = None,
    seal: Seals = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="The policy that is in force now.")
    ] = None,
    payloads: Payloads = None,
) -> None:
    """See an action that waits, and sign or reject it."""
    from oag_forensics.cli.approval_text import request_text, waiting_text
    from oag_forensics.ledger.inputs import Inputs
    from oag_forensics.runtime.approver import Approver

    inputs = Inputs.gather(source, keys, seal, policy, payloads)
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
            typer.echo(waiting_text(requests, approver.unreadable))
            if reject is not None or digest is not None:
                raise InputError("nothing was signed: name the run with --run")
            return
        if len(requests) != 1:
            choices = ", ".join(each.action_id for each in requests)
            raise InputError(
                f"choose an --action: {choices}" if requests else "no such action waits"
            )
        [request] = requests
        typer.echo(request_text(request, approver.payloads))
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
        lacking = [each for each in approver.pending(run) if each.action_id == request.action_id]
    is_short = lacking and lacking[0].approvals_lacking
    after = "It needs another approver too." if is_short else "The run can now be resumed."
    typer.echo(f"{'Approved' if reject is None else 'Rejected'}. {after}")


def _is_confirmed(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:
        return False
