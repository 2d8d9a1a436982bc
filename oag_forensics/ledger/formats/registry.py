"""Choosing the format of a line. To add a format, implement `Format` and list it here."""

from oag_forensics.ledger.formats.base import Format
from oag_forensics.ledger.formats.native import NativeFormat
from oag_forensics.ledger.formats.profiles import Profile
from oag_forensics.ledger.formats.receipts import ReceiptFormat
from oag_forensics.ledger.signed import Fields

FORMATS: tuple[Format, ...] = (NativeFormat(), ReceiptFormat())


def format_of(parsed: Fields, profile: Profile | None) -> Format:
    """The first format that recognises the object. A profile replaces the built-in formats."""
    for line_format in FORMATS if profile is None else (profile,):
        if line_format.recognises(parsed):
            return line_format
    return FORMATS[0]  # reading the object in our own format will say which field it lacks
