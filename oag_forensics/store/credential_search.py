"""Searches every event of a ledger for credentials."""

import orjson

from oag_forensics.ledger.credentials import HINT_PATTERN, find_credentials, redact
from oag_forensics.store.database import Database
from oag_forensics.store.masking import Mask

_CANDIDATES = """
select id as record, run_id, sequence, body from chain where regexp_matches(decode(body), ?)
"""
_COLUMNS = {"record": "bigint", "run_id": "text", "sequence": "bigint", "places": "text"}


def find_credentials_in(database: Database) -> Mask:
    """Create the table `credentials`, and return a mask that hides them.

    The table says which event and field holds a credential, but never holds its value.
    """
    rows = []
    secrets: set[str] = set()
    for event in database.stream(_CANDIDATES, [HINT_PATTERN]):
        body = orjson.loads(event.pop("body"))
        # A value that is only probably a credential is masked, but is not reported as one.
        secrets |= {secret for _, _, secret in find_credentials(body, guess=True)}
        if found := list(find_credentials(body)):
            places = (f"{kind} in {redact(field) or 'a key'}" for field, kind, _ in found)
            rows.append(event | {"places": ", ".join(dict.fromkeys(places))})
    database.create("credentials", _COLUMNS, rows)
    return Mask(secrets)
