"""Reading a ledger file. It is hashed, unpacked and split into records in a single pass."""

import gzip
import hashlib
import io
import sys
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import PurePosixPath
from typing import Any, Self

from oag_forensics.errors import InputError, LimitError
from oag_forensics.ledger.discovery import LedgerFile
from oag_forensics.ledger.records import DamagedRecord, Records, split_records

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 2**20
MAX_EXPANSION = 500  # signatures do not compress, so a real ledger stays far below
MIN_UNPACK_LIMIT = 64 * 2**20  # any file may unpack to this size, however small it is

# For each suffix: the bytes that such a file starts with, and how to unpack it.
_UNPACKERS: dict[str, tuple[tuple[bytes, ...], Callable[[Any], io.BufferedIOBase]]] = {
    ".gz": ((b"\x1f\x8b",), lambda file: gzip.GzipFile(fileobj=file)),
    ".zst": ((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), zstd.ZstdFile),
}
# Files that start with these bytes are refused. Read as lines, an honest ledger would look broken.
_REFUSED_STARTS = {
    (BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE, b"{\0", b"\0{", b"[\0", b"\0["): (
        "is UTF-16 or UTF-32 text; save it as UTF-8"
    ),
    _UNPACKERS[".gz"][0]: "holds gzip data; unpack it, or end its name in .gz",
    _UNPACKERS[".zst"][0]: "holds Zstandard data; unpack it, or end its name in .zst",
    (b"PK\x03\x04", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf"): "is an archive; unpack it first",
}


def check_expansion(name: object, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(MIN_UNPACK_LIMIT, MAX_EXPANSION * packed_bytes):
        raise LimitError(f"{name} unpacks to more than {MAX_EXPANSION} times its size")


class FileReader(io.RawIOBase):
    """Reads a file once. `digest` and `size` then describe exactly the bytes that it read."""

    def __init__(self, file: LedgerFile) -> None:
        self.file = file
        self.size = 0
        self._hash = hashlib.sha256()
        self._peeked = b""  # hashed already, and still to be returned by `read`
        self._unpacking_error: str | None = None

    @property
    def digest(self) -> str:
        return f"sha256:{self._hash.hexdigest()}"

    def records(self) -> Iterator[Records | DamagedRecord]:
        with self._reading_to_the_end():
            yield from self._records()

    def hashed(self) -> Self:
        """Read the file only to get its `digest` and `size`."""
        with self._reading_to_the_end():
            return self

    @contextmanager
    def _reading_to_the_end(self) -> Iterator[None]:
        with self._reporting_storage_errors():
            self._stream = self.file.open()
        try:
            with closing(self._stream):
                yield
                while self.read(BLOCK_BYTES):  # hash the rest, which a damaged stream leaves unread
                    pass
        except LimitError as error:
            raise LimitError(f"{self.file.name}: {error}") from None
        if self.size < self.file.size:  # the bytes may be a mix of two versions of the file
            raise InputError(f"{self.file.name} got shorter while it was read; try again")

    @contextmanager
    def _reporting_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each kind of storage has errors of its own
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.file.name}: {cause}") from None

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        if self._peeked:
            data, self._peeked = self._peeked[:size], self._peeked[size:]
            return data
        if self.file.stops_at_size:
            size = min(size, self.file.size - self.size)
        with self._reporting_storage_errors():
            data = self._stream.read(size)
        self._hash.update(data)
        self.size += len(data)
        return data

    def _records(self) -> Iterator[Records | DamagedRecord]:
        line, fragment = 0, b""
        for found in split_records(self._refusing_other_file_types(self._blocks())):
            if isinstance(found, Records):
                line = found.lines[-1] if found.lines else line
            elif self._unpacking_error and found.code == "torn_line":
                fragment = found.text  # reported below, with the damage that caused it
                continue
            yield found
        if self._unpacking_error:
            message = f"The compressed file is cut or damaged here ({self._unpacking_error})."
            yield DamagedRecord(line + 1, "malformed", message, fragment)

    def _blocks(self) -> Iterator[bytes]:
        suffix = PurePosixPath(self.file.name).suffix.lower()
        if suffix not in _UNPACKERS:
            return iter(lambda: self.read(BLOCK_BYTES), b"")
        magic, unpacker = _UNPACKERS[suffix]
        self._peeked = self.read(4)
        if not self._peeked.startswith(magic):
            raise InputError(
                f"{self.file.name} is named {suffix} but is not in that format; rename it"
            )
        return self._unpack(unpacker(self))

    def _unpack(self, stream: io.BufferedIOBase) -> Iterator[bytes]:
        block, unpacked = bytearray(), 0
        try:
            # Read in small pieces, because a read that fails loses what it had unpacked.
            while piece := stream.read1(2**16):
                block += piece
                unpacked += len(piece)
                check_expansion("the file", self.size, unpacked)
                if len(block) >= BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
        except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
            self._unpacking_error = str(error)
        yield bytes(block)

    def _refusing_other_file_types(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        first = next(blocks, b"")
        for starts, advice in _REFUSED_STARTS.items():
            if first.startswith(starts):
                raise InputError(f"{self.file.name} {advice}")
        if first[257:262] == b"ustar" and b"\0" in first[:257]:
            raise InputError(f"{self.file.name} is a tar archive; unpack it first")
        yield first
        yield from blocks
