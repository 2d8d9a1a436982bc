"""What every scenario needs: a clock that is told the time, demo keys, and a case file."""

import hashlib
import shutil
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import oag_forensics as oag
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import make_seal
from oag_forensics.runtime import Approver

PEOPLE = [f"{name}@example" for name in ("ana", "gus", "lee", "mia", "sam")]
LABEL = "# Synthetic sample: every name, amount and model is invented.\n"


def day(month, number):
    return datetime(2026, month, number, tzinfo=UTC)


def short_hash(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def demo_key(name):
    """Anyone can derive these keys, so they prove nothing outside the samples."""
    seed = hashlib.sha256(f"oag-forensics demo key: {name}".encode()).digest()
    return oag.SigningKey(Ed25519PrivateKey.from_private_bytes(seed))


KEYRING = oag.Keyring(
    [
        TrustedKey(id="runtime", public_key=demo_key("runtime").public),
        TrustedKey(id="audit", public_key=demo_key("audit").public, role="sealer"),
        *(
            TrustedKey(id=name, public_key=demo_key(name).public, role="approver", actor=name)
            for name in PEOPLE
        ),
    ]
)


class Clock:
    def __init__(self):
        self.now = day(7, 1)

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += timedelta(milliseconds=round(seconds * 1000))


class Stage:
    """A ledger being written in a scratch folder."""

    def __init__(self, scratch):
        self.clock, self.payloads = Clock(), scratch / "payloads"
        self._shared = {"keys": KEYRING, "fsync": False, "clock": self.clock}
        self.writer = oag.Writer(
            scratch, demo_key("runtime"), writer_id="worker-1", first_run_number=1, **self._shared
        )
        self.approvers = {
            name: Approver(scratch, demo_key(name), payloads=self.payloads, **self._shared)
            for name in PEOPLE
        }


@contextmanager
def open_stage():
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(Path(scratch))
        yield stage
        for each in (stage.writer, *stage.approvers.values()):
            each.close()


def seal_of(ledger, at):
    with oag.load(ledger, fresh=True, progress=False) as case:
        heads = case.sql("""
            select run_id, max(sequence) as sequence, arg_max(digest, sequence) as digest
            from events group by all order by run_id
        """)
    return make_seal(heads.to_dict("records"), at, demo_key("audit"), KEYRING)


def publish(
    folder, about, ledger, *, name="events.jsonl", seal=None, payloads=None, policy="policy.toml"
):
    for generated in ("ledger", "payloads"):
        shutil.rmtree(folder / generated, ignore_errors=True)
    (folder / "ledger").mkdir(parents=True)
    (folder / "ledger" / name).write_bytes(ledger)
    keys = "\n".join(key.to_toml() for key in KEYRING.keys)
    warning = "# Demo keys from a public seed. Keep a real keyring away from its ledger.\n\n"
    (folder / "keys.toml").write_text(LABEL + warning + keys, newline="\n")
    case = f'{LABEL}# {about}\nledger = "ledger"\nkeys = "keys.toml"\npolicy = "{policy}"\n'
    if seal:
        (folder / "audit.seal").write_bytes(seal)
        case += 'seals = ["audit.seal"]\n'
    if payloads:
        shutil.copytree(payloads, folder / "payloads")
        case += 'payloads = "payloads"\n'
    (folder / "case.toml").write_text(case, newline="\n")
