"""What an approver is shown."""

import json
from collections.abc import Iterator, Mapping

from oag_forensics._util.text import counted, printable, shortened, utc
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.rendering.terminal import as_text
from oag_forensics.runtime.approver import Request

_EVIDENCE_IN = {
    "run.started": "input_digest",
    "model.completed": "output_digest",
    "tool.completed": "output_digest",
}
_SUBJECT = ("tool", "agent", "model", "gate", "to_state", "artifact_type", "reason", "error")


def waiting_text(requests: list[Request], unreadable: Mapping[str, str]) -> str:
    lines = [
        f"--run {each.run_id} --action {each.action_id}  {each.tool}  until {utc(each.expires_at)}"
        f"  ({each.problem or _lacking(each)})"
        for each in requests
    ]
    problems = [f"{run_id} cannot be shown: {why}" for run_id, why in unreadable.items()]
    return as_text([*(lines or ["Nothing waits for approval."]), *problems])


def request_text(request: Request, payloads: PayloadStore) -> str:
    """The evidence may be shortened. The operation comes last, by the prompt, and never is."""
    start = request.evidence[0]
    values = json.dumps(request.values, indent=2, ensure_ascii=False).split("\n")
    lines = [
        f"Run {request.run_id}: {start.get('workflow')}, for {start['actor']}",
        *(line for event in request.evidence for line in _evidence(event, payloads)),
        "",
        f"Operation    {request.tool}",
        f"Destination  {request.destination or 'not stated by the tool'}",
        f"Tenant       {start.get('tenant', 'none')}",
        f"Valid until  {utc(request.expires_at)} ({_lacking(request)})",
        f"Digest       {request.input_digest}",
        "Values",
        *(f"  {line}" for line in values),
    ]
    return "\n".join(map(printable, lines))


def _lacking(request: Request) -> str:
    if request.approvals_lacking:
        return f"needs {counted(request.approvals_lacking, 'more approval')}"
    return "approved, not yet run"


def _evidence(event: Fields, payloads: PayloadStore) -> Iterator[str]:
    subject = [str(event[name]) for name in _SUBJECT if name in event]
    if event["type"] in ("approval.granted", "approval.rejected"):
        subject.insert(0, f"by {event['actor']}")
    yield shortened(
        f"  {event['sequence']:>3}  {event['type']}  {', '.join(subject)}", 300
    ).rstrip()
    if digest := event.get(_EVIDENCE_IN.get(event["type"], "")):
        payload = payloads.get(digest)
        text = "(withheld)" if payload is None else payload.decode(errors="replace")
        yield f"         {shortened(text, 500)}"
