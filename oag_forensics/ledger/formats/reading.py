"""What every format gives the verifier for one line."""

from oag_forensics.ledger.signed import Fields

Reading = tuple[Fields, bytes, bytes, str, bytes, str | None]
"""The fields under our names, the signed message, the signature, the digest that the next event
must name, the body to query, and for an Agent Receipt the JSON that `receipts.sql` checks. A plain
tuple, since one is made for every line."""
