"""Deciding whether two names mean the same person."""

import unicodedata


def person_key(name: str) -> str:
    """The form in which actors are compared. `Ana@example ` and `ana@example` are one person."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def is_same_person(name: str, other: str) -> bool:
    return person_key(name) == person_key(other)
