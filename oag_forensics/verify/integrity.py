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
    """What became of the lines. Blank lines are not counted, and an array's element is one line."""

    read: int  # the sum of the other three
    loaded: int  # events, whether or not they verify
    duplicate: int  # repeats of a loaded event
    rejected: int  # malformed or incomplete lines

    def __str__(self) -> str:
        return (
            f"{counted(self.read, 'line')} read = {self.loaded:,} loaded"
            f" + {self.duplicate:,} duplicate + {self.rejected:,} rejected"
        )


@dataclass(frozen=True)
class PayloadCounts:
    """The payloads that events name, each counted once."""

    matching: int
    changed: int  # the file's content has another digest
    withheld: int  # the payload folder has no such file


@dataclass(frozen=True)
class KeyUse:
    """A key from the keyring, or one that a chain of Agent Receipts was rotated to."""

    id: str | None  # None for a bare PEM key, or one that the keyring does not list
    role: str
    algorithm: str
    fingerprint: str
    revoked_at: datetime | None
    events: int  # how many it signed, including any that it was not allowed to sign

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
    """A seal that was given with the ledger."""

    file: str
    digest: str  # of that file
    sealed_at: datetime
    signer: str | None  # the key's id or fingerprint, or None if no key verifies the seal
    runs: int
    valid: bool  # a valid sealer key signed it, and its date is plausible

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
    """The result of verifying a ledger. docs/reference/verifying.md describes every field."""

    checked_at: datetime  # when reading began
    lines: LineCounts
    verified_events: int
    runs: dict[Verdict, int]
    sealed_runs: int  # runs that match a valid seal, up to the event that it lists
    confirmed_runs: int  # trusted runs whose last event a valid seal lists
    confirmed_at: datetime | None  # the latest date as of which all of those are confirmed
    numbered_runs: int
    finding_counts: dict[str, int]
    files: list[FileRead]  # for a bundle, the zip file comes first
    passed_over: list[str]  # files that may hold events but were not read
    keys: list[KeyUse]
    seals: list[SealUse]
    payloads: PayloadCounts | None  # None if no payload folder was given
    reused_lines: int  # lines whose results came from the cache
    imported_runs: int
    receipts: int  # Agent Receipts, apart from those with a bad signature
    repeated_receipt_keys: int  # idempotency keys that repeat in a chain of receipts
    fitting_profile: str | None  # TOML, if the ledger seems to be in another format
    unknown_key_events: int
    possibly_wrong_keys: list[str]  # keys that were tried and verified nothing

    @property
    def verdict(self) -> Verdict:
        return worst_of(VERDICT_OF[code] for code in self.finding_counts)

    @property
    def caveats(self) -> list[str]:
        """Sentences that every report on this ledger must show."""
        imported = f"{counted(self.imported_runs, 'run')} imported: custody begins at import."
        reused = f"For {counted(self.reused_lines, 'unchanged line')}, an earlier check was reused."
        return [imported] * bool(self.imported_runs) + [reused] * bool(self.reused_lines)

    @property
    def run_count(self) -> int:
        return sum(self.runs.values())

    @property
    def sealed_at(self) -> datetime | None:
        """When the newest valid seal was made."""
        return max((seal.sealed_at for seal in self.seals if seal.valid), default=None)
