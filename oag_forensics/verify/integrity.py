"""The result of a verification: the verdict, the counts, and the files, keys and seals used."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from oag_forensics._util.text import counted, printable, utc
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import Seal
from oag_forensics.verify.chunks import FileRead
from oag_forensics.verify.findings import VERDICT_OF, Verdict, worst_of


@dataclass(frozen=True)
class LineCounts:
    """What became of the lines. Blank lines are not counted, and an array's element is one line.

    Attributes:
        read: All the lines. It is the sum of the other three.
        loaded: Lines that are events, whether or not they verify.
        duplicate: Lines that repeat a loaded event.
        rejected: Lines that are not events, because they are malformed or incomplete.
    """

    read: int
    loaded: int
    duplicate: int
    rejected: int

    def __str__(self) -> str:
        return (
            f"{counted(self.read, 'line')} read = {self.loaded:,} loaded"
            f" + {self.duplicate:,} duplicate + {self.rejected:,} rejected"
        )


@dataclass(frozen=True)
class PayloadCounts:
    """The payloads that events name, each counted once.

    Attributes:
        matching: Those whose file has the digest that the event names.
        changed: Those whose file has another digest.
        withheld: Those with no file in the payload folder.
    """

    matching: int
    changed: int
    withheld: int


@dataclass(frozen=True)
class KeyUse:
    """A key from the keyring, or one that a chain of Agent Receipts was rotated to.

    Attributes:
        id: The key's id in the keyring. None for a bare PEM key, or one that is not listed.
        role: `runtime`, `approver` or `sealer`.
        algorithm: `ed25519` or `p256`.
        fingerprint: The SHA-256 digest of the public key, to compare with its owner's.
        revoked_at: When the key was revoked, if it was.
        events: The number of events that it signed, including any that it was not allowed to sign.
    """

    id: str | None
    role: str
    algorithm: str
    fingerprint: str
    revoked_at: datetime | None
    events: int

    @classmethod
    def of(cls, key: TrustedKey, events: int) -> Self:
        public = key.public_key
        return cls(key.id, key.role, public.algorithm, public.fingerprint, key.revoked_at, events)

    @property
    def detail(self) -> str:
        events = "" if self.role == "sealer" else f", {counted(self.events, 'event')}"
        revoked = f", revoked at {utc(self.revoked_at)}" if self.revoked_at else ""
        return f"{self.role}, {self.algorithm}{events}{revoked}"


@dataclass(frozen=True)
class SealUse:
    """A seal that was given with the ledger.

    Attributes:
        file: The path of the seal's file.
        digest: The SHA-256 digest of that file.
        sealed_at: The date that the seal states.
        signer: The id or fingerprint of the key that signed it. None if no key verifies it.
        runs: The number of runs that it lists.
        valid: Whether a valid sealer key signed it, and its date is plausible.
    """

    file: str
    digest: str
    sealed_at: datetime
    signer: str | None
    runs: int
    valid: bool

    @classmethod
    def of(cls, seal: Seal, is_valid: bool) -> Self:
        file = printable(seal.file)
        return cls(file, seal.file_digest, seal.sealed_at, seal.signer, len(seal.heads), is_valid)

    @property
    def detail(self) -> str:
        if not self.valid:
            return "not valid"
        return f"{counted(self.runs, 'run')} at {utc(self.sealed_at)}, signed by {self.signer}"


@dataclass(frozen=True)
class Integrity:
    """The result of verifying a ledger, as `case.integrity` gives it.

    Attributes:
        checked_at: When reading began.
        lines: How many lines were read, and what became of them.
        verified_events: The number of events that a valid key signed and nobody changed.
        runs: The number of runs with each verdict.
        sealed_runs: The number of runs that match a valid seal, up to the event that it lists.
        confirmed_runs: The number of trusted runs whose last event a valid seal lists.
        confirmed_at: The latest date as of which all of those are confirmed. None if none is.
        numbered_runs: The number of runs that have a `writer_id` and a `run_number`.
        finding_counts: The number of findings for each code that occurs.
        files: The ledger's files. For a bundle, the zip file comes first.
        passed_over: Files in the ledger's folder that may hold events but were not read, such as
            `events.jsonl.bak`.
        keys: The keys that were trusted.
        seals: The seals that were given, valid or not.
        payloads: The result of checking the payloads. None if no payload folder was given.
        reused_lines: The number of lines whose results were taken from the cache.
        imported_runs: The number of runs that were imported from traces.
        receipts: The number of Agent Receipts, apart from those with a bad signature.
        repeated_receipt_keys: The number of idempotency keys that repeat in a chain of receipts.
        fitting_profile: If the ledger seems to be in another format, a profile for it, as TOML.
        unknown_key_events: The number of events whose key is not in the keyring.
        possibly_wrong_keys: The keys that were tried and verified nothing.
    """

    checked_at: datetime
    lines: LineCounts
    verified_events: int
    runs: dict[Verdict, int]
    sealed_runs: int
    confirmed_runs: int
    confirmed_at: datetime | None
    numbered_runs: int
    finding_counts: dict[str, int]
    files: list[FileRead]
    passed_over: list[str]
    keys: list[KeyUse]
    seals: list[SealUse]
    payloads: PayloadCounts | None
    reused_lines: int
    imported_runs: int
    receipts: int
    repeated_receipt_keys: int
    fitting_profile: str | None
    unknown_key_events: int
    possibly_wrong_keys: list[str]

    @property
    def verdict(self) -> Verdict:
        return worst_of(VERDICT_OF[code] for code in self.finding_counts)

    @property
    def caveats(self) -> list[str]:
        """Sentences that every report on this ledger must show."""
        imported = f"{counted(self.imported_runs, 'run')} imported: custody begins at import."
        reused = f"The checks of {counted(self.reused_lines, 'unchanged line')} were reused."
        return [imported] * bool(self.imported_runs) + [reused] * bool(self.reused_lines)

    @property
    def run_count(self) -> int:
        return sum(self.runs.values())

    @property
    def sealed_at(self) -> datetime | None:
        """When the newest valid seal was made."""
        return max((seal.sealed_at for seal in self.seals if seal.valid), default=None)
