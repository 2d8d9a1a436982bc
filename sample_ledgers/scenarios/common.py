"""What every scenario needs: a simulated clock, demo keys, and a way to write the sample."""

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
SYNTHETIC_LABEL = "# Synthetic sample: every name, amount and model is invented.\n"


def date_in_2026(month, number):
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
    """Simulated time, which moves only when a scenario sets it or sleeps."""

    def __init__(self):
        self.now = date_in_2026(7, 1)

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += timedelta(milliseconds=round(seconds * 1000))


class Workspace:
    """A temporary ledger with its writer, approvers, payload folder and clock."""

    def __init__(self, scratch):
        self.clock, self.payloads = Clock(), scratch / "payloads"
        options = {"keys": KEYRING, "fsync": False, "clock": self.clock}
        self.writer = oag.Writer(
            scratch, demo_key("runtime"), writer_id="worker-1", first_run_number=1, **options
        )
        self.approvers = {
            name: Approver(scratch, demo_key(name), payloads=self.payloads, **options)
            for name in PEOPLE
        }


@contextmanager
def open_workspace():
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch))
        yield workspace
        for each in (workspace.writer, *workspace.approvers.values()):
            each.close()


def seal_ledger(ledger, at):
    with oag.load(ledger, fresh=True, progress=False) as case:
        heads = case.sql("""
            select run_id, max(sequence) as sequence, arg_max(digest, sequence) as digest
            from events group by all order by run_id
        """)
    return make_seal(heads.to_dict("records"), at, demo_key("audit"), KEYRING)


def write_sample(folder, description, ledger, *, name="events.jsonl", seal=None, payloads=None):
    """Write a sample's ledger, keyring and case file, and its seal and payloads if it has them."""
    for generated in ("ledger", "payloads"):
        shutil.rmtree(folder / generated, ignore_errors=True)
    (folder / "ledger").mkdir(parents=True)
    (folder / "ledger" / name).write_bytes(ledger)
    keys = "\n".join(key.to_toml() for key in KEYRING.keys)
    warning = "# Demo keys from a public seed. Keep a real keyring away from its ledger.\n\n"
    (folder / "keys.toml").write_text(SYNTHETIC_LABEL + warning + keys, newline="\n")
    case = f"{SYNTHETIC_LABEL}# {description}\n"
    case += 'ledger = "ledger"\nkeys = "keys.toml"\npolicy = "policy.toml"\n'
    if seal:
        (folder / "audit.seal").write_bytes(seal)
        case += 'seals = ["audit.seal"]\n'
    if payloads:
        shutil.copytree(payloads, folder / "payloads")
        case += 'payloads = "payloads"\n'
    (folder / "case.toml").write_text(case, newline="\n")
