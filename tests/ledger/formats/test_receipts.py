"""Agent Receipts, written by the protocol's own SDK."""

import base64
import hashlib
import json
from itertools import product

import obsigna
import pytest
import rfc8785
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from obsigna.receipt import create, rotation, types

import oag_forensics as oag
from oag_forensics.ledger.canonical import canonical
from oag_forensics.ledger.formats.receipts import ReceiptFormat
from oag_forensics.ledger.signed import parse_object
from tests.conftest import outside
from tests.forge import found, lines

OLD, NEW, NEWER = (obsigna.generate_key_pair() for _ in range(3))
DROPPED = "agent_receipts.events_dropped"


def key_rotation_of(old, new):
    old_raw, new_raw = (rotation.pem_to_ed25519_raw(key.public_key) for key in (old, new))
    return types.KeyRotation(
        event_type="key_rotated",
        new_public_key="u" + base64.urlsafe_b64encode(new_raw).decode().rstrip("="),
        old_key_fingerprint=rotation.key_fingerprint(old_raw),
        new_key_fingerprint=rotation.key_fingerprint(new_raw),
        old_algorithm="ed25519",
        new_algorithm="ed25519",
        signed_with="old",
    )


def receipts(*steps, chain_id="c"):
    """One signed receipt for each step, which holds the settings that differ from the defaults."""
    previous = None
    for number, step in enumerate(steps, 1):
        unsigned = obsigna.create_receipt(
            create.CreateReceiptInput(
                issuer=types.Issuer(
                    id=step.get("issuer", "did:agent:a"), runtime=step.get("runtime")
                ),
                principal=types.Principal(id="did:user:gus"),
                action=create.ActionInput(
                    type=step.get("tool", "payments.refund"),
                    risk_level="high",
                    idempotency_key=step.get("idempotency_key"),
                ),
                outcome=types.Outcome(status=step.get("status", "success")),
                chain=types.Chain(
                    sequence=number, previous_receipt_hash=previous, chain_id=chain_id
                ),
                terminal=step.get("terminal", number == len(steps)),
            )
        )
        unsigned.credentialSubject.key_rotation = step.get("rotation")
        if "drop_count" in step:
            lost = types.EmitterMetadata(drop_count=step["drop_count"])
            unsigned.credentialSubject.action.emitter_metadata = lost
        receipt = obsigna.sign_receipt(
            unsigned, step.get("key", OLD).private_key, "did:agent:a#key"
        )
        previous = obsigna.hash_receipt(receipt)
        yield receipt.model_dump(by_alias=True, exclude_none=number % 2 == 0)


@pytest.fixture
def load(forge):
    forge.keys.write_text(OLD.public_key)
    return lambda chain, **options: forge.load(lines(chain), **options)


def test_receipts_can_be_queried_measured_and_audited_like_native_events(load, forge):
    chain = list(
        receipts({"status": "failure", "idempotency_key": "k"}, {"idempotency_key": "k"}, {})
    )
    (policy := forge.folder / "p.toml").write_text(
        'tools."payments.refund" = {gate = "owner", owners = ["ana"]}'
    )
    case = load(chain, policy=policy)
    assert (case.verdict, list(case.runs.outcome), json.loads(case.raw("c", 2))) == (
        "intact",
        ["completed"],
        chain[1],
    )
    assert "only retries: 1 idempotency key" in repr(case)
    assert list(case.metrics().tools[["attempts", "failures"]].iloc[0]) == [3, 1]
    assert "payments.refund" in repr(case.run("c"))
    audit = case.audit()
    assert (audit.findings.empty, audit.controls.set_index("code").result["approval_missing"]) == (
        True,
        "not tested",
    )


def findings_by_chain(case, count):
    """The (code, sequence) of each finding, for the chains that are named 0, 1, 2 and so on."""
    by_chain = [[] for _ in range(count)]
    for code, chain_id, sequence in found(case):
        by_chain[int(chain_id)].append((code, sequence))
    return by_chain


