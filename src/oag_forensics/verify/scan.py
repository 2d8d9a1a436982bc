"""Feeding a ledger's files to the workers, and keeping the parts that they return."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

from oag_forensics.errors import ForensicsError
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Damage, Records
from oag_forensics.verify.pool import worker_pool
from oag_forensics.verify.worker import Chunk, Job, check_chunk
from oag_forensics.words import printable

CHUNK_BYTES = 2 * 2**20
CHUNK_RECORDS = 10_000
_CHUNKS_WITHOUT_WORKERS = 3  # fewer are checked sooner than a worker starts

Progress = Callable[[int, int], object]
"""Called with the bytes checked so far and the bytes in all."""


@dataclass(frozen=True)
class FileRead:
    file: str
    size: int
    digest: str


@dataclass
class Scan:
    """Reads `paths` into Parquet parts, counting the records apart from the workers."""

    paths: dict[Path, str]  # each with the name to report
    files: list[FileRead] = field(default_factory=list)
    records: int = 0
    _bytes_read: deque[int] = field(default_factory=deque)  # at each chunk not yet checked

    def write_parts(self, job: Job, folder: Path, progress: Progress) -> None:
        total = sum(path.stat().st_size for path in self.paths)
        # Closed at once on an error, so that no worker writes into a folder being removed.
        with closing(_in_workers(partial(_write_part, job, folder), self._chunks())) as done:
            for _ in done:
                progress(min(self._bytes_read.popleft(), total), total)

    def _chunks(self) -> Iterator[Chunk]:
        """At least one chunk, so that an empty ledger has a part to query."""
        chunk, size, earlier_files = Chunk(0, []), 0, 0
        for path, shown in self.paths.items():
            name, reader = printable(shown), FileReader(path)
            for piece in _in_small_pieces(reader.records()):
                if size >= CHUNK_BYTES or self.records - chunk.first_id >= CHUNK_RECORDS:
                    self._bytes_read.append(earlier_files + reader.size)
                    yield chunk
                    chunk, size = Chunk(self.records, []), 0
                texts = [piece.text] if isinstance(piece, Damage) else piece.texts
                chunk.pieces.append((name, piece))
                size += sum(map(len, texts))
                self.records += len(texts)
            self.files.append(FileRead(name, reader.size, reader.digest))
            earlier_files += reader.size
        self._bytes_read.append(earlier_files)
        yield chunk


def _in_small_pieces(pieces: Iterable[Records | Damage]) -> Iterator[Records | Damage]:
    for piece in pieces:
        if isinstance(piece, Damage):
            yield piece
            continue
        for start in range(0, len(piece.texts), CHUNK_RECORDS):
            window = slice(start, start + CHUNK_RECORDS)
            yield Records(piece.lines[window], piece.texts[window])


def _write_part(job: Job, folder: Path, chunk: Chunk) -> None:
    part = check_chunk(chunk, job)
    try:
        (folder / f"{chunk.first_id:015}.parquet").write_bytes(part)
    except OSError as error:
        raise ForensicsError(
            f"cannot write to {folder}: {error.strerror}; set TMPDIR to a folder with room"
        ) from None


def _in_workers(work: Callable[[Chunk], None], chunks: Iterator[Chunk]) -> Generator[None]:
    """Yields as each chunk is done, in order, with only a few in memory at a time."""
    first = list(islice(chunks, _CHUNKS_WITHOUT_WORKERS + 1))
    if len(first) <= _CHUNKS_WITHOUT_WORKERS:
        yield from map(work, first)
        return
    with worker_pool() as (pool, workers):
        pending: deque[Future[None]] = deque()
        for chunk in chain(first, chunks):
            pending.append(pool.submit(work, chunk))
            if len(pending) > 3 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
