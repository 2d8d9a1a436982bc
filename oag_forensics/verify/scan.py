"""Turning a ledger's files into Parquet parts, either on workers or from the cache."""

import json
import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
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

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScanResult:
    files: list[FileRead]
    parts: list[Path]
    records: int  # counted by the reader and not by the workers, so that a lost one is noticed
    reused_records: int


@dataclass(frozen=True)
class Scan:
    """The parts are written to `folder`. `executor` and `reuse` are those of `VerifyOptions`."""

    files: list[LedgerFile]
    job: Job
    folder: Path
    progress: OnProgress
    executor: Any
    reuse: bool

    def run(self) -> ScanResult:
        self.folder.mkdir()
        if not self.reuse:
            return self._check_chunks(None)
        cache = PartCache(self.job)
        try:
            return self._fetch_whole_ledger(cache) or self._check_chunks(cache)
        finally:
            cache.trim()

    def _part(self, number: int) -> Path:
        return self.folder / f"{number}.parquet"

    def _fetch_whole_ledger(self, cache: PartCache) -> ScanResult | None:
        """If no byte has changed, a cached list names the parts, and no file has to be split."""
        if not all(file.is_local for file in self.files):  # a miss would download them twice
            return None
        read = [FileRead.of(FileReader(file).hashed()) for file in self.files]
        if not cache.fetch(cache.key_of_ledger(read), listing := self.folder / "listing"):
            return None
        records, keys = json.loads(listing.read_bytes())
        listing.unlink()
        parts = [self._part(number) for number in range(len(keys))]
        with ThreadPoolExecutor(4) as threads:
            fetched = list(threads.map(cache.fetch, keys, parts))
        if all(fetched):
            logger.debug("The ledger is unchanged, so all %d lines come from the cache", records)
            return ScanResult(read, parts, records, records)
        for part in parts:
            part.unlink(missing_ok=True)
        return None

    def _check_chunks(self, cache: PartCache | None) -> ScanResult:
        chunker, total_bytes = Chunker(self.files), sum(file.size for file in self.files)
        keys: list[str] = []
        records = reused = 0
        pending: deque[tuple[Callable[[], None], int, int]] = deque()

        def finish_oldest() -> None:
            wait, number, bytes_read = pending.popleft()
            wait()
            if cache:
                cache.store(keys[number], self._part(number))
            self.progress(min(bytes_read, total_bytes), total_bytes)

        with closing(
            LocalWorkers(self.job, total_bytes)
            if self.executor is None
            else RemoteWorkers(self.job, self.executor)
        ) as workers:
            for number, (chunk, bytes_read) in enumerate(chunker.chunks()):
                records += chunk.records
                keys.append(cache.key_of_chunk(chunk) if cache else "")
                if cache and cache.fetch(keys[-1], self._part(number)):
                    reused += chunk.records
                    continue
                pending.append((workers.submit(chunk, self._part(number)), number, bytes_read))
                while len(pending) > workers.max_pending:  # so that few chunks are held at once
                    finish_oldest()
            while pending:
                finish_oldest()
        if cache:
            (listing := self.folder / "listing").write_text(json.dumps([records, keys]))
            cache.store(cache.key_of_ledger(chunker.files_read), listing)
        logger.debug("Read %d lines in %d chunks; %d were in the cache", records, len(keys), reused)
        parts = [self._part(number) for number in range(len(keys))]
        return ScanResult(chunker.files_read, parts, records, reused)
