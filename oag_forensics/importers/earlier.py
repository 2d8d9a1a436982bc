"""What the output folder holds already, as far as the new import touches it."""

import uuid
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from oag_forensics.errors import WriteError
from oag_forensics.importers.outcomes import GATE
from oag_forensics.ledger.discovery import LedgerFile, is_ledger_name, walk
from oag_forensics.ledger.heads import Head, skim, verified
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Damage
from oag_forensics.ledger.signed import Fields

_WRITER = "otel-import-"


@dataclass
class EarlierRun:
    fingerprints: set[str] = field(default_factory=set)
    accepted: bool | None = None
    payloads: set[str] = field(default_factory=set)

    def add(self, event: Fields) -> None:
        self.fingerprints.update(event.get("span_fingerprints", ()))
        self.payloads.update(event[n] for n in ("input_digest", "output_digest") if event.get(n))
        if event.get("gate") == GATE:
            self.accepted = event["type"] == "validation.passed"


class Earlier:
    """The runs named in `wanted`, verified, and the run number to count on from."""

    def __init__(self, folder: Path, wanted: Container[str], keyring: Keyring) -> None:
        self.runs: dict[str, EarlierRun] = {}
        self.writer_id, self.run_number = f"{_WRITER}{uuid.uuid4().hex}", 0
        events: dict[str, list[tuple[Fields, str]]] = defaultdict(list)
        for path, line, claims in _lines(folder):
            run_id, number = claims["run_id"], claims.get("run_number")
            is_ours = str(claims.get("writer_id")).startswith(_WRITER)
            if is_ours and type(number) is int and number > self.run_number:
                # Unverified, so that a new key can go on: `verify` reports a number that is false.
                self.writer_id, self.run_number = claims["writer_id"], number
            if run_id in wanted:
                try:
                    events[run_id].append(verified(line, keyring, f"the run {run_id}"))
                except WriteError as error:
                    raise WriteError(
                        f"{path}: {error} That run is there already: name the keyring of the"
                        " earlier import, or import into a new folder."
                    ) from None
        for run_id, own in events.items():
            if (run := _whole_run(own)) is None:
                raise WriteError(f"the run {run_id} in {folder} is not whole; verify that ledger")
            self.runs[run_id] = run


def _whole_run(events: list[tuple[Fields, str]]) -> EarlierRun | None:
    run, head = EarlierRun(), Head()
    try:
        for event, digest in sorted(events, key=lambda each: each[0]["sequence"]):
            head.follow(event, digest)
            run.add(event)
    except WriteError:
        return None
    return run if head.has_ended else None


def _lines(folder: Path) -> Iterator[tuple[Path, bytes, Fields]]:
    """Each line and what it claims. Only the few that an import touches need a strict reading."""

    def refusal(place: str) -> WriteError:
        return WriteError(f"{place} is no ledger event; import into a folder for the ledger alone")

    for path in walk(folder):
        for found in FileReader(LedgerFile.at(path)).records() if is_ledger_name(path.name) else ():
            if isinstance(found, Damage):
                raise refusal(f"{path}, line {found.line}")
            for line, text in zip(found.lines, found.texts, strict=True):
                if (claims := skim(text)) is None or "sequence" not in claims:
                    raise refusal(f"{path}, line {line}")
                yield path, text, claims