LAST_IS_MALFORMED = [("malformed", 3), ("open_run", 2)]
CHANGES = [
    (lambda chain: chain.pop(), [("open_run", 2)]),
    (lambda chain: chain.pop(0), [("missing_events", 2)]),
    (lambda chain: chain[2].update(added=1), [("bad_signature", 3)]),
    (lambda chain: chain[1]["credentialSubject"]["action"].update(added=1), [("bad_signature", 2)]),
    (lambda chain: chain[2].update(added=None), []),
    *(
        (change, LAST_IS_MALFORMED)
        for change in (
            lambda chain: chain[2]["proof"].update(created={"hidden": "note"}),
            lambda chain: chain[2]["proof"].update(added=1),
            lambda chain: chain[2]["proof"].update(added=None),
            lambda chain: chain[2]["issuer"].update(id=7),
            lambda chain: chain[2]["credentialSubject"]["action"].update(idempotency_key=7),
            lambda chain: chain[2]["credentialSubject"]["chain"].update(terminal="yes"),
            lambda chain: chain[2]["credentialSubject"].update(outcome=7),
        )
    ),
]


def test_each_change_to_a_chain_gives_its_finding(load):
    ledger = []
    for number, (change, _) in enumerate(CHANGES):
        change(chain := list(receipts({}, {}, {}, chain_id=str(number))))
        ledger += chain
    assert findings_by_chain(load(ledger), len(CHANGES)) == [expected for _, expected in CHANGES]
    assert found(load([])) == [("no_events", None, None)]


ROTATES = {"rotation": key_rotation_of(OLD, NEW)}
RULES = [
    ([{"terminal": True}, {}], [("broken_link", 2)]),
    ([{}, {"issuer": "did:agent:other"}], [("broken_link", 2)]),
    ([{}, ROTATES, {"key": NEW, "rotation": key_rotation_of(NEW, NEWER)}, {"key": NEWER}], []),
    ([ROTATES, {"key": OLD}], [("bad_signature", 2)]),
    ([{}, {"key": NEW}, ROTATES, {"key": NEW}], [("unknown_key", 2)]),
    (
        [{}, {"key": NEW, "rotation": key_rotation_of(NEW, NEWER)}, {"key": NEWER}],
        [("bad_signature", 2), ("unknown_key", 3)],
    ),
    ([{"rotation": key_rotation_of(NEWER, NEW)}, {"key": NEW}], [("key_not_valid", 1)]),
]


@pytest.mark.parametrize("order", [1, -1])
def test_terminal_issuer_and_rotation_rules_hold_in_any_line_order(load, order):
    chains = (receipts(*steps, chain_id=str(number)) for number, (steps, _) in enumerate(RULES))
    case = load([receipt for chain in chains for receipt in chain][::order])
    assert findings_by_chain(case, len(RULES)) == [expected for _, expected in RULES]


def test_a_revoked_key_stays_revoked_when_a_chain_rotates_to_it(load, forge):
    entry = '[[keys]]\nid = "{}"\npublic_key = """{}"""\n'
    revoked = "revoked_at = 2026-01-01T00:00:00Z"
    forge.keys.write_text(
        entry.format("old", OLD.public_key) + entry.format("new", NEW.public_key) + revoked
    )
    assert found(load(receipts(ROTATES, {"key": NEW}))) == [("key_not_valid", "c", 2)]


@pytest.mark.parametrize(
    ("name", "findings"), [("terminal_chain", {}), ("retried_chain", {"open_run": 1})]
)
def test_the_protocols_published_chains_verify(name, findings):
    folder = outside("agent-receipts")
    integrity = oag.load(folder / f"{name}.jsonl", keys=folder / f"{name}.pem").integrity
    assert (integrity.finding_counts, integrity.verified_events) == (findings, integrity.lines.read)
    assert integrity.repeated_receipt_keys == (name == "retried_chain")


def test_the_protocols_published_hashes_and_canonical_forms_match():
    vectors = json.loads((outside("agent-receipts") / "canonicalization_vectors.json").read_bytes())
    for vector in vectors["canonicalization_vectors"]:
        assert canonical(vector["input"]).decode() == vector["canonical"], vector["name"]
    hashed = {
        vector["name"]: vector for vector in vectors["receipt_hash_vectors"] if "receipt" in vector
    }
    assert hashed
    for name, vector in hashed.items():
        expected = hashed.get(vector["expectedHash"].removeprefix("SAME_AS_"), vector)[
            "expectedHash"
        ]
        proof = {"proof": {"type": "Ed25519Signature2020", "proofValue": "u"}}
        line = json.dumps(vector["receipt"] | proof).encode()
        assert ReceiptFormat().read(parse_object(line), line).digest == expected, name


