"""A ledger's files as chunks for the workers.

Where a chunk ends depends only on its own files, so that a ledger which grows, or gains a file,
gives the same chunks as before apart from those that hold the new bytes.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from oag_forensics.ledger.discovery import LedgerFile
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Damage, Records

CHUNK_BYTES = 3 * 2**20
CHUNK_RECORDS = 10_000
_SMALL_FILE = 2**18
_SMALL_FILES_TOGETHER = 256  # on average


@dataclass(frozen=True)
class FileRead:
    file: str
    size: int
    digest: str


@dataclass
class Chunk:
    """Pieces of one or more files, each with its file's name."""

    pieces: list[tuple[str, Records | Damage]] = field(default_factory=list)
    size: int = 0
    records: int = 0

    @property
    def is_full(self) -> bool:
        return self.size >= CHUNK_BYTES or self.records >= CHUNK_RECORDS

    def add(self, file: str, piece: Records | Damage) -> None:
        texts = [piece.text] if isinstance(piece, Damage) else piece.texts
        self.pieces.append((file, piece))
        self.size += sum(map(len, texts))
        self.records += len(texts)


class Chunker:
    def __init__(self, files: list[LedgerFile]) -> None:
        self._files = files
        self.read: list[FileRead] = []

    def chunks(self) -> Iterator[tuple[Chunk, int]]:
        """Each with the bytes read so far. There is at least one, for an empty ledger too."""
        chunk, bytes_before, is_large = Chunk(), 0, False
        for file in self._files:
            was_large, is_large = is_large, file.size >= _SMALL_FILE
            must_cut = (
                was_large or is_large or zlib.crc32(file.name.encode()) % _SMALL_FILES_TOGETHER == 0
            )
            reader = FileReader(file)
            for piece in _in_small_pieces(reader.records()):
                if chunk.pieces and (must_cut or chunk.is_full):
                    yield chunk, bytes_before + reader.size
                    chunk = Chunk()
                chunk.add(file.name, piece)
                must_cut = False
            self.read.append(FileRead(file.name, reader.size, reader.digest))
            bytes_before += reader.size
        yield chunk, bytes_before


def _in_small_pieces(pieces: Iterable[Records | Damage]) -> Iterator[Records | Damage]:
    for piece in pieces:
        if isinstance(piece, Damage):
            yield piece
            continue
        for start in range(0, len(piece.texts), CHUNK_RECORDS):
            window = slice(start, start + CHUNK_RECORDS)
            yield Records(piece.lines[window], piece.texts[window])
