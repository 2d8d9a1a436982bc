"""Chains that other runtimes sign with other choices."""

import base64
import re
from codecs import BOM_UTF8
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import orjson
from pydantic import Field, model_validator

from oag_forensics._util.files import Settings, StrPath, parse_toml, read_text
from oag_forensics._util.text import did_you_mean
from oag_forensics.ledger.canonical import MalformedError, encode
from oag_forensics.ledger.events import FIELD_KINDS, Event
from oag_forensics.ledger.formats.reading import Reading
from oag_forensics.ledger.signed import Fields, check_required, decode_base64, parse_object

Encoding = Literal["base64", "base64url", "hex"]
_OUR_NAMES = {"signature", *Event.model_fields, *FIELD_KINDS}
# Links stay as they were written, since they are compared with digests under the same prefix.
_DIGEST_FIELDS = [name for name in FIELD_KINDS if name.endswith("_digest")]
_HEX_DIGEST = re.compile("[0-9a-f]{64}")


class Unwrapped(NamedTuple):
    """`fields` are under their own names, and `sha256` is the hex of what the next event names."""

    fields: Fields
    message: bytes
    signature: bytes
    sha256: str


class Profile(Settings):
    body: Literal["rfc8785", "as_written"] = "rfc8785"
    link_covers: Literal["body", "event"] = "body"
    signs: Literal["body", "sha256"] = "body"
    encoding: Encoding = "base64"
    digest_prefix: str = "sha256:"
    fields: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _maps_our_names(self) -> Self:
        if unknown := self.fields.keys() - _OUR_NAMES:
            name = min(unknown)
            raise ValueError(f"fields: we have no field {name!r}{did_you_mean(name, _OUR_NAMES)}")
        return self

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return parse_toml(read_text(Path(path), "profile"), cls, f"the profile {path}")

    def read(self, text: bytes) -> Reading:
        theirs, message, signature, digest = self.unwrap(text)
        fields = self._in_our_names(theirs)
        body = encode(fields)
        check_required(fields, body)
        return fields, message, signature, self.digest_prefix + digest, body, None

    def unwrap(self, text: bytes) -> Unwrapped:
        line = text.removeprefix(BOM_UTF8).strip()
        theirs, name = parse_object(line), self.fields.get("signature", "signature")
        whole = line if self.body == "as_written" or self.link_covers == "body" else encode(theirs)
        if type(written := theirs.pop(name, None)) is not str:
            raise MalformedError(f"`{name}` is missing or not text")
        body = encode(theirs) if self.body == "rfc8785" else _without_member(line, name, written)
        digest = sha256(whole if self.link_covers == "event" else body).hexdigest()
        message = sha256(body).digest() if self.signs == "sha256" else body
        return Unwrapped(theirs, message, decoded(written, self.encoding), digest)

    def _in_our_names(self, theirs: Fields) -> Fields:
        """A field with one of our names but another meaning is kept as `their_NAME`."""
        moved = set(self.fields.values())
        fields = {
            f"their_{n}" if n in self.fields else n: v for n, v in theirs.items() if n not in moved
        }
        fields |= {ours: theirs[name] for ours, name in self.fields.items() if name in theirs}
        if self.digest_prefix != "sha256:":
            fields |= {
                name: self._our_digest(fields[name]) for name in _DIGEST_FIELDS if name in fields
            }
            if type(inputs := fields.get("inputs")) is dict:
                fields["inputs"] = {name: self._our_digest(each) for name, each in inputs.items()}
        return fields

    def _our_digest(self, value: Any) -> Any:
        is_digest = type(value) is str and _HEX_DIGEST.fullmatch(
            value.removeprefix(self.digest_prefix)
        )
        return f"sha256:{value.removeprefix(self.digest_prefix)}" if is_digest else value


def decoded(written: str, encoding: Encoding) -> bytes:
    """Anything but that encoding gives no bytes, which no key accepts."""
    if encoding == "base64":
        return decode_base64(written)
    with suppress(ValueError):
        if encoding == "hex":
            return base64.b16decode(written, casefold=True)
        signature = base64.urlsafe_b64decode(written + "==")
        if base64.urlsafe_b64encode(signature).decode().rstrip("=") == written.rstrip("="):
            return signature
    return b""


def _without_member(line: bytes, name: str, value: str) -> bytes:
    """A copy of the member deeper in the line is no risk: no message holds its own signature."""
    member = re.compile(
        rb'(,\s*)?%s\s*:\s*("[^"]*")(?(1)|\s*,?\s*)' % re.escape(orjson.dumps(name))
    )
    for match in member.finditer(line):
        with suppress(orjson.JSONDecodeError):
            if orjson.loads(match[2]) == value:
                return line[: match.start()] + line[match.end() :]
    return line
