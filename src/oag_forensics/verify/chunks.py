"""A ledger's files as chunks for the workers.

Where a chunk ends depends only on its own files, so that a ledger which grows, or gains a file,
gives the same chunks as before apart from those that hold the new bytes.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from oag_forensics.ledger.discovery import LedgerFile
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Damage, Records
from oag_forensics.verify.worker import Chunk

CHUNK_BYTES = 3 * 2**20
CHUNK_RECORDS = 10_000
_SMALL_FILE = 2**18
_SMALL_FILES_TOGETHER = 256  # on average


@dataclass(frozen=True)
class FileRead:
    file: str
    size: int
    digest: str


class Chunker:
    """Counts the records apart from the workers, so that a lost one would show."""

    def __init__(self, files: list[LedgerFile]) -> None:
        self._files = files
        self.read: list[FileRead] = []
        self.records = 0

    def chunks(self) -> Iterator[tuple[Chunk, int]]:
        """Each with the bytes read so far. There is at least one, for an empty ledger too."""
        chunk: Chunk = []
        size = count = bytes_before = 0
        is_large = False
        for file in self._files:
            was_large, is_large = is_large, file.size >= _SMALL_FILE
            must_cut = (
                was_large or is_large or zlib.crc32(file.name.encode()) % _SMALL_FILES_TOGETHER == 0
            )
            reader = FileReader(file)
            for piece in _in_small_pieces(reader.records()):
                if chunk and (must_cut or size >= CHUNK_BYTES or count >= CHUNK_RECORDS):
                    yield chunk, bytes_before + reader.size
                    chunk, size, count = [], 0, 0
                texts = [piece.text] if isinstance(piece, Damage) else piece.texts
                chunk.append((file.name, piece))
                size, count, must_cut = size + sum(map(len, texts)), count + len(texts), False
                self.records += len(texts)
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
