"""The credentials that a ledger holds."""

import orjson

from oag_forensics.ledger.credentials import HINT_PATTERN, find_credentials, redact
from oag_forensics.store.database import Database
from oag_forensics.store.masking import Mask

_SUSPECTS = "select id, run_id, sequence, body from chain where regexp_matches(decode(body), ?)"
_COLUMNS = {"record": "bigint", "run_id": "text", "sequence": "bigint", "places": "text"}


def find_all(database: Database) -> Mask:
    """Fill `credentials` with where they stand, in every run. The values stay out of the table."""
    rows = []
    secrets: set[str] = set()
    for event in database.stream(_SUSPECTS, [HINT_PATTERN]):
        body = orjson.loads(event.pop("body"))
        # A guess is enough to hide a value, but not to accuse a run.
        secrets |= {secret for _, _, secret in find_credentials(body, guess=True)}
        if found := list(find_credentials(body)):
            places = dict.fromkeys(
                f"{kind} in {redact(field) or 'a key'}" for field, kind, _ in found
            )
            rows.append(event | {"record": event["id"], "places": ", ".join(places)})
    database.create("credentials", _COLUMNS, rows)
    return Mask(secrets)
