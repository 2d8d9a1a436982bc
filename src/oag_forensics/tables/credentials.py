"""The credentials that a ledger holds, and hiding them in what we compose."""

import re
from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, Any

import orjson

from oag_forensics.database import Database
from oag_forensics.ledger.credentials import HINT_PATTERN, REDACTED, find_credentials, redact

if TYPE_CHECKING:
    import pandas as pd

_SUSPECTS = "select id, run_id, sequence, body from chain where regexp_matches(decode(body), ?)"
_COLUMNS = {"record": "bigint", "run_id": "text", "sequence": "bigint", "places": "text"}
_SHORTEST_TO_SEEK, _UNMISTAKABLE = 4, 8


def _pattern_for(secret: str) -> str:
    """A short one only as a word of its own: "1234" must not be cut out of every digest."""
    literal = re.escape(secret)
    return literal if len(secret) >= _UNMISTAKABLE else f"(?<![A-Za-z0-9]){literal}(?![A-Za-z0-9])"


class Mask:
    """Hides what looks like a credential, and each one that was found wherever else it stands."""

    def __init__(self, secrets: Collection[str] = ()) -> None:
        # One that has a shape of its own is found again by that shape.
        shapeless = {s for s in secrets if len(s) >= _SHORTEST_TO_SEEK and redact(s) == s}
        choices = "|".join(map(_pattern_for, sorted(shapeless, key=len, reverse=True)))
        self._known = re.compile(choices) if choices else None

    def __call__(self, value: Any) -> Any:
        return self._hide_known(redact(value)) if self._known else redact(value)

    def frame(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        texts = frame.select_dtypes(["object", "string"])
        hide = cache(self.__call__)
        return frame.assign(
            **{
                n: column.map(lambda v: hide(v) if isinstance(v, str) else v)
                for n, column in texts.items()
            }  # type: ignore[arg-type]
        )

    def _hide_known(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._hide_known(name): self._hide_known(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._hide_known(item) for item in value]
        return self._known.sub(REDACTED, value) if self._known and isinstance(value, str) else value


def find_all(database: Database) -> Mask:
    """Fill `credentials` with where they stand, in every run. The values stay out of the table."""
    rows, secrets = [], set()
    for event in database.stream(_SUSPECTS, [HINT_PATTERN]):
        if found := list(find_credentials(orjson.loads(event.pop("body")))):
            secrets |= {secret for _, _, secret in found}
            places = dict.fromkeys(
                f"{kind} in {redact(field) or 'a key'}" for field, kind, _ in found
            )
            rows.append(event | {"record": event["id"], "places": ", ".join(places)})
    database.create("credentials", _COLUMNS, rows)
    return Mask(secrets)
