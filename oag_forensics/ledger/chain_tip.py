"""Following a run's hash chain in order to add to it. The writer and the importer both do so."""

from codecs import BOM_UTF8
from dataclasses import dataclass, field

import orjson

from oag_forensics.errors import LimitError, WriteError
from oag_forensics.ledger.canonical import MalformedError
from oag_forensics.ledger.signed import ENDINGS, Fields, check_required, unwrap


@dataclass(slots=True)
class ChainTip:
    """The latest event of a run, which the next event must link to."""

    sequence: int = -1
    digest: str | None = None
    has_ended: bool = False
    seen: set[int] = field(default_factory=set)  # hashes of the digests, to recognise duplicates

    def next_link(self) -> Fields:
        return {"sequence": self.sequence + 1, "previous_digest": self.digest}

    def advance(self, fields: Fields, digest: str) -> None:
        self.sequence, self.digest = fields["sequence"], digest
        self.has_ended = fields["type"] in ENDINGS
        self.seen.add(hash(digest))

    def follow(self, fields: Fields, digest: str) -> bool:
        """Advance to an event, which must link to the tip. Returns False for a duplicate."""
        if hash(digest) in self.seen:
            return False
        allowed = (0, 1) if self.digest is None else (self.sequence + 1,)
        previous = fields.get("previous_digest") or None
        if fields["sequence"] not in allowed or previous != self.digest:
            raise WriteError(
                f"the run {fields['run_id']} is broken at event {fields['sequence']}, which does"
                " not link to the event before it. Verify the ledger for details"
            )
        self.advance(fields, digest)
        return True


def unwrap_event(line: bytes) -> tuple[Fields, bytes, bytes]:
    """The fields, body and signature of a line that `peek` accepted. Nothing is verified yet."""
    try:
        fields, body, signature = unwrap(line)
        check_required(fields, body)
    except (MalformedError, LimitError) as error:
        run_id = (peek(line) or {}).get("run_id")
        raise WriteError(f"a line of the run {run_id} is not a valid event: {error}") from None
    return fields, body, signature


def unverified_message(fields: Fields, problem: str | None) -> str:
    return f"cannot verify event {fields['sequence']} of the run {fields['run_id']}. {problem}"


def peek(line: bytes) -> Fields | None:
    """Parse a line quickly, without checking it. Returns None unless it has a `run_id`."""
    try:
        fields = orjson.loads(line.removeprefix(BOM_UTF8))
    except orjson.JSONDecodeError:
        return None
    return fields if isinstance(fields, dict) and isinstance(fields.get("run_id"), str) else None
