"""Seals: signed, dated lists of each run's last event, which show later removals or changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from typing_extensions import TypedDict

from oag_forensics._util.files import read_bytes
from oag_forensics._util.settings import explain
from oag_forensics.errors import InputError, LimitError
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.events import TimeText, WholeNumber
from oag_forensics.ledger.keyring import Keyring, SignatureStatus
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.signed import unwrap
from oag_forensics.ledger.signer import sign
from oag_forensics.ledger.times import format_time, parse_time

MAX_SEAL_BYTES = 256 * 2**20


class Head(TypedDict):
    """The last event of a run."""

    run_id: str
    sequence: WholeNumber
    digest: str


class _SealBody(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    type: Literal["seal"]
    sealed_at: TimeText
    runs: list[Head]


@dataclass(frozen=True)
class Seal:
    """A seal that was read from a file. Its signature is valid only if `problem` is None.

    Even then its date may be false. The caller must compare it with the clock and the events.
    """

    file: str
    file_digest: str
    sealed_at: datetime
    heads: list[Head]
    signer: str | None
    problem: str | None
    failed_key: str | None = None  # the seal's `key_id`, if the signature does not match that key


def read_seal(path: Path, keyring: Keyring) -> Seal:
    text = read_bytes(path, "seal", MAX_SEAL_BYTES)
    try:
        fields, body, signature = unwrap(text)
        content = _SealBody.model_validate_json(body)
    except (MalformedError, LimitError) as error:
        raise InputError(f"{path} is not a seal: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path} is not a seal: {explain(error, _SealBody)}") from None
    status, key, problem = keyring.check_unrevoked(fields, body, signature, as_seal=True)
    sealed_at = parse_time(content.sealed_at)
    assert sealed_at is not None
    signer = key.name if key else None
    failed_key = fields["key_id"] if status is SignatureStatus.BAD_SIGNATURE else None
    return Seal(str(path), digest_of(text), sealed_at, content.runs, signer, problem, failed_key)


def make_seal(heads: Iterable[Head], at: datetime, key: SigningKey, keyring: Keyring) -> bytes:
    fields = {"type": "seal", "sealed_at": format_time(at), "runs": list(heads)}
    _, line = sign(fields, key, keyring, as_seal=True)
    return line
