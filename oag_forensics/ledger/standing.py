"""Where a run stands under a keyring and seals, when some of its keys may no longer count."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from oag_forensics._util.text import utc
from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.heads import Head, unwrap_event
from oag_forensics.ledger.keyring import DECISIONS, Status, TrustedKey
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.trust import Trust


class SignedEvent(NamedTuple):
    """An event whose signature matches `key`. `problem` says why that key does not count."""

    fields: Fields
    digest: str
    key: TrustedKey
    problem: str | None


@dataclass(slots=True, kw_only=True)
class Standing(Head):
    """A run's head as far as its first `lines_read` lines go, judged under `trust`.

    An event whose key does not count is noted, so that the run can still be ended. If it is an
    approver's decision, it goes into `void` by its sequence. Any other event could have steered
    the run, and sets `problem`.
    """

    trust: Trust
    lines_read: int = 0
    void: dict[int, str] = field(default_factory=dict)
    problem: str | None = None
    # Signed by a revoked key, and covered by a seal that a later event may yet show to be misdated.
    vouched_for: list[SignedEvent] = field(default_factory=list)

    def take(self, event: SignedEvent) -> bool:
        """Move on to an event, which must be the next. False if it was shipped twice."""
        run_id, sequence = event.fields["run_id"], event.fields["sequence"]
        for sealed in self.trust.sealed_heads(run_id):
            if sealed.sequence == sequence and sealed.digest != event.digest:
                when = utc(sealed.sealed_at)
                raise WriteError(f"the run {run_id} differs from the seal of {when}")
        if event.problem:
            self._note(event, event.problem)
        elif event.key.revoked_at:
            self.vouched_for.append(event)
        if self.trust.doubt_seals_dated_before(event.fields):
            for earlier in self.vouched_for:
                if problem := self.trust.revocation_problem(earlier.key, earlier.fields):
                    self._note(earlier, problem)
        return self.follow(event.fields, event.digest)

    def _note(self, event: SignedEvent, problem: str) -> None:
        run_id, sequence = event.fields["run_id"], event.fields["sequence"]
        problem = f"cannot verify event {sequence} of the run {run_id}. {problem}"
        if event.key.role == "approver" and event.fields["type"] in DECISIONS:
            self.void[sequence] = problem
        elif self.problem is None:
            self.problem = f"{problem} Until it verifies, the run can only be abandoned."

    def check_reaches_its_seals(self, run_id: str) -> None:
        for sealed in self.trust.sealed_heads(run_id):
            if self.sequence < sealed.sequence:
                raise WriteError(
                    f"the run {run_id} stops at event {self.sequence}, but had reached event"
                    f" {sealed.sequence} in the seal of {utc(sealed.sealed_at)}"
                )

    def check_can_go_on(self) -> None:
        if self.problem:
            raise WriteError(self.problem)


def read_signed(line: bytes, trust: Trust, whose: str) -> SignedEvent:
    """Raises unless a key in the keyring signed the line. Building on it would vouch for it."""
    fields, body, signature = unwrap_event(line, whose)
    status, key, problem = trust.keyring.check(fields, body, signature)
    if key is None:
        if status is Status.UNKNOWN_KEY:
            problem = f"{problem} If it was taken out, list it again, with `revoked_at` if need be."
        raise WriteError(f"cannot verify event {fields['sequence']} of {whose}. {problem}")
    problem = problem or trust.revocation_problem(key, fields)
    return SignedEvent(orjson.loads(body), digest_of(body), key, problem)
