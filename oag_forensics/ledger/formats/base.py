"""The interface between the verifier and a line format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from oag_forensics.ledger.signed import Fields


@dataclass(slots=True)  # one is made for every line, and a frozen class is slower to make
class SignedEvent:
    """One line of a ledger, translated from its format. Its signature is not checked yet."""

    fields: Fields  # under our field names
    message: bytes  # what the signature must cover
    signature: bytes  # empty if it could not be decoded
    digest: str  # what the next event must link to
    body: bytes  # the JSON in the `body` column
    receipt_facts: str | None = None  # for an Agent Receipt, the JSON that 4_receipts.sql reads
    # If the format has other ways to sign: a (message, body) for each, tried if `message` fails.
    alternatives: Sequence[tuple[bytes, bytes]] = ()


class Format(Protocol):
    """One way of writing a signed event as a JSON object. `parsed` is always that object."""

    def recognises(self, parsed: Fields) -> bool:
        """Whether the object is meant to be in this format, even if it is damaged."""

    def read(self, parsed: Fields, line: bytes) -> SignedEvent:
        """Translate the object, which may be changed in place, or raise `MalformedError`."""

    def claimed_place(self, parsed: Fields) -> tuple[object, object]:
        """The run id and sequence that a malformed object names, whatever their types."""
