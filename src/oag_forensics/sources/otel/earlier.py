"""What the output folder holds already, as far as the new import touches it."""

import uuid
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.discovery import LedgerFile, is_ledger_name, walk
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Damage
from oag_forensics.ledger.signed import ENDINGS, Fields, check_required, unwrap
from oag_forensics.sources.otel.outcomes import GATE

_WRITER = "otel-import-"


@dataclass
class EarlierRun:
    fingerprints: set[str] = field(default_factory=set)
    accepted: bool | None = None
    payloads: set[str] = field(default_factory=set)
    has_ended: bool = False
    links: dict[str, str | None] = field(default_factory=dict)  # each digest, and the one before

    def add(self, event: Fields, digest: str) -> None:
        self.links[digest] = event.get("previous_digest") or None
        self.has_ended |= event["type"] in ENDINGS
        self.fingerprints.update(event.get("span_fingerprints", ()))
        self.payloads.update(event[n] for n in ("input_digest", "output_digest") if event.get(n))
        if event.get("gate") == GATE:
            self.accepted = event["type"] == "validation.passed"

    @property
    def is_whole(self) -> bool:
        before = set(self.links.values())
        is_one_chain = len(before) == len(self.links) and before - self.links.keys() == {None}
        return self.has_ended and is_one_chain


class Earlier:
    """The runs named in `wanted`, verified, and the run number to count on from."""

    def __init__(self, folder: Path, wanted: Container[str], keyring: Keyring) -> None:
        self.runs: dict[str, EarlierRun] = {}
        self.writer_id, self.run_number = f"{_WRITER}{uuid.uuid4().hex}", 0
        for place, event, body, signature in _events(folder):
            is_wanted, number = event["run_id"] in wanted, event.get("run_number")
            is_ours = str(event.get("writer_id")).startswith(_WRITER) and type(number) is int
            if is_ours and event["run_number"] > self.run_number:
                # Unverified, so that a new key can go on: `verify` reports a number that is false.
                self.writer_id, self.run_number = event["writer_id"], event["run_number"]
            if is_wanted:
                if problem := keyring.check(event, body, signature).problem:
                    raise WriteError(
                        f"{place}: cannot verify the run {event['run_id']}, which is there already."
                        f" {problem} Name the keyring of the earlier import."
                    )
                self.runs.setdefault(event["run_id"], EarlierRun()).add(event, digest_of(body))
        for run_id, run in self.runs.items():
            if not run.is_whole:
                raise WriteError(f"the run {run_id} in {folder} is not whole; verify that ledger")


def _events(folder: Path) -> Iterator[tuple[str, Fields, bytes, bytes]]:
    def refusal(place: str) -> WriteError:
        return WriteError(f"{place} is no ledger event; import into a folder for the ledger alone")

    for path in walk(folder):
        for found in FileReader(LedgerFile.at(path)).records() if is_ledger_name(path.name) else ():
            if isinstance(found, Damage):
                raise refusal(f"{path}, line {found.line}")
            for line, text in zip(found.lines, found.texts, strict=True):
                try:
                    fields, body, signature = unwrap(text)
                    check_required(fields, body)
                except MalformedError:
                    raise refusal(f"{path}, line {line}") from None
                yield f"{path}, line {line}", fields, body, signature
