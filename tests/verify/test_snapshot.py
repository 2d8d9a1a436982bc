"""A case is what was read at the load, whether or not its checks came from the cache."""

import gzip
import json
import zipfile
from datetime import datetime

import pytest

import oag_forensics as oag
from tests.forge import chain, lines, private, run

PAYMENT = chain(
    "unapproved",
    [
        {"type": "run.started", "writer_id": "w", "run_number": 2},
        {"type": "tool.completed", "tool": "pay", "input_digest": "d", "operation_id": "op"},
        {"type": "run.completed"},
    ],
)


def cached(source, **options):
    oag.load(source, **options).close()
    case = oag.load(source, **options)
    assert case.integrity.reused_lines
    return case


@pytest.mark.parametrize("load", [oag.load, cached])
def test_the_policy_keys_seals_and_profile_are_read_once(forge, load):
    forge.write(run(1) + PAYMENT)
    policy, profile = forge.folder / "policy.toml", forge.folder / "profile.toml"
    policy.write_text('tools.pay = { gate = "owner", owners = ["ana"] }')
    profile.write_text("")
    seal = forge.seal(run(1) + PAYMENT)
    case = load(forge.ledger, keys=forge.keys, policy=policy, seals=seal, profile=profile)
    policy.write_text('tools.pay = { gate = "automatic" }')
    for path in (forge.keys, seal, profile):
        path.unlink()
    audit = case.audit()
    assert "approval_missing" in set(audit.findings.code)
    checked = audit._results.integrity
    assert (checked.verdict, checked.sealed_runs, checked.reused_lines) == ("intact", 2, 0)


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl", bytes), ("a.jsonl.gz", gzip.compress)])
def test_an_audit_a_bundle_and_a_seal_cover_the_bytes_that_were_loaded(forge, name, pack):
    path = forge.write(pack(lines(run(1))), name)
    case = cached(forge.ledger, keys=forge.keys)
    with path.open("ab") as file:
        file.write(pack(lines(run(2))))
    forge.write(b"not an event\n", "new.jsonl")

    audit = case.audit()
    assert (audit.audited_runs, audit._results.integrity.files) == (1, case.integrity.files)
    case.bundle("r1", forge.folder / "r1.zip")
    with zipfile.ZipFile(forge.folder / "r1.zip") as bundle:
        assert bundle.read("ledger/events.jsonl") == lines(run(1))
    case.seal(oag.SigningKey(private("audit")), forge.folder / "a.seal")
    seal = json.loads((forge.folder / "a.seal").read_bytes())
    assert [head["run_id"] for head in seal["runs"]] == ["r1"]


def test_a_seal_is_dated_at_the_load_so_that_later_events_are_not_backdated(forge):
    with oag.Writer(forge.ledger, oag.SigningKey(private("runtime")), keys=forge.keys) as writer:
        writer.append(writer.start_run(actor="gus"), "run.completed", actor="gus")
        case = cached(forge.ledger, keys=forge.keys)
        writer.append(writer.start_run(actor="gus"), "run.completed", actor="gus")
    case.seal(oag.SigningKey(private("audit")), seal := forge.folder / "a.seal")
    sealed_at = datetime.fromisoformat(json.loads(seal.read_bytes())["sealed_at"])
    assert sealed_at == case.integrity.checked_at
    later = forge.load(seals=seal)
    assert (later.verdict, later.integrity.sealed_runs, len(later.runs)) == ("intact", 1, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_bytes(lines(run(1)).replace(b"step 1", b"step 9") + lines(run(2))),
        lambda path: path.write_bytes(lines(run(1)[:3])),
        lambda path: path.unlink(),
    ],
    ids=["edited", "cut", "removed"],
)
def test_a_change_to_the_bytes_that_were_loaded_is_refused(forge, change):
    path = forge.write(run(1))
    case = cached(forge.ledger, keys=forge.keys)
    change(path)
    with pytest.raises(oag.InputError, match=r"events\.jsonl.*load it again"):
        case.audit()


def test_an_audit_is_refused_if_a_payload_was_repaired_after_the_load(forge):
    store = oag.PayloadStore(forge.folder / "payloads")
    forge.write(run(1, input_digest=(digest := store.put(b"true"))))
    store.path_of(digest).write_bytes(b"false")
    case = cached(forge.ledger, keys=forge.keys, payloads=store.folder)
    store.put(b"true")
    with pytest.raises(oag.InputError, match="a payload has changed"):
        case.audit()


def test_a_loaded_bundle_can_be_audited_after_its_file_is_deleted(forge):
    forge.load(run(1)).bundle("r1", path := forge.folder / "r1.zip")
    case = cached(path, keys=forge.keys)
    path.unlink()
    assert case.audit().audited_runs == 1


def test_an_audit_covers_the_loaded_bytes_of_an_s3_ledger_that_has_grown(forge, bucket):
    bucket.put_object(Key="q3/a.jsonl", Body=lines(run(1)))
    case = cached("s3://evidence/q3", keys=forge.keys)
    bucket.put_object(Key="q3/a.jsonl", Body=lines(run(1) + run(2)))
    bucket.put_object(Key="q3/b.jsonl", Body=lines(run(3)))
    assert case.audit().audited_runs == 1
