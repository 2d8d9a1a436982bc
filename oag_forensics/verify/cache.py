"""The cache of parts. An entry's key is the hash of everything that decides its content.

A case links the parts that it uses into its own scratch folder, so another process may trim or
clear the cache at any time.
"""

import hashlib
import mmap
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import xxhash

from oag_forensics._util.scratch import Scratch, cache_folder
from oag_forensics.errors import InputError
from oag_forensics.ledger.records import DamagedRecord
from oag_forensics.verify.chunks import Chunk, FileRead
from oag_forensics.verify.job import Job

DEFAULT_GIGABYTES = 8
# The libraries that parse, encode, verify or store a line. An upgrade may correct their results.
LIBRARIES = ("arro3.core", "arro3.io", "cryptography", "jiter", "nacl", "orjson", "rfc8785")
_PACKAGE = Path(__file__).parent.parent


class PartCache:
    def __init__(self, job: Job) -> None:
        self._folder, self._key_prefix = cache_folder("parts"), code_digest() + job.cache_key
        # An entry's file is named KEY-CHECKSUM, so that damage to it is noticed.
        self._entries = {path.name.partition("-")[0]: path for path in self._folder.iterdir()}

    def key_of_chunk(self, chunk: Chunk) -> str:
        state = hashlib.sha256(self._key_prefix)
        for name, piece in chunk.pieces:
            if isinstance(piece, DamagedRecord):
                state.update(repr((name, piece)).encode())
            else:
                state.update(repr((name, piece.lines, list(map(len, piece.texts)))).encode())
                state.update(b"".join(piece.texts))
        return state.hexdigest()

    def key_of_ledger(self, files: list[FileRead]) -> str:
        return hashlib.sha256(self._key_prefix + repr(files).encode()).hexdigest()

    def fetch(self, key: str, target: Path) -> bool:
        """Put the entry at `target`, and return whether there was one. A damaged one is deleted."""
        if (entry := self._entries.get(key)) is None:
            return False
        with suppress(OSError):
            _link(entry, target)
            if entry.name == f"{key}-{_checksum(target)}":
                os.utime(entry)
                return True
            entry.unlink()
        target.unlink(missing_ok=True)
        return False

    def store(self, key: str, source: Path) -> None:
        with suppress(OSError):  # another process stored it first, or the disk is full
            _link(source, self._folder / f"{key}-{_checksum(source)}")

    def trim(self) -> None:
        """Delete the least recently used entries until the cache fits its size limit."""
        try:
            room = float(os.environ.get("OAG_CACHE_GB", DEFAULT_GIGABYTES)) * 10**9
        except ValueError:
            raise InputError("OAG_CACHE_GB must be a number of gigabytes") from None
        entries: list[tuple[os.stat_result, Path]] = []
        for path in self._folder.iterdir():
            with suppress(OSError):
                entries.append((path.stat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if (room := room - status.st_size) < 0:
                with suppress(OSError):
                    path.unlink()


def clear_cache() -> Path:
    """Delete every cached part, and return the cache's folder. Open cases keep working."""
    Scratch().remove()  # making a scratch folder deletes those that killed processes left
    folder = cache_folder("parts")
    for path in folder.iterdir():
        path.unlink(missing_ok=True)
    return folder


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:  # a file system with no hard links
        shutil.copyfile(source, target)


def _checksum(path: Path) -> str:
    if not path.stat().st_size:  # mmap refuses an empty file
        return ""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return xxhash.xxh3_128_hexdigest(data)


@cache
def code_digest() -> bytes:
    """The hash of our code and its libraries' versions, so a changed check reuses no old result.

    It covers the whole package, because a list of the modules that matter could miss one.
    """
    versions = [sys.version, *(import_module(name).__version__ for name in LIBRARIES)]
    state = hashlib.sha256(repr(versions).encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        state.update(hashlib.sha256(path.read_bytes()).digest())
    return state.digest()
