"""Hiding a ledger's credentials in what we compose."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from oag_forensics.ledger.credentials import REDACTED, Span, redact, redact_also
from oag_forensics.store.database import Row

if TYPE_CHECKING:
    import pandas as pd

_SHORTEST_TO_SEEK, _UNMISTAKABLE = 4, 8
_WITHIN_A_WORD = re.compile("[A-Za-z0-9]")
# These hold only words of ours. Every other column is masked, so a new one cannot leak.
_OWN_COLUMNS = frozenset(
    ("code", "findings", "guard", "lane", "outcome", "related_by", "verdict"),
)


class Mask:
    """Hides what looks like a credential, and each one that was found wherever else it stands."""

    def __init__(self, secrets: Collection[str] = ()) -> None:
        # One that has a shape of its own is found again by that shape.
        shapeless = {s for s in secrets if len(s) >= _SHORTEST_TO_SEEK and redact(s) != REDACTED}
        self._known = _Secrets(shapeless) if shapeless else None
        self._hide_text = lru_cache(maxsize=4096)(self._hide)  # rows repeat their texts

    def __call__(self, value: Any) -> Any:
        """Text or JSON data that came from the ledger, its keys included."""
        return self._hide_text(value) if isinstance(value, str) else self._hide(value)

    @property
    def knows_secrets(self) -> bool:
        """Whether it hides any text that has not the shape of a credential."""
        return self._known is not None

    def knows_a_secret_in(self, value: Any) -> bool:
        return self._known is not None and self._hide(value) != redact(value)

    def row(self, row: Row) -> Row:
        """A row of ours. A password such as "code" must not change its keys or our own words."""
        return {name: value if name in _OWN_COLUMNS else self(value) for name, value in row.items()}

    def frame(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        masked = frame.copy()
        for name in set(frame.select_dtypes(["object", "string"])) - _OWN_COLUMNS:
            masked[name] = frame[name].map(lambda v: self(v) if isinstance(v, str) else v)
        return masked

    def _hide(self, value: Any) -> Any:
        return redact_also(value, self._known.places_in if self._known else None)


class _Secrets:
    """Finds them by their first characters, so a search takes no longer for many than for few."""

    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for secret in secrets:
            self._lengths[secret[:_SHORTEST_TO_SEEK]].add(len(secret))
        places = ("".join(set(characters)) for characters in zip(*self._lengths, strict=True))
        self._may_start = re.compile(f"(?=({''.join(f'[{re.escape(p)}]' for p in places)}))")

    def places_in(self, text: str) -> Iterator[Span]:
        for found in self._may_start.finditer(text):
            for length in self._lengths.get(found[1], ()):
                start, end = found.start(), found.start() + length
                is_secret = end <= len(text) and text[start:end] in self._secrets
                # A short one only as a word of its own: "1234" must not be cut out of every digest.
                if is_secret and (length >= _UNMISTAKABLE or _stands_alone(text, start, end)):
                    yield start, end


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not _WITHIN_A_WORD.search(text[max(0, start - 1) : start] + text[end : end + 1])
