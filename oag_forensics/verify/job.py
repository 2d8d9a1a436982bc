"""What the checks of every chunk share."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from oag_forensics.ledger.formats.profiles import Profile
from oag_forensics.ledger.keyring import Check, Keyring, Status, TrustedKey, check_under
from oag_forensics.ledger.signed import Fields

Keeps = Literal["verdict", "bodies", "lines"]
"""How much text a part keeps. Bodies and raw lines are most of its size."""

Handover = tuple[int, TrustedKey | None]
Handovers = Mapping[str, Sequence[Handover]]
"""For a chain of receipts, each sequence after which another key signs; None if unproven."""


@dataclass(frozen=True)
class Job:
    keyring: Keyring
    keeps: Keeps
    profile: Profile | None = None
    handovers: Handovers = field(default_factory=dict)

    @property
    def identity(self) -> bytes:
        handovers = {
            run: [(at, key and key.model_dump()) for at, key in chain]
            for run, chain in self.handovers.items()
        }
        keys = [key.model_dump() for key in self.keyring.keys]
        return repr((keys, self.keeps, self.profile, handovers)).encode()

    def check_after_rotation(self, fields: Fields, message: bytes, signature: bytes) -> Check:
        handover = handover_before(self.handovers, fields["run_id"], fields["sequence"])
        if handover and handover[1]:
            return check_under(handover[1], fields, message, signature)
        check = self.keyring.check(fields, message, signature)
        if handover and check.status in (Status.BAD_SIGNATURE, Status.NO_KEY_FITS):
            return Check(
                Status.UNKNOWN_KEY, None, "It follows a key rotation that does not verify."
            )
        return check


def handover_before(handovers: Handovers, run_id: str, sequence: int) -> Handover | None:
    chain = handovers.get(run_id, ())
    place = bisect_left(chain, sequence, key=lambda handover: handover[0])
    return chain[place - 1] if place else None
