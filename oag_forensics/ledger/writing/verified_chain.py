"""Verifying a run against the keyring and the seals before the writer adds to it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from oag_forensics._util.text import utc
from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.chain_tip import ChainTip, unverified_message, unwrap_event
from oag_forensics.ledger.keyring import DECISIONS, SignatureStatus, TrustedKey
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.writing.trust import Trust


class EventWithKey(NamedTuple):
    """An event whose signature matches `key`."""

    fields: Fields
    digest: str
    key: TrustedKey
    problem: str | None  # why the key was not valid for this event, for example a revocation


@dataclass(slots=True, kw_only=True)
class VerifiedChain(ChainTip):
    """The state of a run after its first `lines_read` lines were verified under `trust`.

    An event that was signed by a revoked or otherwise invalid key does not raise an error here,
    because it must still be possible to abandon the run. It is recorded in `void` or `problem`.

    Attributes:
        void: For each approver's decision with an invalid key, its sequence and the reason.
        problem: Set when any other event has an invalid key. The run can then only be abandoned.
        relying_on_seals: Events that were signed by a revoked key, and are valid only because a
            seal covers them. A later event may still show that the seal's date is false.
    """

    trust: Trust
    lines_read: int = 0
    void: dict[int, str] = field(default_factory=dict)
    problem: str | None = None
    relying_on_seals: list[EventWithKey] = field(default_factory=list)

    def add(self, event: EventWithKey) -> bool:
        """Advance to the run's next event. Returns False for a duplicate."""
        run_id, sequence = event.fields["run_id"], event.fields["sequence"]
        for sealed in self.trust.sealed_heads(run_id):
            if sealed.sequence == sequence and sealed.digest != event.digest:
                when = utc(sealed.sealed_at)
                raise WriteError(f"the run {run_id} differs from the seal of {when}")
        if event.problem:
            self._record_invalid_key(event, event.problem)
        elif event.key.revoked_at:
            self.relying_on_seals.append(event)
        if self.trust.reject_seals_dated_before(event.fields):
            for earlier in self.relying_on_seals:
                if problem := self.trust.revocation_problem(earlier.key, earlier.fields):
                    self._record_invalid_key(earlier, problem)
        return self.follow(event.fields, event.digest)

    def check_not_shorter_than_sealed(self, run_id: str) -> None:
        for sealed in self.trust.sealed_heads(run_id):
            if self.sequence < sealed.sequence:
                raise WriteError(
                    f"the run {run_id} stops at event {self.sequence}, but had reached event"
                    f" {sealed.sequence} in the seal of {utc(sealed.sealed_at)}"
                )

    def check_can_continue(self) -> None:
        """Raise `WriteError` if the run can only be abandoned."""
        if self.problem:
            raise WriteError(self.problem)

    def _record_invalid_key(self, event: EventWithKey, problem: str) -> None:
        message = unverified_message(event.fields, problem)
        if event.key.role == "approver" and event.fields["type"] in DECISIONS:
            self.void[event.fields["sequence"]] = message
        elif self.problem is None:
            self.problem = f"{message} Until that event verifies, the run can only be abandoned."


def read_signed_event(line: bytes, trust: Trust) -> EventWithKey:
    """Raise unless a key in the keyring signed the line: linking to it would endorse a forgery."""
    fields, body, signature = unwrap_event(line)
    status, key, problem = trust.keyring.check(fields, body, signature)
    if key is None:
        if status is SignatureStatus.UNKNOWN_KEY:
            advice = "If you removed that key, add it back (with `revoked_at` if needed)."
            problem = f"{problem} {advice}"
        raise WriteError(unverified_message(fields, problem))
    problem = problem or trust.revocation_problem(key, fields)
    return EventWithKey(orjson.loads(body), digest_of(body), key, problem)
