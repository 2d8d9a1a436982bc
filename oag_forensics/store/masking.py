"""Hides a ledger's credentials in everything that is shown or exported."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

from oag_forensics.errors import InputError
from oag_forensics.ledger.credentials import (
    REDACTED,
    TextRange,
    find_credentials,
    redact,
    redact_also,
)
from oag_forensics.policy import Policy
from oag_forensics.recording.values import from_bytes
from oag_forensics.store.database import Row

if TYPE_CHECKING:
    import pandas as pd

_MIN_LENGTH = 4  # a shorter secret is too common a string to search for
_MIN_LENGTH_INSIDE_A_WORD = 8
_WITHIN_A_WORD = re.compile("[A-Za-z0-9]")
# These columns hold only our own fixed words. All others are masked, so a new one cannot leak.
_OWN_COLUMNS = {"code", "verdict", "status", "outcome", "findings", "exceptions"}
_OWN_COLUMNS |= {"guard", "lane", "related_by"}  # in an investigation's tables


class Mask:
    """Hides text that looks like a credential, and every copy of the known `secrets`."""

    def __init__(self, secrets: Collection[str] = ()) -> None:
        self._known = _Secrets.of(secrets)
        self._hide_text = lru_cache(maxsize=4096)(self._hide)  # rows repeat their texts

    def __call__(self, value: Any) -> Any:
        """Mask text or JSON data from the ledger, including the keys of objects."""
        if isinstance(value, str):
            return self._hide_text(value)
        masked = self._hide(value)
        if not isinstance(value, dict | list) or masked == value:
            return masked
        # A payload's secrets are not among the known ones, and it may repeat them in other fields.
        own = _Secrets.of({secret for _, _, secret in find_credentials(value, guess=True)})
        finders = [each.places_in for each in (self._known, own) if each]
        return redact_also(value, lambda text: (at for find in finders for at in find(text)))

    @property
    def knows_secrets(self) -> bool:
        """Whether it hides any secret that no pattern would recognise, such as a password."""
        return self._known is not None

    def finds_credential_in(self, data: bytes) -> bool:
        """Whether a payload or a line holds anything that would be masked."""
        value = from_bytes(data)
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
            # A run's policy is a payload too, where a key such as `reset_password =` is harmless.
            with suppress(InputError):
                line = Policy.parse(value, "a payload").line_with_credential()
                return line is not None or self._hide(value) != redact(value)
        return bool(self._hide(value) != value)

    def row(self, row: Row) -> Row:
        """Mask a query's row, but not its column names: a password could be the word "code"."""
        return {name: value if name in _OWN_COLUMNS else self(value) for name, value in row.items()}

    def frame(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        masked = frame.copy()
        for name in set(frame.select_dtypes(["object", "string"])) - _OWN_COLUMNS:
            masked[name] = frame[name].map(lambda v: self(v) if isinstance(v, str) else v)
        return masked

    def _hide(self, value: Any) -> Any:
        return redact_also(value, self._known.places_in if self._known else None)


class _Secrets:
    """Looks secrets up by their first characters, so a search for many is as quick as for few."""

    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for secret in secrets:
            self._lengths[secret[:_MIN_LENGTH]].add(len(secret))
        # A regex for the first characters: one character class for each position.
        classes = ("".join(set(characters)) for characters in zip(*self._lengths, strict=True))
        prefix = "".join(f"[{re.escape(characters)}]" for characters in classes)
        self._may_start = re.compile(f"(?=({prefix}))")

    @classmethod
    def of(cls, secrets: Collection[str]) -> Self | None:
        """None if none needs a search. One with a known pattern, such as an API key, does not."""
        no_pattern = {s for s in secrets if len(s) >= _MIN_LENGTH and redact(s) != REDACTED}
        return cls(no_pattern) if no_pattern else None

    def places_in(self, text: str) -> Iterator[TextRange]:
        for found in self._may_start.finditer(text):
            for length in self._lengths.get(found[1], ()):
                start, end = found.start(), found.start() + length
                is_secret = end <= len(text) and text[start:end] in self._secrets
                # A short secret must be a whole word, or "1234" would be cut out of many digests.
                is_long = length >= _MIN_LENGTH_INSIDE_A_WORD
                if is_secret and (is_long or _stands_alone(text, start, end)):
                    yield start, end


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not _WITHIN_A_WORD.search(text[max(0, start - 1) : start] + text[end : end + 1])
