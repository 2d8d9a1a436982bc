"""Finding the profile that fits a ledger which does not verify. It is only ever suggested."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import get_args

import tomli_w

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MalformedError
from oag_forensics.ledger.formats.profiles import Encoding, Profile, decoded
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.signed import Fields, parse_object

_SIGNATURE_BYTES = range(64, 73)  # Ed25519, and P-256 in DER
_MOST_TRIED = 5
_SHA256_DIGITS = 64
_ALIASES = {
    "run_id": "runid run chainid sessionid traceid streamid executionid",
    "sequence": "seq seqno sequencenumber index idx n position counter",
    "type": "eventtype event kind",
    "actor": "actorid user userid principal subject who",
    "timestamp": "ts time at createdat occurredat",
    "key_id": "keyid kid",
}


def suggest_profile(lines: list[bytes], keyring: Keyring) -> str | None:
    """As TOML. The signatures and links are tried; the other fields' names are guessed."""
    events = {}
    for line in lines:
        with suppress(MalformedError, LimitError):
            events[line] = parse_object(line)
    if (signing := next(_signings(events, keyring), None)) is None:
        return None
    profile = _with_links(signing, events)
    names = _guessed_names(list(events.values())) | profile.fields
    settings = profile.model_dump(exclude_defaults=True, exclude={"fields"})
    if renamed := {ours: theirs for ours, theirs in names.items() if ours != theirs}:
        settings["fields"] = renamed
    return tomli_w.dumps(settings) or None


def _signings(events: dict[bytes, Fields], keyring: Keyring) -> Iterator[Profile]:
    """The choices under which a named key verifies one of the first events."""
    for line, fields in list(events.items())[:_MOST_TRIED]:
        texts = [(name, value) for name, value in fields.items() if type(value) is str][:200]
        for (name, value), encoding in product(texts, get_args(Encoding)):
            if len(decoded(value, encoding)) not in _SIGNATURE_BYTES:
                continue
            for body, signs in product(("rfc8785", "as_written"), ("body", "sha256")):
                choices = {"body": body, "signs": signs, "encoding": encoding}
                profile = Profile.model_validate(choices | {"fields": {"signature": name}})
                if _fits(profile, events, line, keyring):
                    yield profile


def _fits(profile: Profile, events: dict[bytes, Fields], line: bytes, keyring: Keyring) -> bool:
    def verifies(profile: Profile, text: bytes) -> bool:
        with suppress(MalformedError):
            _, message, signature, _ = profile.unwrap(text)
            return any(key.public_key.verifies(message, signature) for key in keyring.keys)
        return False

    # One line can fit by luck: base64 with no + or / is base64url too. So most of them must.
    return verifies(profile, line) and 2 * sum(verifies(profile, each) for each in events) > len(
        events
    )


def _with_links(signing: Profile, events: dict[bytes, Fields]) -> Profile:
    for covers in ("body", "event"):
        profile, hashes = signing.model_copy(update={"link_covers": covers}), set()
        for line in events:
            with suppress(MalformedError):
                hashes.add(profile.unwrap(line).sha256)
        for name, value in (member for fields in events.values() for member in fields.items()):
            if type(value) is str and value[-_SHA256_DIGITS:] in hashes:
                found = {
                    "digest_prefix": value[:-_SHA256_DIGITS],
                    "fields": profile.fields | {"previous_digest": name},
                }
                return profile.model_copy(update=found)
    return signing


def _guessed_names(events: list[Fields]) -> dict[str, str]:
    theirs = {name.replace("_", "").replace("-", "").casefold(): name for e in events for name in e}
    return {
        ours: found
        for ours, aliases in _ALIASES.items()
        if (
            found := next(
                filter(None, map(theirs.get, [ours.replace("_", ""), *aliases.split()])), None
            )
        )
    }
