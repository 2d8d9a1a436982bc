"""Finding run ids and run numbers in the other files of the writer's folder, such as rotated ones.

A file that cannot be read must not stop new runs, so nothing here raises for one. `verify`
reports such files.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oag_forensics.errors import InputError
from oag_forensics.ledger.chain_tip import peek
from oag_forensics.ledger.discovery import LedgerFile, is_ledger_name
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Records
from oag_forensics.ledger.writing.run_index import TAIL_BYTES, run_number_in


class RunIdsInOtherFiles:
    """Remembers the run ids in each file, and reads a file again only when it has changed."""

    def __init__(self, own_file: Path, folder: Path, search_subfolders: bool) -> None:
        self._own_file, self._folder = own_file, folder.resolve()
        self._search_subfolders = search_subfolders
        self._statuses: dict[Path, os.stat_result] = {}
        self._tails: dict[Path, bytes] = {}
        self._run_ids: dict[Path, set[str]] = {}

    def file_with(self, run_id: str) -> Path | None:
        listed = self._folder.rglob("*") if self._search_subfolders else self._folder.iterdir()
        # Search subfolders only once, since they may hold a large payload store.
        self._search_subfolders = False
        for path in {*listed, *self._statuses}:
            if is_ledger_name(path.name) and path.resolve() != self._own_file:
                with suppress(InputError, OSError):
                    self._read_changes(path)
                if run_id in self._run_ids.get(path, ()):
                    return path
        return None

    def _read_changes(self, path: Path) -> None:
        before, now = self._statuses.get(path), path.stat()
        self._statuses[path] = now
        if before and not os.path.samestat(before, now):
            before = None
        if before and (before.st_size, before.st_mtime_ns) == (now.st_size, now.st_mtime_ns):
            return
        old_tail, self._tails[path] = self._tails.get(path, b""), _bytes_before(path, now.st_size)
        is_json_lines = path.suffix in (".jsonl", ".ndjson") and old_tail.endswith(b"\n")
        # If the old tail is still in place, the file was only appended to: read just the new lines.
        if before and is_json_lines and _bytes_before(path, before.st_size) == old_tail:
            with path.open("rb") as file:
                file.seek(before.st_size)
                self._run_ids[path].update(_run_ids(file))
            return
        self._run_ids[path] = set()
        for found in FileReader(LedgerFile.at(path)).records():
            if isinstance(found, Records):
                self._run_ids[path].update(_run_ids(found.texts))


def _bytes_before(path: Path, offset: int) -> bytes:
    with LedgerFile.at(path).open() as file:
        start = file.seek(max(0, offset - TAIL_BYTES))
        return file.read(offset - start)


def _run_ids(lines: Iterable[bytes]) -> Iterator[str]:
    """Only signed lines count, because other JSON files in the folder may have a `run_id` too."""
    return (fields["run_id"] for fields in map(peek, lines) if fields and "signature" in fields)


class RunStart(NamedTuple):
    """A `run.started` line that is not verified yet."""

    run_number: int
    timestamp: str
    line: bytes


def highest_runs_in_other_files(
    own_file: Path, is_wanted: Callable[[Path], bool] = lambda _: True
) -> tuple[dict[str, RunStart], bool]:
    """The highest-numbered run of each writer id, and whether every file could be read."""
    highest: dict[str, RunStart] = {}
    all_readable = True
    for path in own_file.parent.iterdir():
        try:
            if is_ledger_name(path.name) and is_wanted(path) and not path.samefile(own_file):
                for writer_id, start in _run_starts(path):
                    highest[writer_id] = max(start, highest.get(writer_id, start))
        except (InputError, OSError):
            all_readable = False
    return highest, all_readable


def _run_starts(path: Path) -> Iterator[tuple[str, RunStart]]:
    for found in FileReader(LedgerFile.at(path)).records():
        if isinstance(found, Records):
            for line in found.texts:
                fields = peek(line) if b'"run_number"' in line else None
                if fields and (numbered := run_number_in(fields)):
                    writer_id, number = numbered
                    yield writer_id, RunStart(number, str(fields.get("timestamp")), line)
        elif found.code == "malformed":
            raise InputError(found.message)
