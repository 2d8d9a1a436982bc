"""Reading what earlier imports wrote to the output folder, so that no trace is added twice."""

import uuid
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from oag_forensics.errors import WriteError
from oag_forensics.importers.supplied_outcomes import GATE
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.chain_tip import ChainTip, peek, unverified_message, unwrap_event
from oag_forensics.ledger.discovery import LedgerFile, is_ledger_name, walk
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import DamagedRecord
from oag_forensics.ledger.signed import Fields

_WRITER_ID_PREFIX = "otel-import-"


@dataclass
class ImportedRun:
    fingerprints: set[str] = field(default_factory=set)
    accepted: bool | None = None
    payloads: set[str] = field(default_factory=set)

    def add(self, event: Fields) -> None:
        self.fingerprints.update(event.get("span_fingerprints", ()))
        self.payloads.update(event[n] for n in ("input_digest", "output_digest") if event.get(n))
        if event.get("gate") == GATE:
            self.accepted = event["type"] == "validation.passed"


class ExistingImports:
    """Reads and verifies the folder's runs that are in `wanted`, and finds its last run number."""

    def __init__(self, folder: Path, wanted: Container[str], keyring: Keyring) -> None:
        self.runs: dict[str, ImportedRun] = {}
        self.writer_id, self.run_number = f"{_WRITER_ID_PREFIX}{uuid.uuid4().hex}", 0
        events: dict[str, list[tuple[Fields, str]]] = defaultdict(list)
        for path, line, fields in _unverified_lines(folder):
            run_id, number = fields["run_id"], fields.get("run_number")
            is_import = str(fields.get("writer_id")).startswith(_WRITER_ID_PREFIX)
            if is_import and type(number) is int and number > self.run_number:
                # This line is not verified, because the keyring may lack the earlier import's key.
                # If the number was forged, `verify` reports it.
                self.writer_id, self.run_number = fields["writer_id"], number
            if run_id in wanted:
                try:
                    events[run_id].append(_verified_event_and_digest(line, keyring))
                except WriteError as error:
                    raise WriteError(
                        f"{path}: {error} That trace is in the ledger already. Pass the keyring of"
                        " the earlier import, or import into a new folder."
                    ) from None
        for run_id, run_events in events.items():
            if (run := _complete_run(run_events)) is None:
                raise WriteError(
                    f"the run {run_id} in {folder} is incomplete or broken; verify that ledger"
                )
            self.runs[run_id] = run


def _verified_event_and_digest(line: bytes, keyring: Keyring) -> tuple[Fields, str]:
    fields, body, signature = unwrap_event(line)
    if problem := keyring.check_unrevoked(fields, body, signature).problem:
        raise WriteError(unverified_message(fields, problem))
    return orjson.loads(body), digest_of(body)


def _complete_run(events: list[tuple[Fields, str]]) -> ImportedRun | None:
    run, tip = ImportedRun(), ChainTip()
    try:
        for event, digest in sorted(events, key=lambda each: each[0]["sequence"]):
            tip.follow(event, digest)
            run.add(event)
    except WriteError:
        return None
    return run if tip.has_ended else None


def _unverified_lines(folder: Path) -> Iterator[tuple[Path, bytes, Fields]]:
    """Each line with its fields, parsed quickly. Only the runs that are wanted get verified."""

    def not_an_event(path: Path, line: int | None) -> WriteError:
        return WriteError(
            f"{path}, line {line} is not a ledger event; import into a folder that holds only the"
            " ledger"
        )

    for path in walk(folder):
        for found in FileReader(LedgerFile.at(path)).records() if is_ledger_name(path.name) else ():
            if isinstance(found, DamagedRecord):
                raise not_an_event(path, found.line)
            for line, text in zip(found.lines, found.texts, strict=True):
                if (fields := peek(text)) is None or "sequence" not in fields:
                    raise not_an_event(path, line)
                yield path, text, fields
