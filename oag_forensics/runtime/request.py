"""An action that waits for approval, and the text that shows it to the approver."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from oag_forensics._util.text import counted, printable, shortened, utc
from oag_forensics.ledger.keyring import DECISIONS
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields

_PAYLOAD_SHOWN = {
    "run.started": "input_digest",
    "model.completed": "output_digest",
    "tool.completed": "output_digest",
}
_FIELDS_SHOWN = ("tool", "agent", "model", "gate", "to_state", "artifact_type", "reason", "error")


@dataclass(frozen=True)
class Request:
    """An action that waits for approval. `Approver.pending` returns these.

    Attributes:
        destination: What the action affects, if the tool says.
        values: The tool's input, which has been checked against `input_digest`.
        approvals_lacking: How many more people must approve.
        evidence: The run's events so far.
        problem: Why this approver may not decide, or None if they may.
    """

    run_id: str
    action_id: str
    tool: str
    destination: str | None
    values: Any
    input_digest: str
    expires_at: datetime
    approvals_lacking: int
    evidence: list[Fields]
    problem: str | None
    _payloads: PayloadStore = field(repr=False, compare=False)

    @property
    def status(self) -> str:
        """A phrase such as "needs 1 more approval"."""
        if self.approvals_lacking:
            return f"needs {counted(self.approvals_lacking, 'more approval')}"
        return "approved, not yet run"

    def as_text(self) -> str:
        """The run so far, shortened, and then the action in full, safe to print in a terminal."""
        start = self.evidence[0]
        values = json.dumps(self.values, indent=2, ensure_ascii=False).split("\n")
        lines = [
            f"Run {self.run_id}: {start.get('workflow')}, for {start['actor']}",
            *(line for event in self.evidence for line in self._event_lines(event)),
            "",
            f"Operation    {self.tool}",
            f"Destination  {self.destination or 'not stated by the tool'}",
            f"Tenant       {start.get('tenant', 'none')}",
            f"Valid until  {utc(self.expires_at)} ({self.status})",
            f"Digest       {self.input_digest}",
            "Values",
            *(f"  {line}" for line in values),
        ]
        return "\n".join(map(printable, lines))

    def _event_lines(self, event: Fields) -> Iterator[str]:
        details = [str(event[name]) for name in _FIELDS_SHOWN if name in event]
        if event["type"] in DECISIONS:
            details.insert(0, f"by {event['actor']}")
        line = f"  {event['sequence']:>3}  {event['type']}  {', '.join(details)}"
        yield shortened(line, 300).rstrip()
        if digest := event.get(_PAYLOAD_SHOWN.get(event["type"], "")):
            payload = self._payloads.get(digest)
            text = "(withheld)" if payload is None else payload.decode(errors="replace")
            yield f"         {shortened(text, 500)}"
