"""Profiles: a user's description of how another runtime signs and links its events."""

import re
from codecs import BOM_UTF8
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Self

import orjson
from pydantic import Field, model_validator

from oag_forensics._util.files import StrPath, read_text
from oag_forensics._util.settings import Settings, parse_toml
from oag_forensics._util.text import did_you_mean
from oag_forensics.ledger.canonical import MalformedError, encode
from oag_forensics.ledger.events import FIELD_KINDS, Event
from oag_forensics.ledger.formats.base import SignedEvent
from oag_forensics.ledger.signed import Encoding, Fields, check_required, decode

_OUR_NAMES = {"signature", *Event.model_fields, *FIELD_KINDS}
# `previous_digest` is not among these: it is compared with digests that have the profile's prefix.
_DIGEST_FIELDS = {name for name in FIELD_KINDS if name.endswith("_digest")}
_HEX_DIGEST = re.compile("[0-9a-f]{64}")


class Profile(Settings):
    """A `Format` that is configured by a TOML file. docs/reference/profiles.md has the settings."""

    body: Literal["rfc8785", "as_written"] = "rfc8785"
    link_covers: Literal["body", "event"] = "body"
    signs: Literal["body", "sha256"] = "body"
    encoding: Encoding = "base64"
    digest_prefix: str = "sha256:"
    fields: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_field_names(self) -> Self:
        if unknown := self.fields.keys() - _OUR_NAMES:
            hint = did_you_mean(name := min(unknown), _OUR_NAMES)
            raise ValueError(f"fields: events have no field {name!r}{hint}")
        return self

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return parse_toml(read_text(Path(path), "profile"), cls, f"the profile {path}")

    def recognises(self, parsed: Fields) -> bool:
        return True  # by naming a profile, the user says that it describes every line

    def read(self, parsed: Fields, line: bytes) -> SignedEvent:
        message, signature, link_hash = self.take_signature(parsed, line)
        fields = self._in_our_names(parsed)
        body = encode(fields)
        check_required(fields, body)
        return SignedEvent(fields, message, signature, self.digest_prefix + link_hash, body)

    def claimed_place(self, parsed: Fields) -> tuple[object, object]:
        fields = self._in_our_names(parsed)
        return fields.get("run_id"), fields.get("sequence")

    def take_signature(self, parsed: Fields, line: bytes) -> tuple[bytes, bytes, str]:
        """Pop the signature, and return the message, the signature and the next link's hash."""
        line, name = line.removeprefix(BOM_UTF8).strip(), self.fields.get("signature", "signature")
        whole = line if self.body == "as_written" or self.link_covers == "body" else encode(parsed)
        if type(written := parsed.pop(name, None)) is not str:
            raise MalformedError(f"`{name}` is missing or not text")
        body = encode(parsed) if self.body == "rfc8785" else _without_member(line, name, written)
        link_hash = sha256(whole if self.link_covers == "event" else body).hexdigest()
        message = sha256(body).digest() if self.signs == "sha256" else body
        return message, decode(written, self.encoding), link_hash

    def _in_our_names(self, theirs: Fields) -> Fields:
        """A field that has one of our names but another meaning is kept as `their_NAME`."""
        renamed = set(self.fields.values())
        fields = {
            f"their_{name}" if name in self.fields else name: value
            for name, value in theirs.items()
            if name not in renamed
        }
        fields |= {ours: theirs[name] for ours, name in self.fields.items() if name in theirs}
        if self.digest_prefix != "sha256:":
            for name in fields.keys() & _DIGEST_FIELDS:
                fields[name] = self._our_digest(fields[name])
            if type(inputs := fields.get("inputs")) is dict:
                fields["inputs"] = {name: self._our_digest(each) for name, each in inputs.items()}
        return fields

    def _our_digest(self, value: Any) -> Any:
        digits = value.removeprefix(self.digest_prefix) if type(value) is str else ""
        return f"sha256:{digits}" if _HEX_DIGEST.fullmatch(digits) else value


def _without_member(line: bytes, name: str, value: str) -> bytes:
    """The line without the JSON member `"name": "value"` and the comma that goes with it.

    A nested copy of the member could be removed instead, but that cannot make a line verify: the
    message would then contain its own signature.
    """
    member = re.compile(
        rb'(,\s*)?%s\s*:\s*("[^"]*")(?(1)|\s*,?\s*)' % re.escape(orjson.dumps(name))
    )
    for match in member.finditer(line):
        with suppress(orjson.JSONDecodeError):
            if orjson.loads(match[2]) == value:
                return line[: match.start()] + line[match.end() :]
    return line
