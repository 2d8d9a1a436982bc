"""The keyring: which public keys the user trusts, what each may sign, and between which dates."""

import re
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import tomli_w
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from oag_forensics._util.files import StrPath, read_text
from oag_forensics._util.settings import Moment, Settings, parse_toml
from oag_forensics._util.text import utc
from oag_forensics.errors import InputError
from oag_forensics.ledger.keys import PublicKey
from oag_forensics.ledger.people import is_same_person
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.times import parse_time

Role = Literal["runtime", "approver", "sealer"]
DECISIONS = ("approval.granted", "approval.rejected")
_PEM_BLOCK = re.compile(r"-----BEGIN [^-]+-----[^-]*-----END [^-]+-----")


def _public_key(value: object) -> PublicKey:
    if isinstance(value, PublicKey):
        return value
    return PublicKey("\n".join(line.strip() for line in str(value).splitlines()))


class TrustedKey(Settings):
    """One entry of a keyring. A key from a plain PEM file has no id."""

    id: str | None
    public_key: Annotated[
        PublicKey,
        PlainValidator(_public_key, json_schema_input_type=str),
        PlainSerializer(lambda key: key.pem),
    ]
    role: Role = "runtime"
    actor: str | None = None
    not_before: Moment | None = None
    not_after: Moment | None = None
    revoked_at: Moment | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.role == "approver" and not self.actor:
            raise ValueError("an approver key needs the `actor` that it belongs to")
        if self.role != "approver" and self.actor is not None:
            raise ValueError('`actor` is only for keys with role = "approver"')
        if self.not_before and self.not_after and self.not_before > self.not_after:
            raise ValueError("`not_before` is later than `not_after`")
        return self

    @cached_property
    def name(self) -> str:
        return self.public_key.fingerprint if self.id is None else self.id

    def why_not_allowed(self, fields: Fields, as_seal: bool = False) -> str | None:
        """Why the key's role or dates forbid it to sign `fields`, in words that follow its name."""
        if as_seal != (self.role == "sealer"):
            return f"has the role {self.role} and may not sign {'seals' if as_seal else 'events'}"
        if self.role == "approver":
            if fields["type"] not in DECISIONS:
                return f"belongs to an approver and may not sign {fields['type']}"
            if not is_same_person(fields["actor"], self.actor or ""):
                return f"belongs to {self.actor} and may not sign for {fields['actor']}"
        if not (self.not_before or self.not_after):
            return None
        if (moment := parse_time(fields.get("sealed_at" if as_seal else "timestamp"))) is None:
            return "is valid only between set dates, and the event has no readable timestamp"
        if self.not_before and moment < self.not_before:
            return f"was not valid before {utc(self.not_before)}"
        if self.not_after and moment > self.not_after:
            return f"was not valid after {utc(self.not_after)}"
        return None

    def check(self, fields: Fields, message: bytes, signature: bytes) -> "SignatureCheck":
        """Like `Keyring.check`, for an event that only this key may have signed."""
        is_match = self.public_key.verifies(message, signature)
        return _check_role_and_dates(self, fields, as_seal=False) if is_match else _mismatch(self)

    def to_toml(self) -> str:
        entry = self.model_dump(exclude_none=True)
        return "[[keys]]\n" + tomli_w.dumps(entry, multiline_strings=True)


class _KeyringFile(Settings):
    keys: list[TrustedKey] = Field(min_length=1)


class SignatureStatus(StrEnum):
    """The result of checking one signature, before the run's chain and the seals are looked at."""

    VERIFIED = "verified"
    KEY_NOT_VALID = "key_not_valid"
    BAD_SIGNATURE = "bad_signature"
    UNKNOWN_KEY = "unknown_key"
    NO_KEY_FITS = "no_key_fits"  # the links will decide between the two statuses above


class SignatureCheck(NamedTuple):
    status: SignatureStatus
    key: TrustedKey | None = None
    problem: str | None = None


