"""Finding the files of a ledger, from a file, a folder, a glob or a URL."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, NoReturn, Self, cast

from oag_forensics._util.text import printable
from oag_forensics.errors import InputError

_JSON = r"\.(jsonl|ndjson|json)"
# A rotated log's number or date may follow. .bz2 and .xz match so that the reader can refuse them.
_LEDGER_NAME = re.compile(rf"(?s).*{_JSON}([._-]\d[\d_-]*)?(\.(gz|zst|bz2|xz))?", re.I)
# Names of backups and archives. They are not read, but the verdict says that they were skipped.
_LEDGER_LIKE = re.compile(rf"{_JSON}(?!l|\.(lock|torn)$)|\.(gz|zst|zip|tar|log)$", re.I)
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


@dataclass(frozen=True)
class LedgerFile:
    """A file to read. Findings call it `name`. `size` is 0 if the storage does not report it."""

    name: str
    size: int
    open: Callable[[], BinaryIO]
    is_local: bool = True
    stops_at_size: bool = False  # whatever was appended after `size` bytes is not read

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> Self:
        if not path.is_file():
            raise InputError(f"cannot read {path}: it is not a regular file")
        return cls(printable(name or str(path)), path.stat().st_size, lambda: path.open("rb"))


@dataclass
class LedgerFiles:
    files: list[LedgerFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # not read, but may hold events


class _Candidate(NamedTuple):
    identity: str  # the same for every name of one file
    name: str
    is_from_folder: bool  # found by searching a folder, and not by a name or a glob
    as_ledger_file: Callable[[], LedgerFile]


def find_ledger(locations: Iterable[str]) -> LedgerFiles:
    """List the files at these locations, each once. A location with none raises `InputError`."""
    files: dict[str, LedgerFile] = {}
    passed_over: dict[str, str] = {}
    for location in locations:
        is_empty = True
        for identity, name, is_from_folder, as_ledger_file in _candidates_at(location):
            last_part = os.path.basename(name)  # noqa: PTH119 (it may be a URL)
            if is_from_folder and not is_ledger_name(last_part):
                if _LEDGER_LIKE.search(last_part):
                    passed_over[identity] = printable(name)
            # A glob may also match a writer's helper files. They are read only if named in full.
            elif name == location or not name.endswith((".lock", ".torn")):
                files.setdefault(identity, as_ledger_file())
                is_empty = False
        if is_empty:
            kinds = ".jsonl, .ndjson or .json file (plain, .gz or .zst)"
            raise InputError(f"{location} holds no {kinds}")
    unread = [name for identity, name in passed_over.items() if identity not in files]
    return LedgerFiles(list(files.values()), unread)


def _candidates_at(location: str) -> Iterator[_Candidate]:
    if location.lower().startswith(("http://", "https://")):
        return _on_the_web(location)
    return _in_remote_storage(location) if is_url(location) else _on_disk(location)


def _on_disk(location: str) -> Iterator[_Candidate]:
    for match in matches(location):
        is_folder = match.is_dir()
        for path in walk(match) if is_folder else [match]:
            if not (path.is_file() and _is_finder_metadata(path.name, partial(path.open, "rb"))):
                file = partial(LedgerFile.at, path)
                yield _Candidate(os.path.realpath(path), str(path), is_folder, file)


def _on_the_web(url: str) -> Iterator[_Candidate]:
    from oag_forensics.ledger import web  # noqa: PLC0415 (urllib is slow to import)

    name, opener = web.without_query(url), cast(Callable[[], BinaryIO], partial(web.Download, url))
    file = partial(LedgerFile, printable(name), web.size_of(url), opener, is_local=False)
    yield _Candidate(url, name, False, file)


def _in_remote_storage(url: str) -> Iterator[_Candidate]:
    import fsspec  # noqa: PLC0415 (slow to import)

    try:
        system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)  # no stale listing
        found = system.find(path, detail=True)
        # As on a disk, a name is a glob only if no file or folder has exactly that name.
        if is_glob := not found and glob.escape(path) != path:
            found = system.glob(path, detail=True)
        sizes = {
            name: details["size"] or 0
            for name, details in found.items()
            if details["type"] == "file"
            and not _is_finder_metadata(name.rpartition("/")[2], partial(system.open, name, "rb"))
        }
    except ImportError as error:
        advice = 'for S3, pip install "oag-forensics[distributed]"'
        raise InputError(f"{url}: {error}; {advice}") from None
    except Exception as error:  # each kind of storage has errors of its own
        raise InputError(f"cannot list {url}: {error}") from None
    for name, size in sorted(sizes.items()):
        full, opener = system.unstrip_protocol(name), partial(system.open, name, "rb")
        file = partial(LedgerFile, printable(full), size, opener, is_local=False)
        yield _Candidate(full, full, not is_glob and name != path, file)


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
    """Every file below `folder`, in a fixed order. Links are followed, but only once."""
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_raise_unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names))


def matches(location: str) -> list[Path]:
    """The path itself if it exists, or else the paths that it matches as a glob."""
    if os.path.lexists(location):
        return [Path(location)]
    if names := sorted(glob.glob(location, recursive=True)):  # noqa: PTH207 (may be absolute)
        return [Path(name) for name in names]
    raise InputError(f"there is no ledger at {location}")


def _raise_unreadable(error: OSError) -> NoReturn:
    raise InputError(f"cannot read the folder {error.filename}: {error.strerror}")


def _is_finder_metadata(name: str, open_file: Callable[[], Any]) -> bool:
    """macOS leaves `._name` beside each file that it copies to another file system."""
    if not name.startswith("._"):
        return False
    with open_file() as file:
        return bool(file.read(4) == _APPLE_DOUBLE)
