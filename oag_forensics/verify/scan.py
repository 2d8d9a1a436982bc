"""From a ledger's files to its parts: by workers, or from the cache."""

import json
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oag_forensics.ledger.discovery import LedgerFile
from oag_forensics.ledger.reader import FileReader
from oag_forensics.rendering.progress import OnProgress
from oag_forensics.verify.cache import PartCache
from oag_forensics.verify.chunks import Chunker, FileRead
from oag_forensics.verify.cluster import RemoteWorkers
from oag_forensics.verify.job import Job
from oag_forensics.verify.pool import LocalWorkers

"""Called with the bytes checked so far and the bytes in all."""


@dataclass(frozen=True)
class Scanned:
    files: list[FileRead]
    parts: list[Path]
    records: int
    reused_records: int


@dataclass
class Scan:
    """`executor` takes the place of local workers. `reuse` allows the cache."""

    files: list[LedgerFile]
    job: Job
    folder: Path
    progress: OnProgress
    executor: Any = None
    reuse: bool = False
    _cache: PartCache | None = field(init=False, default=None)

    def run(self) -> Scanned:
        self.folder.mkdir()
        if not self.reuse:
            return self._check()
        self._cache = PartCache(self.job)
        try:
            return self._recall(self._cache) or self._check()
        finally:
            self._cache.trim()

    def _part(self, number: int) -> Path:
        return self.folder / f"{number}.parquet"

    def _workers(self, ledger_bytes: int) -> LocalWorkers | RemoteWorkers:
        if self.executor is None:
            return LocalWorkers(self.job, ledger_bytes)
        return RemoteWorkers(self.job, self.executor)

    def _recall(self, cache: PartCache) -> Scanned | None:
        """A ledger whose every byte is as before need not even be cut into chunks."""
        if not all(file.is_local for file in self.files):  # that would download it twice
            return None
        readers = [FileReader(file).hashed() for file in self.files]
        read = [FileRead(each.file.name, each.size, each.digest) for each in readers]
        if not cache.fetch(_key_of(cache, read), listing := self.folder / "listing"):
            return None
        records, keys = json.loads(listing.read_bytes())
        listing.unlink()
        parts = [self._part(number) for number in range(len(keys))]
        with ThreadPoolExecutor(4) as threads:
            is_whole = all(list(threads.map(cache.fetch, keys, parts)))
        for part in () if is_whole else parts:
            part.unlink(missing_ok=True)
        return Scanned(read, parts, records, records) if is_whole else None

    def _check(self) -> Scanned:
        cache, chunker, total = self._cache, Chunker(self.files), sum(f.size for f in self.files)
        keys: list[str] = []
        records = reused = 0  # counted apart from the workers, so that a lost one would show
        pending: deque[tuple[Callable[[], None], int, int]] = deque()

        def finish_oldest() -> None:
            wait, number, done = pending.popleft()
            wait()
            if cache:
                cache.keep(keys[number], self._part(number))
            self.progress(min(done, total), total)

        with closing(self._workers(total)) as workers:
            for number, (chunk, done) in enumerate(chunker.chunks()):
                records += chunk.records
                keys.append(cache.key_of(chunk) if cache else "")
                if cache and cache.fetch(keys[-1], self._part(number)):
                    reused += chunk.records
                    continue
                pending.append((workers.submit(chunk, self._part(number)), number, done))
                while len(pending) > workers.backlog:  # so that few chunks are in memory
                    finish_oldest()
            while pending:
                finish_oldest()
        if cache:
            (listing := self.folder / "listing").write_text(json.dumps([records, keys]))
            cache.keep(_key_of(cache, chunker.read), listing)
        return Scanned(chunker.read, list(map(self._part, range(len(keys)))), records, reused)


def _key_of(cache: PartCache, files: list[FileRead]) -> str:
    return cache.key_of_ledger([(file.file, file.digest) for file in files])