class Keyring:
    """The public keys that you trust. Read one from a file with `Keyring.load`.

    The entries are in the attribute `keys`. Two entries with the same id raise `InputError`.
    """

    def __init__(self, keys: Iterable[TrustedKey] = ()) -> None:
        self.keys = _share_revocations(list(keys))
        self._by_id: dict[str, TrustedKey] = {}
        self._by_fingerprint: dict[str, list[TrustedKey]] = {}
        for key in self.keys:
            if key.id is not None and self._by_id.setdefault(key.id, key) is not key:
                raise InputError(f"the keyring has two keys with the id {key.id!r}")
            self._by_fingerprint.setdefault(key.public_key.fingerprint, []).append(key)
        # A fast path for most events: a runtime key with no dates may sign any event.
        self._unconditional = {
            key.id: SignatureCheck(SignatureStatus.VERIFIED, key)
            for key in self._by_id.values()
            if key.role == "runtime" and not (key.not_before or key.not_after)
        }
        self._without_id = [key for key in self.keys if key.id is None]
        self._last_used_first = list(self.keys)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a TOML keyring, or a file of PEM public keys, which all become runtime keys.

        Raises:
            InputError: The file cannot be read, or an entry is invalid.
        """
        text = read_text(Path(path).expanduser(), "keyring")
        if not text.lstrip().startswith("-----BEGIN"):
            return cls(parse_toml(text, _KeyringFile, f"the keyring {path}").keys)
        try:
            keys = [PublicKey(block) for block in _PEM_BLOCK.findall(text) or [text]]
        except ValueError as error:
            raise InputError(f"the keyring {path}: {error}") from None
        return cls(TrustedKey(id=None, public_key=key) for key in keys)

    def entries_for(self, public: PublicKey) -> list[TrustedKey]:
        """The entries that list this public key. One key may have several ids or roles."""
        return self._by_fingerprint.get(public.fingerprint, [])

    def check(
        self, fields: Fields, message: bytes, signature: bytes, as_seal: bool = False
    ) -> SignatureCheck:
        """Check a signature, and its key's role and dates. The caller must check for revocation."""
        key_id = fields.get("key_id")
        if type(key_id) is str and (key := self._by_id.get(key_id)):
            if key.public_key.verifies(message, signature):
                known = None if as_seal else self._unconditional.get(key_id)
                return known or _check_role_and_dates(key, fields, as_seal)
            return _mismatch(key)
        if not self.keys:
            return _unknown_key("No keyring was given to check the signature.")
        candidates = self._without_id if type(key_id) is str else self._last_used_first
        if not candidates:
            return _unknown_key(f"The keyring has no key with the id {key_id}.")
        if (public := _find_signer(candidates, message, signature)) is None:
            problem = "No key in the keyring fits the signature."
            return SignatureCheck(SignatureStatus.NO_KEY_FITS, None, problem)
        for entry in self.entries_for(public):  # the first entry that allows the event counts
            if (check := _check_role_and_dates(entry, fields, as_seal)).problem is None:
                break
        return check

    def check_unrevoked(
        self, fields: Fields, message: bytes, signature: bytes, as_seal: bool = False
    ) -> SignatureCheck:
        """Like `check`, but a revoked key is never valid. It is for callers without seals."""
        check = self.check(fields, message, signature, as_seal)
        if (key := check.key) and key.revoked_at:
            problem = f"The key {key.name} was revoked at {utc(key.revoked_at)}."
            return SignatureCheck(SignatureStatus.KEY_NOT_VALID, key, problem)
        return check


def _find_signer(keys: list[TrustedKey], message: bytes, signature: bytes) -> PublicKey | None:
    """The signer is moved to the front of `keys`, since it has probably signed the next event."""
    for place, key in enumerate(keys):
        if key.public_key.verifies(message, signature):
            if place:
                keys.insert(0, keys.pop(place))
            return key.public_key
    return None


def _unknown_key(problem: str) -> SignatureCheck:
    return SignatureCheck(SignatureStatus.UNKNOWN_KEY, None, problem)


def _mismatch(key: TrustedKey) -> SignatureCheck:
    problem = f"The signature does not match the body under the key {key.name}."
    return SignatureCheck(SignatureStatus.BAD_SIGNATURE, None, problem)


def _check_role_and_dates(key: TrustedKey, fields: Fields, as_seal: bool) -> SignatureCheck:
    if reason := key.why_not_allowed(fields, as_seal):
        return SignatureCheck(SignatureStatus.KEY_NOT_VALID, key, f"The key {key.name} {reason}.")
    return SignatureCheck(SignatureStatus.VERIFIED, key)


def _share_revocations(keys: list[TrustedKey]) -> tuple[TrustedKey, ...]:
    """Give every entry of a key its earliest `revoked_at`: a thief can use any of its ids."""
    revoked: dict[str, datetime] = {}
    for key in keys:
        if key.revoked_at:
            fingerprint = key.public_key.fingerprint
            revoked[fingerprint] = min(key.revoked_at, revoked.get(fingerprint, key.revoked_at))
    return tuple(
        key.model_copy(update={"revoked_at": revoked.get(key.public_key.fingerprint)})
        for key in keys
    )
