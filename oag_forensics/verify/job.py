"""The settings that a worker needs, which are the same for every chunk of a ledger."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from oag_forensics.ledger.formats.profiles import Profile
from oag_forensics.ledger.keyring import Keyring, SignatureCheck, SignatureStatus, TrustedKey
from oag_forensics.ledger.signed import Fields

Keeps = Literal["verdict", "bodies", "lines"]  # see `VerifyOptions.keeps`
_BAD_ROTATION = "This receipt follows a key rotation that does not verify, so its key is unknown."


class RotatedKey(NamedTuple):
    """The key that signs a chain of receipts after a rotation. None if the rotation failed."""

    after_sequence: int
    key: TrustedKey | None


@dataclass(frozen=True)
class Job:
    keyring: Keyring
    keeps: Keeps
    profile: Profile | None = None
    rotated_keys: dict[str, list[RotatedKey]] = field(default_factory=dict)  # by run, in order

    @property
    def cache_key(self) -> bytes:
        """Every setting, since each can change the result for a line."""
        rotated_keys = {
            run_id: [(sequence, key and key.model_dump()) for sequence, key in chain]
            for run_id, chain in self.rotated_keys.items()
        }
        keys = [key.model_dump() for key in self.keyring.keys]
        return repr((keys, self.keeps, self.profile, rotated_keys)).encode()

    def check_with_rotations(
        self, fields: Fields, message: bytes, signature: bytes
    ) -> SignatureCheck:
        """Like `Keyring.check`, except that after a rotation only the new key may sign."""
        rotated = key_at(self.rotated_keys.get(fields["run_id"], []), fields["sequence"])
        if rotated and rotated.key:
            return rotated.key.check(fields, message, signature)
        check = self.keyring.check(fields, message, signature)
        if rotated and check.status in (SignatureStatus.BAD_SIGNATURE, SignatureStatus.NO_KEY_FITS):
            return SignatureCheck(SignatureStatus.UNKNOWN_KEY, None, _BAD_ROTATION)
        return check


def key_at(chain: list[RotatedKey], sequence: int) -> RotatedKey | None:
    """The result of the chain's last rotation before `sequence`, if there was one."""
    place = bisect_left(chain, sequence, key=lambda rotated: rotated.after_sequence)
    return chain[place - 1] if place else None
