"""Builds ledgers, honest or not, with none of the product's own signing or canonical code."""

import base64
import hashlib
import json
from datetime import UTC, datetime, timedelta

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import oag_forensics as oag

START = datetime(2026, 7, 1, tzinfo=UTC)
ABSENT = object()


def private(name):
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest())


def pem(name):
    return (
        private(name)
        .public_key()
        .public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        .decode()
    )


def body(event):
    return rfc8785.dumps({name: value for name, value in event.items() if name != "signature"})


def digest(event):
    return "sha256:" + hashlib.sha256(body(event)).hexdigest()


def signed(event, key="runtime"):
    return event | {"signature": base64.b64encode(private(key).sign(body(event))).decode()}


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def chain(run_id, steps, start=0):
    """Sign and link `steps`. A step's `by` names its key, and ABSENT leaves a field out."""
    events = []
    for sequence, step in enumerate(steps):
        fields = dict(step)
        key = fields.pop("by", "runtime")
        event = {
            "run_id": run_id,
            "sequence": sequence,
            "actor": "gus",
            "key_id": key,
            "timestamp": at(start + sequence),
            "previous_digest": digest(events[-1]) if events else None,
        } | fields
        events.append(signed({k: v for k, v in event.items() if v is not ABSENT}, key))
    return events


def run(number, length=5, run_id=None, **every):
    """A closed run, numbered by its writer."""
    steps = [
        {"type": "run.started", "writer_id": "w", "run_number": number},
        *({"type": "note", "text": f"step {n}"} for n in range(1, length - 1)),
        {"type": "run.completed"},
    ]
    return chain(run_id or f"r{number}", [step | every for step in steps], start=number * 1000)


def lines(events):
    return b"".join(json.dumps(event).encode() + b"\n" for event in events)


def found(case):
    """The findings as sorted (code, run, sequence)."""
    rows = case._ledger.database.rows("select code, run_id, sequence from findings order by all")
    return [tuple(row.values()) for row in rows]


class Forge:
    def __init__(self, folder):
        self.folder = folder
        self.ledger = folder / "ledger"
        self.ledger.mkdir(exist_ok=True)
        self.keys = self.keyring()

    def keyring(self, **settings):
        """A runtime key, a sealer and three approvers. `settings` adds to an entry or makes one."""
        entries = {"runtime": "", "audit": 'role = "sealer"'} | {
            name: f'role = "approver"\nactor = "{name}"' for name in ("ana", "lee", "gus")
        }
        for name, text in settings.items():
            entries[name] = f"{entries.get(name, '')}\n{text}"
        path = self.folder / "keys.toml"
        path.write_text(
            "".join(
                f'[[keys]]\nid = "{name}"\npublic_key = """{pem(name)}"""\n{text}\n'
                for name, text in entries.items()
            )
        )
        return path

    def write(self, content, name="events.jsonl"):
        path = self.ledger / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else lines(content))
        return path

    def seal(self, events, seconds=10**6, key="audit", name="audit.seal"):
        heads = {event["run_id"]: event for event in events}
        runs = [
            {"run_id": run_id, "sequence": event["sequence"], "digest": digest(event)}
            for run_id, event in heads.items()
        ]
        seal = {"type": "seal", "sealed_at": at(seconds), "key_id": key, "runs": runs}
        path = self.folder / name
        path.write_text(json.dumps(signed(seal, key)))
        return path

    def load(self, content=None, **options):
        if content is not None:
            self.write(content)
        return oag.load(self.ledger, **{"keys": self.keys, "fresh": True} | options)
