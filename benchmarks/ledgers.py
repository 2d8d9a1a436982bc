"""Large synthetic ledgers: the runs of the `quarter` sample, copied under new ids and signed."""

import gzip
import hashlib
import json
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import oag_forensics as oag
from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.signed import wrap

QUARTER = Path(__file__).parent.parent / "sample_ledgers" / "quarter"
UNIQUE_TO_A_COPY = ("run_id", "replay_of", "writer_id", "idempotency_key", "operation_id")


@cache
def key(name):
    seed = hashlib.sha256(f"benchmark {name}".encode()).digest()
    return oag.SigningKey(Ed25519PrivateKey.from_private_bytes(seed))


@cache
def template():
    """The sample's events, unsigned, in order."""
    text = gzip.decompress((QUARTER / "ledger" / "events.jsonl.gz").read_bytes())
    events = [json.loads(line) for line in text.splitlines()]
    return [{name: value for name, value in e.items() if name != "signature"} for e in events]


def signed_lines(events, key_for=key):
    """Link and sign events that are in order within each run."""
    heads = defaultdict(lambda: None)
    for event in events:
        body = canonical(event | {"previous_digest": heads[event["run_id"]]})
        heads[event["run_id"]] = digest_of(body)
        yield wrap(body, key_for(event.get("key_id", "runtime")).sign(body))


def _copy(number):
    def copied(event):
        own = {name: f"{event[name]}-{number}" for name in UNIQUE_TO_A_COPY if name in event}
        digests = {
            name: digest_of(f"{event[name]}{number}".encode())
            for name in ("input_digest", "output_digest", "artifact_digest")
            if name in event
        }
        return event | own | digests

    return b"".join(signed_lines(map(copied, template())))


def write_keyring(folder, key_for=key):
    entries = [
        TrustedKey(id=each.id, role=each.role, actor=each.actor, public_key=key_for(each.id).public)
        for each in oag.Keyring.load(QUARTER / "keys.toml").keys
    ]
    (folder / "keys.toml").write_text("\n".join(entry.to_toml() for entry in entries))
    policy = json.dumps(str((QUARTER / "policy.toml").resolve()))
    (folder / "case.toml").write_text(f'ledger = "ledger"\nkeys = "keys.toml"\npolicy = {policy}\n')


def write_case(folder, at_least):
    """Returns the number of events, which is a whole number of copies."""
    copies = -(-at_least // len(template()))
    (folder / "ledger").mkdir(parents=True)
    with (folder / "ledger" / "events.jsonl").open("wb") as file, ProcessPoolExecutor() as pool:
        file.writelines(pool.map(_copy, range(copies)))
    write_keyring(folder)
    return copies * len(template())
