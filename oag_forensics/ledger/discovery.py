"""Finding the files of a ledger, from a file, a folder, a glob or a URL."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, Self, cast

from oag_forensics._util.text import printable
from oag_forensics.errors import InputError

_JSON = r"\.(jsonl|ndjson|json)"
# With a rotated log's number or date, and a packing that the reader will refuse by name.
_LEDGER_NAME = re.compile(rf"(?s).*{_JSON}([._-]\d[\d_-]*)?(\.(gz|zst|bz2|xz))?", re.I)
# Backups and the like: not read, but the user must hear of them.
_LEDGER_LIKE = re.compile(rf"{_JSON}(?!l|\.(lock|torn)$)|\.(gz|zst|zip|tar|log)$", re.I)
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


@dataclass(frozen=True)
class LedgerFile:
    """`name` is what findings call it. `size` is 0 if the storage does not tell."""

    name: str
    size: int
    open: Callable[[], BinaryIO]
    is_local: bool = True

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> Self:
        if not path.is_file():
            raise InputError(f"cannot read {path}: it is not a regular file")
        return cls(printable(name or str(path)), path.stat().st_size, lambda: path.open("rb"))


@dataclass
class LedgerFiles:
    files: list[LedgerFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def find_ledger(locations: Iterable[str]) -> LedgerFiles:
    files: dict[object, LedgerFile] = {}
    passed_over: dict[object, str] = {}
    for location in locations:
        is_empty = True
        for identity, name, is_searched, describe in _files_at(location):
            last_part = os.path.basename(name)  # noqa: PTH119 (it may be a URL)
            if is_searched and not is_ledger_name(last_part):
                passed_over |= {identity: printable(name)} if _LEDGER_LIKE.search(last_part) else {}
            # A name that the user typed is read whatever it ends in; a writer's own files are not.
            elif name == location or not name.endswith((".lock", ".torn")):
                files.setdefault(identity, describe())
                is_empty = False
        if is_empty:
            raise InputError(
                f"{location} holds no .jsonl, .ndjson or .json file, plain, .gz or .zst"
            )
    return LedgerFiles(
        [*files.values()], [name for each, name in passed_over.items() if each not in files]
    )


# What makes two names one file, its name, whether a folder was searched for it, and the file.
_Found = Iterator[tuple[object, str, bool, Callable[[], LedgerFile]]]


def _files_at(location: str) -> _Found:
    if location.lower().startswith(("http://", "https://")):
        return _on_the_web(location)
    return _remote(location) if is_url(location) else _local(location)


def _local(location: str) -> _Found:
    for match in matches(location):
        is_folder = match.is_dir()
        for path in walk(match) if is_folder else [match]:
            if not (path.is_file() and _is_finder_metadata(path.name, partial(path.open, "rb"))):
                yield os.path.realpath(path), str(path), is_folder, partial(LedgerFile.at, path)


def _on_the_web(url: str) -> _Found:
    from oag_forensics.ledger import web  # urllib is slow to import

    name, opener = web.without_query(url), cast(Callable[[], BinaryIO], partial(web.Download, url))
    file = partial(LedgerFile, printable(name), web.size_of(url), opener, is_local=False)
    yield url, name, False, file


def _remote(url: str) -> _Found:
    import fsspec

    try:
        system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)  # no stale listing
        found = system.find(path, detail=True)
        # As on a disk, a name is a pattern only if nothing has that very name.
        if is_glob := not found and glob.escape(path) != path:
            found = system.glob(path, detail=True)
        sizes = {
            name: details["size"] or 0
            for name, details in found.items()
            if details["type"] == "file"
            and not _is_finder_metadata(name.rpartition("/")[2], partial(system.open, name, "rb"))
        }
    except ImportError as error:
        raise InputError(
            f'{url}: {error}; for S3, pip install "oag-forensics[distributed]"'
        ) from None
    except Exception as error:  # each kind of storage has errors of its own
        raise InputError(f"cannot list {url}: {error}") from None
    for name, size in sorted(sizes.items()):
        full, opener = system.unstrip_protocol(name), partial(system.open, name, "rb")
        file = partial(LedgerFile, printable(full), size, opener, is_local=False)
        yield full, full, not is_glob and name != path, file


def is_url(location: str) -> bool:
    return re.match(r"[a-zA-Z][a-zA-Z0-9+:]+://", location) is not None


def is_ledger_name(name: str) -> bool:
    return _LEDGER_NAME.fullmatch(name) is not None


def is_within(path: Path, locations: Iterable[str]) -> bool:
    """Whether writing `path` would write into the ledger at `locations`."""
    path = path.resolve()
    return any(
        fnmatch(str(path), os.path.realpath(each).replace(f"**{os.sep}", "*"))
        or any(path.is_relative_to(match.resolve()) for match in matches(each))
        for each in locations
        if not is_url(each)
    )


def walk(folder: Path) -> Iterator[Path]:
    """Every file below `folder`, in a fixed order, through links but not round loops."""
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names))


def matches(location: str) -> list[Path]:
    if os.path.lexists(location):
        return [Path(location)]
    if names := sorted(glob.glob(location, recursive=True)):  # noqa: PTH207 (may be absolute)
        return [Path(name) for name in names]
    raise InputError(f"there is no ledger at {location}")


def _refuse(error: OSError) -> NoReturn:
    raise InputError(f"cannot read the folder {error.filename}: {error.strerror}")


def _is_finder_metadata(name: str, open_file: Callable[[], Any]) -> bool:
    """macOS leaves `._name` beside each file that it copies to another file system."""
    if not name.startswith("._"):
        return False
    with open_file() as file:
        return bool(file.read(4) == _APPLE_DOUBLE)
