"""Ledgers that another runtime signed, read through a profile."""

import base64
import hashlib
import json
import tomllib
from itertools import product

import pytest
import rfc8785

import oag_forensics as oag
from oag_forensics.ledger.formats.profiles import Profile
from tests.conftest import VECTORS
from tests.forge import found, private, run

ENCODERS = {
    "base64": lambda raw: base64.b64encode(raw).decode(),
    "base64url": lambda raw: base64.urlsafe_b64encode(raw).decode().rstrip("="),
    "hex": bytes.hex,
}


def their_ledger(body, link_covers, signs, encoding, place=9, run_id="r"):
    """Another runtime's chain, with its signature at `place` among the members."""
    form = rfc8785.dumps if body == "rfc8785" else lambda event: json.dumps(event).encode()
    lines, previous = [], ""
    for number, kind in enumerate(["run.started", *["note"] * 4, "run.completed"]):
        event = {
            "run_id": run_id,
            "seq": number,
            "type": kind,
            "user": "gus",
            "prev": previous,
            "meta": {"sig": "x"},
        }
        message = hashlib.sha256(form(event)).digest() if signs == "sha256" else form(event)
        members = list(event.items())
        members.insert(place, ("sig", ENCODERS[encoding](private("runtime").sign(message))))
        previous = hashlib.sha256(
            form(dict(members) if link_covers == "event" else event)
        ).hexdigest()
        lines.append(json.dumps(dict(members)).encode() + b"\r\n")
    return b"".join(lines)


def test_the_conformance_vector(cli, monkeypatch):
    monkeypatch.chdir(VECTORS / "profile")
    expected = json.loads((VECTORS / "profile" / "expected.json").read_text())
    result = json.loads(cli("verify", *expected["arguments"], "--json").stdout)
    [finding], [wanted] = result["findings"], expected["findings"]
    assert (result["verdict"], wanted.items() <= finding.items()) == ("broken", True)

    unnamed = cli("verify", "ledger", "--keys", "keys.toml")
    assert (unnamed.returncode, '\nbody = "as_written"\n' in unnamed.stderr) == (2, True)


CHOICES = list(product(["rfc8785", "as_written"], ["body", "event"], ["body", "sha256"], ENCODERS))


@pytest.mark.parametrize(("number", "choices"), list(enumerate(CHOICES)), ids=str)
def test_the_suggested_profile_fits_and_applies_only_when_named(forge, number, choices):
    ledger = their_ledger(*choices, place=[0, 3, 9, 1][number % 4])
    with pytest.raises(oag.InputError, match="Save the profile below") as unnamed:
        forge.load(ledger)
    (profile := forge.folder / "p.toml").write_text(*unnamed.value.__notes__)
    assert tomllib.loads(profile.read_text())["fields"]["previous_digest"] == "prev"

    edited = their_ledger(*choices, run_id="s").replace(b'"seq": 2,', b'"seq": 2, "a": 1,')
    case = forge.load(ledger + edited, profile=profile)
    assert found(case) == [("bad_signature", "s", 2)]
    runs = case._ledger.tables.events.rows("select verdict, actor from runs where run_id = 'r'")
    assert runs == [{"verdict": "intact", "actor": "gus"}]


def test_no_profile_is_suggested_for_the_wrong_keys(forge):
    forge.keys.write_text(oag.SigningKey.generate().public.pem)
    with pytest.raises(oag.InputError, match="needs its keys and a --profile"):
        forge.load(their_ledger(*CHOICES[5]))


def test_a_profile_is_suggested_with_the_verdict_where_the_lines_are_events(forge):
    case = forge.load([e | {"signature": base64.b64decode(e["signature"]).hex()} for e in run(1)])
    assert 'encoding = "hex"' in repr(case)


def test_a_malformed_line_is_assigned_to_its_run_under_the_profiles_names(forge):
    (profile := forge.folder / "p.toml").write_text('fields = {run_id = "job", sequence = "seq"}')
    event = {"job": "r", "seq": 0, "type": "run.completed", "actor": "gus", "signature": ""}
    case = forge.load([event, event | {"seq": 1, "actor": None}], profile=profile)
    assert ("malformed", "r", 1) in found(case)


def test_a_mistake_in_a_profile_is_named(forge):
    (profile := forge.folder / "p.toml").write_text('fields.sequense = "seq"')
    with pytest.raises(oag.InputError, match="did you mean 'sequence'"):
        forge.load(b"", profile=profile)


@pytest.mark.parametrize("name", ["policy_digest", "contract_digest", "input_digest"])
def test_digests_are_read_under_our_prefix_but_links_stay(name):
    event = {"run_id": "r", "sequence": 2, "type": "note", "actor": "gus", "signature": ""}
    line = json.dumps(event | {name: "a" * 64, "previous_digest": "b" * 64}).encode()
    fields = Profile(digest_prefix="").read(json.loads(line), line).fields
    assert (fields[name], fields["previous_digest"]) == ("sha256:" + "a" * 64, "b" * 64)
