"""The interface between the verifier and a line format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from oag_forensics.ledger.signed import Fields


@dataclass(slots=True)  # one is made for every line, and a frozen class is slower to make
class SignedEvent:
    """One line of a ledger, translated from its format. Its signature is not checked yet.

    Attributes:
        fields: The event's fields, under our names.
        message: The bytes that the signature must cover.
        signature: The decoded signature. It is empty if it could not be decoded.
        digest: The digest by which the next event must link to this one.
        body: The JSON that users query as the `body` column.
        receipt_facts: For an Agent Receipt, JSON with the values that its chain's rules need.
        alternatives: Other pairs of message and body, for a format that has more than one way to
            sign an event. They are tried in order if no key verifies `message`.
    """

    fields: Fields
    message: bytes
    signature: bytes
    digest: str
    body: bytes
    receipt_facts: str | None = None
    alternatives: Sequence[tuple[bytes, bytes]] = ()


class Format(Protocol):
    """One way of writing a signed event as a JSON object. `parsed` is always that object."""

    def recognises(self, parsed: Fields) -> bool:
        """Whether the object is meant to be in this format, even if it is damaged."""

    def read(self, parsed: Fields, line: bytes) -> SignedEvent:
        """Translate the object, which may be changed in place, or raise `MalformedError`."""

    def claimed_place(self, parsed: Fields) -> tuple[object, object]:
        """The run id and sequence that a malformed object names, whatever their types."""
