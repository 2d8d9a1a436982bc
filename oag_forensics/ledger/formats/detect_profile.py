"""Finding a profile under which a ledger would verify. It is suggested, and never applied."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import get_args

import tomli_w

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MalformedError
from oag_forensics.ledger.formats.profiles import Profile
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.signed import Encoding, Fields, decode, parse_object

_SIGNATURE_BYTES = range(64, 73)  # Ed25519, and P-256 in DER
_LINES_SEARCHED = 5
_FIELDS_SEARCHED = 200
_SHA256_DIGITS = 64
# What other runtimes call our fields, in lower case and without "_" or "-". No signature or link
# can confirm these names, so the user is told to review the suggestion.
_USUAL_NAMES = {
    "run_id": "runid run chainid sessionid traceid streamid executionid",
    "sequence": "sequence seq seqno sequencenumber index idx n position counter",
    "type": "type eventtype event kind",
    "actor": "actor actorid user userid principal subject who",
    "timestamp": "timestamp ts time at createdat occurredat",
    "key_id": "keyid kid",
}

_Sample = dict[bytes, Fields]  # the first lines of a ledger, each with its parsed object


def suggest_profile(lines: list[bytes], keyring: Keyring) -> str | None:
    """The TOML of a profile under which most of these lines verify, if there is one."""
    sample: _Sample = {}
    for line in lines:
        with suppress(MalformedError, LimitError):
            sample[line] = parse_object(line)
    if (profile := next(_verifying_profiles(sample, keyring), None)) is None:
        return None
    profile = _with_link_settings(profile, sample)
    names = _guessed_names(sample) | profile.fields
    settings = profile.model_dump(exclude_defaults=True, exclude={"fields"})
    if renamed := {ours: theirs for ours, theirs in names.items() if ours != theirs}:
        settings["fields"] = renamed
    return tomli_w.dumps(settings) or None


def _verifying_profiles(sample: _Sample, keyring: Keyring) -> Iterator[Profile]:
    """Try every way of signing, on each field that decodes to bytes of a signature's length."""
    for line, parsed in islice(sample.items(), _LINES_SEARCHED):
        texts = [name for name, value in parsed.items() if type(value) is str][:_FIELDS_SEARCHED]
        for name, encoding, body, signs in product(
            texts, get_args(Encoding), ("rfc8785", "as_written"), ("body", "sha256")
        ):
            if len(decode(parsed[name], encoding)) not in _SIGNATURE_BYTES:
                continue
            settings = {"body": body, "signs": signs, "encoding": encoding}
            profile = Profile.model_validate(settings | {"fields": {"signature": name}})
            # Try one line first, for speed. One is not proof: its base64 may also be base64url.
            if all(_verifies_most(profile, lines, keyring) for lines in ({line: parsed}, sample)):
                yield profile


def _verifies_most(profile: Profile, sample: _Sample, keyring: Keyring) -> bool:
    verified = sum(
        any(key.public_key.verifies(message, signature) for key in keyring.keys)
        for message, signature, _ in _signatures(profile, sample)
    )
    return 2 * verified > len(sample)


def _with_link_settings(profile: Profile, sample: _Sample) -> Profile:
    """Look for a field whose value ends in the hash of one of the lines: that is the link."""
    for covers in ("body", "event"):
        linking = profile.model_copy(update={"link_covers": covers})
        hashes = {link_hash for _, _, link_hash in _signatures(linking, sample)}
        for name, value in (member for parsed in sample.values() for member in parsed.items()):
            if type(value) is str and value[-_SHA256_DIGITS:] in hashes:
                prefix, fields = value[:-_SHA256_DIGITS], profile.fields | {"previous_digest": name}
                return linking.model_copy(update={"digest_prefix": prefix, "fields": fields})
    return profile


def _signatures(profile: Profile, sample: _Sample) -> Iterator[tuple[bytes, bytes, str]]:
    for line, parsed in sample.items():
        with suppress(MalformedError):
            yield profile.take_signature(parsed.copy(), line)


def _guessed_names(sample: _Sample) -> dict[str, str]:
    names = (name for parsed in sample.values() for name in parsed)
    theirs = {name.replace("_", "").replace("-", "").casefold(): name for name in names}
    return {
        ours: found[0]
        for ours, usual in _USUAL_NAMES.items()
        if (found := [theirs[name] for name in usual.split() if name in theirs])
    }
