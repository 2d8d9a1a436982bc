"""Following key rotations in Agent Receipt chains.

A worker sees one chunk, so it cannot know that an earlier receipt rotated the key. If a scan finds
rotations, they are followed here, starting from the keyring, and the ledger is scanned again.
"""

from dataclasses import dataclass, field

import orjson

from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.formats.receipts import Rotation
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from oag_forensics.ledger.keys import PublicKey
from oag_forensics.store.database import Database, Row
from oag_forensics.verify.job import RotatedKey, key_at

_ROTATING_RECEIPTS = """
select distinct run_id, sequence, receipt_facts ->> '$.rotation' as rotation from parts
where receipt_facts like '%"rotation":%' order by all
"""
_WRONG_OLD_KEY = "This receipt rotates a key other than the one that signed it."


@dataclass(frozen=True)
class Rotations:
    receipts: list[Row]
    rotated_keys: dict[str, list[RotatedKey]] = field(default_factory=dict)
    findings: list[Row] = field(default_factory=list)

    @property
    def new_keys(self) -> list[TrustedKey]:
        return [key for chain in self.rotated_keys.values() for _, key in chain if key]


def follow_rotations(database: Database, keyring: Keyring) -> Rotations:
    rotations = Rotations(database.rows(_ROTATING_RECEIPTS))
    for receipt in rotations.receipts:
        run_id, sequence = receipt["run_id"], receipt["sequence"]
        rotation = Rotation.from_facts(*orjson.loads(receipt["rotation"]))
        chain = rotations.rotated_keys.setdefault(run_id, [])
        current = key_at(chain, sequence)
        allowed = [current.key] if current and current.key else keyring.keys
        signer = next((key for key in allowed if rotation.is_signed_by(key.public_key)), None)
        # A rotation that does not verify has a finding already. What follows it is only unproven.
        chain.append(RotatedKey(sequence, signer and _entry_for(rotation.new_key, keyring)))
        if signer and digest_of(signer.public_key.raw) != rotation.old_fingerprint:
            place = {"run_id": run_id, "sequence": sequence}
            rotations.findings.append({"code": "key_not_valid", "message": _WRONG_OLD_KEY} | place)
    return rotations


def _entry_for(key: PublicKey, keyring: Keyring) -> TrustedKey:
    """If the keyring lists the new key, its entry applies, so a revoked key stays revoked."""
    entries = keyring.entries_for(key) or [TrustedKey(id=None, public_key=key)]
    return next((entry for entry in entries if entry.role == "runtime"), entries[0])
