"""Reading back a run that is to be built on: where it stands, as far as it verifies."""

from codecs import BOM_UTF8
from dataclasses import dataclass, field

import orjson

from oag_forensics.errors import LimitError, WriteError
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.signed import ENDINGS, Fields, check_required, unwrap


@dataclass(slots=True)
class Head:
    sequence: int = -1
    digest: str | None = None
    has_ended: bool = False
    seen: set[int] = field(default_factory=set)

    def next_link(self) -> Fields:
        return {"sequence": self.sequence + 1, "previous_digest": self.digest}

    def advance(self, fields: Fields, digest: str) -> None:
        self.sequence, self.digest = fields["sequence"], digest
        self.has_ended = fields["type"] in ENDINGS
        self.seen.add(hash(digest))

    def follow(self, fields: Fields, digest: str) -> bool:
        """Move on to a verified event, which must be the next. False if it was shipped twice."""
        if hash(digest) in self.seen:
            return False
        allowed = (0, 1) if self.digest is None else (self.sequence + 1,)
        previous = fields.get("previous_digest") or None
        if fields["sequence"] not in allowed or previous != self.digest:
            raise WriteError(f"the run {fields['run_id']} is broken at event {fields['sequence']}")
        self.advance(fields, digest)
        return True


def unwrap_event(line: bytes, whose: str) -> tuple[Fields, bytes, bytes]:
    """The fields, the body and the signature."""
    try:
        fields, body, signature = unwrap(line)
        check_required(fields, body)
    except (MalformedError, LimitError) as error:
        raise WriteError(f"{whose} holds a line that is no event: {error}") from None
    return fields, body, signature


def verified(line: bytes, keyring: Keyring, whose: str) -> tuple[Fields, str]:
    """The event and its digest."""
    fields, body, signature = unwrap_event(line, whose)
    if problem := keyring.check_unrevoked(fields, body, signature).problem:
        raise WriteError(f"cannot verify event {fields['sequence']} of {whose}. {problem}")
    return orjson.loads(body), digest_of(body)


def skim(line: bytes) -> Fields | None:
    """What a line claims, read fast and not to be believed. None unless it names a run."""
    try:
        fields = orjson.loads(line.removeprefix(BOM_UTF8))
    except orjson.JSONDecodeError:
        return None
    return fields if isinstance(fields, dict) and isinstance(fields.get("run_id"), str) else None
