"""Choosing the format of a line. To add a format, implement `Format` and list it here."""

from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.formats.base import Format, SignedEvent
from oag_forensics.ledger.formats.profiles import Profile
from oag_forensics.ledger.formats.receipts import ReceiptFormat
from oag_forensics.ledger.signed import Fields, check_required, take_signature


class NativeFormat:
    """Our own format: the signature and the link both cover the RFC 8785 form of the event."""

    def recognises(self, parsed: Fields) -> bool:
        return "run_id" in parsed

    def read(self, parsed: Fields, line: bytes) -> SignedEvent:
        body, signature = take_signature(parsed)
        check_required(parsed, body)
        return SignedEvent(parsed, body, signature, digest_of(body), body)

    def claimed_place(self, parsed: Fields) -> tuple[object, object]:
        return parsed.get("run_id"), parsed.get("sequence")


FORMATS: tuple[Format, ...] = (NativeFormat(), ReceiptFormat())


def format_of(parsed: Fields, profile: Profile | None) -> Format:
    """The first format that recognises the object. A profile replaces the built-in formats."""
    for line_format in FORMATS if profile is None else (profile,):
        if line_format.recognises(parsed):
            return line_format
    return FORMATS[0]  # reading the object in our own format will say which field it lacks
