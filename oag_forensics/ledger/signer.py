"""Signing under a keyring's rules, so that we never write what a verifier would then reject."""

from pydantic import ValidationError

from oag_forensics._util.files import StrPath, explain
from oag_forensics.errors import LimitError, WriteError
from oag_forensics.ledger.canonical import MalformedError, canonical
from oag_forensics.ledger.events import MODELS, Event
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.signed import MAX_LINE_BYTES, Fields, wrap


def load_signer(
    key: SigningKey | StrPath, keys: Keyring | StrPath | None
) -> tuple[SigningKey, Keyring]:
    """The key, and a keyring that lists it. With no keyring, only the key itself is trusted."""
    key = key if isinstance(key, SigningKey) else SigningKey.load(key)
    if keys is None:
        keys = Keyring([TrustedKey(id=None, public_key=key.public)])
    keyring = keys if isinstance(keys, Keyring) else Keyring.load(keys)
    check_listed(key, keyring)
    return key, keyring


def check_listed(key: SigningKey, keyring: Keyring) -> None:
    if not keyring.entries_for(key.public):
        raise WriteError(f"the keyring lacks the signing key {key.public.fingerprint}")


def sign_event(given: Fields, key: SigningKey, keyring: Keyring) -> tuple[bytes, bytes]:
    """As `sign`, once the fields fit their type of event. Those that are None are left out."""
    model = MODELS.get(given["type"], Event)
    try:
        fields = {name: value for name, value in model.model_validate(given) if value is not None}
        body, line = sign(fields, key, keyring)
    except ValidationError as error:
        raise WriteError(f"{given['type']}: {explain(error, model)}") from None
    except (MalformedError, LimitError) as error:
        raise WriteError(f"{given['type']}: {error}") from None
    if len(line) > MAX_LINE_BYTES:
        limit = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
        raise WriteError(f"an event of the run {given['run_id']} is larger than {limit}")
    return body, line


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