def test_only_receipts_with_one_tool_and_one_key_are_one_action(load):
    keyed = {"idempotency_key": "k"}
    case = load(receipts(keyed, keyed, keyed | {"tool": "mail.send"}, {}, {}))
    ids = list(case.sql("select action_id from events order by sequence").action_id)
    assert (ids[0] == ids[1], len(set(ids))) == (True, 4)


def test_a_key_with_several_roles_is_rotated_to_as_a_runtime_key(load, forge):
    entry = '[[keys]]\nid = "{}"\npublic_key = """{}"""\nrole = "{}"\n'
    keys = entry.format("old", OLD.public_key, "runtime")
    keys += entry.format("seals", NEW.public_key, "sealer")
    forge.keys.write_text(keys)
    assert found(load(receipts(ROTATES, {"key": NEW}))) == [("key_not_valid", "c", 2)]
    forge.keys.write_text(keys + entry.format("new", NEW.public_key, "runtime"))
    assert found(load(receipts(ROTATES, {"key": NEW}))) == []


RUNTIME = {"usage": {"tokens": 12, "tier": None, "calls": [{"id": None}]}, "region": None}


def test_nulls_that_the_sdk_signs_verify_and_are_shown(load):
    steps = {"runtime": RUNTIME}, ROTATES | {"runtime": RUNTIME}
    later = (
        {"key": NEW, "rotation": key_rotation_of(NEW, NEWER), "runtime": RUNTIME},
        {"key": NEWER},
    )
    case = load(receipts(*steps, *later))
    assert (found(case), case.integrity.verified_events) == ([], 4)
    shown = json.loads(case.sql("select body from events where sequence = 1").body[0])
    assert shown["receipt"]["issuer"]["runtime"] == {"usage": RUNTIME["usage"]}


def test_a_change_among_signed_nulls_is_caught(load):
    changes = [
        lambda usage: usage.pop("tier"),
        lambda usage: usage.update(tier="free"),
        lambda usage: usage.update(tokens=None),
        lambda usage: usage.update(added=None),
    ]
    ledger, expected = [], []
    for number, (change, place) in enumerate(product(changes, [1, 2])):
        chain = list(receipts(*[{"runtime": RUNTIME}] * 3, chain_id=str(number)))
        change(chain[place]["issuer"]["runtime"]["usage"])
        ledger += chain
        expected.append((str(number), place + 1))
    case = load(ledger)
    assert (sorted(each[1:] for each in found(case)), case.runs.trusted.any()) == (expected, False)


def test_an_issuer_may_sign_and_link_receipts_as_they_stand(load):
    chain, previous = list(receipts({"runtime": RUNTIME}, {}, {})), None
    key = load_pem_private_key(OLD.private_key.encode(), None)
    for receipt in chain:
        receipt["credentialSubject"]["chain"]["previous_receipt_hash"] = previous
        form = rfc8785.dumps({name: value for name, value in receipt.items() if name != "proof"})
        signature = base64.urlsafe_b64encode(key.sign(form)).decode().rstrip("=")
        receipt["proof"]["proofValue"] = f"u{signature}"
        previous = f"sha256:{hashlib.sha256(form).hexdigest()}"
    assert found(load(chain)) == []
    assert found(load(chain, keys=None)) == [("unknown_key", "c", 1)]


@pytest.mark.parametrize(
    ("step", "loss", "kind"),
    [
        ({"tool": DROPPED, "drop_count": 37}, "37 events", DROPPED),
        ({"tool": DROPPED}, "an unknown number of events", DROPPED),
        ({"drop_count": 1}, "1 event,", "tool.completed"),
    ],
)
def test_dropped_events_make_the_ledger_unproven(load, step, loss, kind):
    case = load(receipts({}, step, {}))
    assert (case.verdict, found(case)) == ("unproven", [("events_dropped", "c", 2)])
    assert f"it dropped {loss}" in repr(case)
    assert case.sql("select type from events where sequence = 2").type[0] == kind


@pytest.mark.parametrize("notice", [DROPPED, "agent_receipts.chain_interrupted"])
def test_the_signing_daemons_own_receipts_are_not_tool_calls(load, notice):
    case = load(receipts({}, {"tool": notice, "drop_count": 0}))
    calls = case.sql("select sequence from events where type ^@ 'tool.' or tool is not null")
    assert (case.verdict, list(calls.sequence)) == ("intact", [1])
