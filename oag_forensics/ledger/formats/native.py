"""Our own format: the signature and the link both cover the RFC 8785 form of the event."""

from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.formats.base import SignedEvent
from oag_forensics.ledger.signed import Fields, check_required, take_signature


class NativeFormat:
    def recognises(self, parsed: Fields) -> bool:
        return "run_id" in parsed

    def read(self, parsed: Fields, line: bytes) -> SignedEvent:
        body, signature = take_signature(parsed)
        check_required(parsed, body)
        return SignedEvent(parsed, body, signature, digest_of(body), body)

    def claimed_place(self, parsed: Fields) -> tuple[object, object]:
        return parsed.get("run_id"), parsed.get("sequence")
