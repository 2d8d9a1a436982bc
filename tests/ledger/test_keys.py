import base64
import json
import pickle

import pytest
from cryptography.hazmat.primitives.asymmetric.utils import (
    decode_dss_signature,
    encode_dss_signature,
)

import oag_forensics as oag
from tests.forge import body, found, pem, run


@pytest.mark.parametrize("algorithm", ["ed25519", "p256"])
def test_a_saved_key_signs_what_its_public_key_verifies(tmp_path, algorithm):
    key = oag.SigningKey.generate(algorithm)
    key.save(tmp_path / "key.pem")
    signature = oag.SigningKey.load(tmp_path / "key.pem").sign(b"message")
    public = pickle.loads(pickle.dumps(key.public))
    assert public.verifies(b"message", signature)
    assert not public.verifies(b"massage", signature)
    assert not public.verifies(b"message", b"")


def test_bytes_cannot_move_between_signature_and_message():
    key = oag.SigningKey.generate()
    assert not key.public.verifies(b"sage", key.sign(b"message") + b"mes")


def test_a_signature_is_standard_base64(forge):
    events = run(1)
    respellings = [lambda s: s + "\n", lambda s: s.rstrip("="), lambda s: "!" + s, lambda s: "é"]
    for event, respell in zip(events[1:], respellings, strict=True):
        event["signature"] = respell(event["signature"])
    assert found(forge.load(events)) == [("bad_signature", "r1", n) for n in range(1, 5)]


ENTRY = f'[[keys]]\nid = "a"\npublic_key = """{pem("a")}"""\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "keys is missing"),
        ("[[keys]", "not valid TOML"),
        (ENTRY + "revoked = 2026-01-01T00:00:00Z", "keys.1..revoked; did you mean 'revoked_at'"),
        (ENTRY + "not_after = 2026-01-01", "not_after needs a date, a time and an offset"),
        (ENTRY + "not_after = 2026-01-01T00:00:00", "not_after needs a date, a time and an offset"),
        (ENTRY + "not_after = 2027", "a date, a time and an offset"),
        (ENTRY + 'role = "approver"', "needs the `actor`"),
        (ENTRY + 'actor = "ana"', "only for keys with role"),
        (ENTRY + 'role = "admin"', "'runtime', 'approver' or 'sealer'"),
        (ENTRY + ENTRY, "two keys with the id 'a'"),
        ('[[keys]]\nid = "a"\npublic_key = "abc"', "not a PEM public key"),
    ],
)
def test_a_keyring_mistake_is_named(tmp_path, text, cause):
    (tmp_path / "keys.toml").write_text(text)
    with pytest.raises(oag.InputError, match=cause):
        oag.Keyring.load(tmp_path / "keys.toml")


def test_a_private_key_is_refused_as_a_keyring(tmp_path):
    oag.SigningKey.generate().save(tmp_path / "key.pem")
    with pytest.raises(oag.InputError, match="private key"):
        oag.Keyring.load(tmp_path / "key.pem")


def test_a_keyring_saved_on_windows_and_indented(forge):
    text = "".join(f"  {line}\r\n" for line in forge.keys.read_text().splitlines())
    forge.keys.write_bytes(text.encode("utf-8-sig"))
    assert forge.load(run(1)).verdict == "intact"


def test_every_key_of_a_pem_file_is_used(forge):
    forge.keys.write_text(pem("other") + pem("runtime"))
    assert forge.load(run(1) + run(2, by="other")).verdict == "intact"


def test_a_revoked_key_is_revoked_under_each_of_its_ids(forge):
    alias = f'[[keys]]\nid = "old"\npublic_key = """{pem("runtime")}"""\n'
    forge.keys.write_text(f"{forge.keys.read_text()}{alias}revoked_at = 2026-01-01T00:00:00Z")
    assert list(forge.load(run(1)).sql("select status from events").status) == ["key_not_valid"] * 5


P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
P256_FORMS = {
    "DER": encode_dss_signature,
    "r and s": lambda r, s: r.to_bytes(32) + s.to_bytes(32),
    "r and minus s": lambda r, s: r.to_bytes(32) + (P256_ORDER - s).to_bytes(32),
}


@pytest.fixture
def with_p256(forge):
    """Signs an event or a seal again, with the P-256 key that now has both keys' ids."""
    key = oag.SigningKey.generate("p256")
    text = forge.keys.read_text()
    forge.keys.write_text(
        text.replace(pem("runtime"), key.public.pem).replace(pem("audit"), key.public.pem)
    )

    def sign(fields, form):
        signature = P256_FORMS[form](*decode_dss_signature(key.sign(body(fields))))
        return fields | {"signature": base64.b64encode(signature).decode()}

    return sign


@pytest.mark.parametrize("form", P256_FORMS)
def test_p256_events_and_seals_verify_in_each_form(forge, with_p256, form):
    events, seal = [with_p256(event, form) for event in run(1)], forge.seal(run(1))
    seal.write_text(json.dumps(with_p256(json.loads(seal.read_text()), form)))
    case = forge.load(events, seals=seal)
    assert (case.verdict, case.integrity.confirmed_runs) == ("intact", 1)
    events[1]["actor"] = "eve"
    events[3]["signature"] = base64.b64encode(bytes(64)).decode()
    assert found(forge.load(events)) == [("bad_signature", "r1", 1), ("bad_signature", "r1", 3)]


def test_one_event_with_several_valid_signatures_is_a_duplicate_not_a_fork(forge, with_p256):
    case = forge.load([with_p256(event, form) for event in run(1) for form in P256_FORMS])
    assert (case.verdict, case.integrity.finding_counts) == ("intact", {"duplicate": 10})
