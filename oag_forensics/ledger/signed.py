"""The envelope that events and seals share: a JSON object with a signature over the rest."""

from binascii import a2b_base64, b2a_base64
from codecs import BOM_UTF8
from typing import Any

import orjson

from oag_forensics.ledger.canonical import MalformedError, encode, parse

MAX_LINE_BYTES = 16 * 2**20
MAX_SEQUENCE = 2**53 - 1
ENDINGS = ("run.completed", "run.failed", "run.abandoned")

Fields = dict[str, Any]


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
    return encode(fields), decode_base64(written)


def unwrap(text: bytes) -> tuple[Fields, bytes, bytes]:
    """The fields, the body and the signature of a signed object."""
    fields = parse_object(text)
    return fields, *take_signature(fields)


def wrap(body: bytes, signature: bytes) -> bytes:
    """One line that `unwrap` takes apart again."""
    return b'%s,"signature":"%s"}\n' % (body[:-1], b2a_base64(signature, newline=False))


def check_required(fields: Fields, body: bytes) -> None:
    """By hand: a wrong optional field must not reject an event, and this runs for each line."""
    get = fields.get
    if not type(get("run_id")) is type(get("type")) is type(get("actor")) is str:
        name = next(name for name in ("run_id", "type", "actor") if type(get(name)) is not str)
        raise MalformedError(f"`{name}` is missing or not text")
    sequence = get("sequence")
    if type(sequence) is not int:
        sequence = fields["sequence"] = orjson.loads(body).get("sequence")  # 17.0 is 17
    if type(sequence) is not int or not 0 <= sequence <= MAX_SEQUENCE:
        raise MalformedError("`sequence` is missing or not a whole number from 0")
    previous = get("previous_digest")
    if type(previous) is not str and (previous is not None or sequence > 1):
        raise MalformedError("`previous_digest` is missing or not text")


def decode_base64(written: str) -> bytes:
    """Anything but standard base64 gives no bytes, which no key accepts."""
    try:
        signature = a2b_base64(written)
    except ValueError:
        return b""
    return signature if b2a_base64(signature, newline=False) == written.encode() else b""
