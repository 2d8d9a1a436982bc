"""Following key rotations in Agent Receipt chains.

A worker sees one chunk, so it cannot know which key an earlier receipt handed over to. Where a scan
finds rotations, they are followed here from the user's keys, and the ledger is scanned again.
"""

from dataclasses import dataclass, field

import orjson

from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.formats.receipts import Rotation, rotation_of
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from oag_forensics.ledger.keys import PublicKey
from oag_forensics.store.database import Database, Row
from oag_forensics.verify.job import handover_before

_FOUND = """
select distinct run_id, sequence, receipt_facts ->> '$.rotation' as rotation from parts
where receipt_facts like '%"rotation":%' order by all
"""


@dataclass(frozen=True)
class Rotations:
    """`handovers` has, for each chain, each sequence after which another key signs."""

    found: list[Row] = field(default_factory=list)
    handovers: dict[str, list[tuple[int, TrustedKey | None]]] = field(default_factory=dict)
    findings: list[Row] = field(default_factory=list)

    @property
    def keys(self) -> list[TrustedKey]:
        return list(
            {key.name: key for chain in self.handovers.values() for _, key in chain if key}.values()
        )


def follow_rotations(database: Database, keyring: Keyring) -> Rotations:
    rotations = Rotations(database.rows(_FOUND))
    for row in rotations.found:
        rotation = rotation_of(*orjson.loads(row["rotation"]))
        handover = handover_before(rotations.handovers, rotation.run_id, rotation.sequence)
        current = handover and handover[1]
        candidates = (key.public_key for key in ([current] if current else keyring.keys))
        signer = next((key for key in candidates if _has_signed(key, rotation)), None)
        if signer is None:
            # It has a finding of its own. The receipts after it are unproven, not changed.
            rotations.handovers.setdefault(rotation.run_id, []).append((rotation.sequence, None))
            continue
        if digest_of(signer.raw) != rotation.old_fingerprint:
            message = "It rotates another key than the one that signed it."
            place = {"run_id": rotation.run_id, "sequence": rotation.sequence}
            rotations.findings.append({"code": "key_not_valid", "message": message} | place)
        # What the keyring says of the new key, a revocation above all, still holds.
        [key, *_] = [
            *sorted(keyring.entries_for(rotation.new_key), key=lambda key: key.role != "runtime"),
            TrustedKey(id=None, public_key=rotation.new_key),
        ]
        rotations.handovers.setdefault(rotation.run_id, []).append((rotation.sequence, key))
    return rotations


def _has_signed(key: PublicKey, rotation: Rotation) -> bool:
    return any(key.verifies(message, rotation.signature) for message in rotation.messages)
