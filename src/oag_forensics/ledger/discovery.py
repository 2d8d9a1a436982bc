"""Finding the files of a ledger, from a file, a folder or a glob."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import NoReturn

from oag_forensics.errors import InputError

_JSON = r"\.(jsonl|ndjson|json)"
# With a rotated log's number or date, and a packing that the reader will refuse by name.
_LEDGER_NAME = re.compile(rf"(?s).*{_JSON}([._-]\d[\d_-]*)?(\.(gz|zst|bz2|xz))?", re.I)
# Backups and the like: not read, but the user must hear of them.
_LEDGER_LIKE = re.compile(rf"{_JSON}(?!l|\.(lock|torn)$)|\.(gz|zst|zip|tar|log)$", re.I)
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


@dataclass(frozen=True)
class LedgerFiles:
    paths: list[Path]
    passed_over: list[Path]


def find_ledger(locations: Iterable[str]) -> LedgerFiles:
    paths: dict[Path, Path] = {}
    passed_over: list[Path] = []
    for location in locations:
        found = []
        for match in matches(location):
            if not match.is_dir():
                # A name that the user typed is read whatever it ends in.
                is_ours = str(match) != location and match.suffix in (".lock", ".torn")
                found += [] if is_ours else [match]
                continue
            for path in walk(match):
                if is_ledger_name(path.name):
                    found += [] if _is_finder_metadata(path) else [path]
                elif _LEDGER_LIKE.search(path.name):
                    passed_over.append(path)
        if not found:
            raise InputError(
                f"{location} holds no .jsonl, .ndjson or .json file, plain, .gz or .zst"
            )
        for path in found:
            if not path.is_file():
                raise InputError(f"cannot read {path}: it is not a regular file")
            paths.setdefault(path.resolve(), path)
    return LedgerFiles(list(paths.values()), [p for p in passed_over if p.resolve() not in paths])


def is_ledger_name(name: str) -> bool:
    return _LEDGER_NAME.fullmatch(name) is not None


def is_within(path: Path, locations: Iterable[str]) -> bool:
    """Whether writing `path` would write into the ledger at `locations`."""
    path = path.resolve()
    return any(
        fnmatch(str(path), os.path.realpath(each).replace(f"**{os.sep}", "*"))
        or any(path.is_relative_to(match.resolve()) for match in matches(each))
        for each in locations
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


def _is_finder_metadata(path: Path) -> bool:
    """macOS leaves `._name` beside each file that it copies to another file system."""
    if not path.name.startswith("._") or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == _APPLE_DOUBLE
