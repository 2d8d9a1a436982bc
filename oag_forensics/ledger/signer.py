"""Signing under a keyring's rules, so that we never write what a verifier would then reject."""

from pydantic import ValidationError

from oag_forensics._util.files import StrPath
from oag_forensics._util.settings import explain
from oag_forensics.errors import LimitError, WriteError
from oag_forensics.ledger.canonical import MalformedError, canonical
from oag_forensics.ledger.events import MODELS, Event
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.signed import MAX_LINE_BYTES, Fields, wrap


def load_signer(
    key: SigningKey | StrPath, keys: Keyring | StrPath | None
) -> tuple[SigningKey, Keyring]:
    """Load the key and a keyring that lists it. With no keyring, only that key is trusted."""
    key = key if isinstance(key, SigningKey) else SigningKey.load(key)
    if keys is None:
        keys = Keyring([TrustedKey(id=None, public_key=key.public)])
    keyring = keys if isinstance(keys, Keyring) else Keyring.load(keys)
    check_in_keyring(key, keyring)
    return key, keyring


def check_in_keyring(key: SigningKey, keyring: Keyring) -> None:
    if not keyring.entries_for(key.public):
        raise WriteError(
            f"the keyring lacks the signing key {key.public.fingerprint}; add its public key"
        )


def sign_event(given: Fields, key: SigningKey, keyring: Keyring) -> tuple[bytes, bytes]:
    """Validate the fields against their event type, drop those that are None, and `sign`."""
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
    """Return the body and the signed line. `key_id` is set if the keyring gives the key an id."""
    if entries := keyring.entries_for(key.public):
        # A key may have several entries. Use the first that allows these fields, if any does.
        entry = min(entries, key=lambda each: each.why_not_allowed(fields, as_seal) is not None)
        if reason := "is revoked" if entry.revoked_at else entry.why_not_allowed(fields, as_seal):
            raise WriteError(f"the key {entry.name} {reason}")
        if entry.id is not None:
            fields = {**fields, "key_id": entry.id}
    body = canonical(fields)
    return body, wrap(body, key.sign(body))
