"""Parts kept between loads, named by the hash of all that went into them.

They are a cache and never evidence. A case links the parts that it uses into its own scratch
folder, so another process may trim or clear the cache at any time.
"""

import hashlib
import json
import mmap
import os
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from oag_forensics._util.scratch import Scratch, cache_folder
from oag_forensics.errors import InputError
from oag_forensics.ledger.records import Damage
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job

DEFAULT_GIGABYTES = 8


class PartCache:
    def __init__(self, job: Job) -> None:
        self._folder, self._job = cache_folder("parts"), _code_digest() + job.identity
        # An entry is named KEY-CHECKSUM, so that damage shows.
        self._entries = {path.name.partition("-")[0]: path for path in self._folder.iterdir()}

    def key_of(self, chunk: Chunk) -> str:
        state = hashlib.sha256(self._job)
        for name, piece in chunk.pieces:
            if isinstance(piece, Damage):
                state.update(repr((name, piece)).encode())
            else:
                state.update(repr((name, piece.lines, list(map(len, piece.texts)))).encode())
                state.update(b"".join(piece.texts))
        return state.hexdigest()

    def key_of_ledger(self, files: list[tuple[str, str]]) -> str:
        return hashlib.sha256(self._job + json.dumps(["ledger", files]).encode()).hexdigest()

    def fetch(self, key: str, target: Path) -> bool:
        """Put the entry at `target`. One that is damaged is dropped, to be made again."""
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

    def keep(self, key: str, source: Path) -> None:
        with suppress(OSError):  # another process was first, or the disk is full
            _link(source, self._folder / f"{key}-{_checksum(source)}")

    def trim(self) -> None:
        """Drop the entries that were used longest ago."""
        try:
            room = float(os.environ.get("OAG_CACHE_GB", DEFAULT_GIGABYTES)) * 10**9
        except ValueError:
            raise InputError("OAG_CACHE_GB must be a number") from None
        entries: list[tuple[Any, Path]] = []
        for path in self._folder.iterdir():
            with suppress(OSError):
                entries.append((path.stat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if (room := room - status.st_size) < 0:
                with suppress(OSError):
                    path.unlink()


def clear_cache() -> Path:
    Scratch().remove()  # opening one sweeps away those that killed processes left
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
def _code_digest() -> bytes:
    """The hash of all of the package's code, so that no changed check can reuse an old result."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).digest()
