"""Grouping a ledger's lines into chunks, which are the workers' units of work.

Where a chunk ends depends only on the files in it. When a ledger grows or gains a file, only the
chunks with the new bytes change, and the others can be taken from the cache.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from oag_forensics.ledger.discovery import LedgerFile
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import DamagedRecord, Records

CHUNK_BYTES = 3 * 2**20
CHUNK_RECORDS = 10_000
_SMALL_FILE = 2**18  # files below this many bytes share their chunks
_SMALL_FILES_PER_CHUNK = 256  # on average: the hash of a file's name decides if it starts a chunk


@dataclass(frozen=True)
class FileRead:
    """A file's name, and the number and SHA-256 digest of the bytes that were read from it."""

    file: str
    size: int
    digest: str

    @classmethod
    def of(cls, reader: FileReader) -> Self:
        return cls(reader.file.name, reader.size, reader.digest)


@dataclass
class Chunk:
    """Pieces of one or more files, each with its file's name."""

    pieces: list[tuple[str, Records | DamagedRecord]] = field(default_factory=list)
    size: int = 0
    records: int = 0

    @property
    def is_full(self) -> bool:
        return self.size >= CHUNK_BYTES or self.records >= CHUNK_RECORDS

    def add(self, file: str, piece: Records | DamagedRecord) -> None:
        texts = [piece.text] if isinstance(piece, DamagedRecord) else piece.texts
        self.pieces.append((file, piece))
        self.size += sum(map(len, texts))
        self.records += len(texts)


class Chunker:
    def __init__(self, files: list[LedgerFile]) -> None:
        self._files = files
        self.files_read: list[FileRead] = []

    def chunks(self) -> Iterator[tuple[Chunk, int]]:
        """Each chunk, with the number of bytes read so far. Even an empty ledger gives one."""
        chunk, bytes_before, is_large = Chunk(), 0, False
        for file in self._files:
            was_large, is_large = is_large, file.size >= _SMALL_FILE
            is_boundary = zlib.crc32(file.name.encode()) % _SMALL_FILES_PER_CHUNK == 0
            starts_chunk = was_large or is_large or is_boundary
            reader = FileReader(file)
            for piece in _in_small_pieces(reader):
                if chunk.pieces and (starts_chunk or chunk.is_full):
                    yield chunk, bytes_before + reader.size
                    chunk = Chunk()
                chunk.add(file.name, piece)
                starts_chunk = False
            self.files_read.append(FileRead.of(reader))
            bytes_before += reader.size
        yield chunk, bytes_before


def _in_small_pieces(reader: FileReader) -> Iterator[Records | DamagedRecord]:
    for piece in reader.records():
        yield from piece.batches(CHUNK_RECORDS) if isinstance(piece, Records) else [piece]
