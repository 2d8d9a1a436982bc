"""The runs in the other files of a writer's folder, such as those that were rotated away."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from oag_forensics.errors import InputError
from oag_forensics.ledger.discovery import LedgerFile, is_ledger_name
from oag_forensics.ledger.heads import skim
from oag_forensics.ledger.journal import TAIL_BYTES
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Records


class Neighbours:
    """`own` is the writer's file. `is_deep` also looks in the folders within `folder`."""

    def __init__(self, own: Path, folder: Path, is_deep: bool) -> None:
        self._own, self._folder, self._is_deep = own, folder.resolve(), is_deep
        self._read: dict[Path, os.stat_result] = {}
        self._tails: dict[Path, bytes] = {}
        self._runs: dict[Path, set[str]] = {}

    def file_with(self, run_id: str) -> Path | None:
        listed = self._folder.rglob("*") if self._is_deep else self._folder.iterdir()
        # Search subfolders only once, since they may hold a large payload store.
        self._is_deep = False
        for path in {*listed, *self._read}:
            if is_ledger_name(path.name) and path.resolve() != self._own:
                # What cannot be read is `verify`'s to report, and must not stop new runs.
                with suppress(InputError, OSError):
                    self._catch_up(path)
                if run_id in self._runs.get(path, ()):
                    return path
        return None

    def _catch_up(self, path: Path) -> None:
        before, now = self._read.get(path), path.stat()
        self._read[path] = now
        if before and not os.path.samestat(before, now):
            before = None
        if before and (before.st_size, before.st_mtime_ns) == (now.st_size, now.st_mtime_ns):
            return
        old_tail, self._tails[path] = self._tails.get(path, b""), _tail(path, now.st_size)
        is_plain = path.suffix in (".jsonl", ".ndjson") and old_tail.endswith(b"\n")
        # A file that was truncated and has grown again no longer holds its old tail.
        if before and is_plain and _tail(path, before.st_size) == old_tail:
            with path.open("rb") as file:  # another writer's: only its new lines are read
                file.seek(before.st_size)
                self._runs[path].update(_run_ids(file))
            return
        self._runs[path] = set()
        for found in FileReader(LedgerFile.at(path)).records():
            if isinstance(found, Records):
                self._runs[path].update(_run_ids(found.texts))


def _tail(path: Path, size: int) -> bytes:
    """What the file holds just before the offset `size`."""
    with LedgerFile.at(path).open() as file:
        start = file.seek(max(0, size - TAIL_BYTES))
        return file.read(size - start)


def _run_ids(lines: Iterable[bytes]) -> Iterator[str]:
    """Other JSON in the folder may name a run too."""
    return (fields["run_id"] for fields in map(skim, lines) if fields and "signature" in fields)
