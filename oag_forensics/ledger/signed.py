"""The envelope that events and seals share: a JSON object with a signature over the rest."""

import base64
from binascii import a2b_base64, b2a_base64
from codecs import BOM_UTF8
from typing import Any, Literal

import orjson

from oag_forensics.ledger.canonical import MalformedError, encode, parse

MAX_LINE_BYTES = 16 * 2**20
MAX_SEQUENCE = 2**53 - 1
ENDINGS = ("run.completed", "run.failed", "run.abandoned")

Fields = dict[str, Any]
Encoding = Literal["base64", "base64url", "hex"]


def parse_object(text: bytes) -> Fields:
    fields = parse(text.removeprefix(BOM_UTF8))
    if type(fields) is not dict:
        raise MalformedError("not a JSON object")
    return fields


def take_signature(fields: Fields) -> tuple[bytes, bytes]:
    """Remove the signature from `fields`, and return the body and the signature."""
    written = fields.pop("signature", None)
    if type(written) is not str:
        raise MalformedError("`signature` is missing or not text")
    return encode(fields), decode(written, "base64")


def unwrap(text: bytes) -> tuple[Fields, bytes, bytes]:
    """The fields, the body and the signature of a signed object."""
    fields = parse_object(text)
    return fields, *take_signature(fields)


def wrap(body: bytes, signature: bytes) -> bytes:
    """The ledger line for a body and its signature. `unwrap` is the inverse."""
    return b'%s,"signature":"%s"}\n' % (body[:-1], b2a_base64(signature, newline=False))


def check_required(fields: Fields, body: bytes) -> None:
    """Raise `MalformedError` unless the event has the fields that place it in a chain.

    Pydantic is not used, since it is too slow for every line and would reject optional fields too.
    """
    get = fields.get
    if not type(get("run_id")) is type(get("type")) is type(get("actor")) is str:
        name = next(name for name in ("run_id", "type", "actor") if type(get(name)) is not str)
        raise MalformedError(f"`{name}` is missing or not text")
    sequence = get("sequence")
    if type(sequence) is not int:
        sequence = fields["sequence"] = orjson.loads(body).get("sequence")  # 17.0 is signed as 17
    if type(sequence) is not int or not 0 <= sequence <= MAX_SEQUENCE:
        raise MalformedError("`sequence` is missing or not a whole number of 0 or more")
    previous = get("previous_digest")
    if type(previous) is not str and (previous is not None or sequence > 1):
        raise MalformedError("`previous_digest` is missing or not text")


def decode(written: str, encoding: Encoding) -> bytes:
    """Decode a signature. Text in any other encoding gives b"", which never verifies.

    Python's decoders skip stray characters, so base64 is encoded again and compared.
    """
    try:
        if encoding == "base64":
            raw = a2b_base64(written)
            return raw if b2a_base64(raw, newline=False) == written.encode() else b""
        if encoding == "base64url":
            raw = base64.urlsafe_b64decode(written + "==")
            is_exact = base64.urlsafe_b64encode(raw).decode().rstrip("=") == written.rstrip("=")
            return raw if is_exact else b""
        return base64.b16decode(written, casefold=True)
    except ValueError:
        return b""
