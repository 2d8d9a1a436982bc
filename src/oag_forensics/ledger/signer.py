"""Signing under a keyring's rules, so that we never write what a verifier would then reject."""

from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import canonical
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.signed import Fields, wrap


def sign(
    fields: Fields, key: SigningKey, keyring: Keyring, as_seal: bool = False
) -> tuple[bytes, bytes]:
    """The body and the signed line. The `key_id` is the keyring's name for the key, if any."""
    if entries := keyring.entries_for(key.public):
        entry = min(entries, key=lambda each: each.objection(fields, as_seal) is not None)
        if objection := "is revoked" if entry.revoked_at else entry.objection(fields, as_seal):
            raise WriteError(f"the key {entry.name} {objection}")
        if entry.id is not None:
            fields = {**fields, "key_id": entry.id}
    body = canonical(fields)
    return body, wrap(body, key.sign(body))
