"""The result of a verification: the verdict, its figures, and what it rests on."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from oag_forensics._util.text import counted, printable, utc
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import Seal
from oag_forensics.verify.chunks import FileRead
from oag_forensics.verify.findings import VERDICT_OF, Verdict, worst_of
from oag_forensics.verify.payloads import PayloadCounts


@dataclass(frozen=True)
class LineCounts:
    """Blank lines are not counted. In a JSON array, each element is a line."""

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
class KeyUse:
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
    file: str
    digest: str
    sealed_at: datetime
    signer: str | None
    runs: int
    valid: bool  # a valid sealer key signed it, and its date can be believed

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
    checked_at: datetime
    lines: LineCounts
    verified_events: int
    runs: dict[Verdict, int]
    sealed_runs: int  # a seal names one of their events
    confirmed_runs: int  # trusted, and a seal names their last event
    confirmed_at: datetime | None  # the date up to which that holds for all of them
    numbered_runs: int
    finding_counts: dict[str, int]
    files: list[FileRead]
    passed_over: list[str]
    keys: list[KeyUse]
    seals: list[SealUse]
    payloads: PayloadCounts | None
    reused_lines: int  # whose checks were taken from the cache
    imported_runs: int
    receipts: int
    repeated_receipt_keys: int
    fitting_profile: str | None
    unknown_key_events: int
    possibly_wrong_keys: list[str]  # they were tried, and nothing verifies under them

    @property
    def verdict(self) -> Verdict:
        return worst_of(VERDICT_OF[code] for code in self.finding_counts)

    @property
    def caveats(self) -> list[str]:
        """What every view of this ledger must say."""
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
