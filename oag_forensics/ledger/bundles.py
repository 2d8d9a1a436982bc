"""Unpacking an evidence bundle. Only known file names are unpacked, so none escapes the folder."""

import hashlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from oag_forensics.errors import InputError
from oag_forensics.ledger.reader import check_expansion

EVENTS, PAYLOADS = "ledger/events.jsonl", "payloads/"
_EVIDENCE = re.compile(f"{re.escape(EVENTS)}|{PAYLOADS}[0-9a-f]{{64}}")
_NOT_EVIDENCE = ("README.txt", "workpaper.html", "ledger/", PAYLOADS)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # other methods could exhaust the memory


@dataclass(frozen=True)
class Bundle:
    """The zip file's path, size and digest, and where its events and payloads were unpacked."""

    path: Path
    size: int
    digest: str
    events: Path
    payloads: Path | None


def open_bundle(path: Path, folder: Path) -> Bundle:
    try:
        with path.open("rb") as file:
            digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
            with zipfile.ZipFile(file) as bundle:
                for member in _evidence_in(bundle, path, size):
                    bundle.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot read the bundle {path}: {error}") from None
    payloads = folder / PAYLOADS if (folder / PAYLOADS).is_dir() else None
    return Bundle(path, size, f"sha256:{digest}", folder / EVENTS, payloads)


def _evidence_in(bundle: zipfile.ZipFile, path: Path, size: int) -> list[zipfile.ZipInfo]:
    names = bundle.namelist()
    if EVENTS not in names:
        raise InputError(
            f"{path} is not an evidence bundle. If it holds ledger files, unzip it and name the"
            " folder"
        )
    members = [member for member in bundle.infolist() if member.filename not in _NOT_EVIDENCE]
    for member in members:
        if not _EVIDENCE.fullmatch(member.filename) or member.compress_type not in _METHODS:
            raise InputError(
                f"the bundle {path} holds {member.filename}, which `oag-forensics bundle` would not"
                " write under that name or with that compression. Ask for the original bundle"
            )
    if len(set(names)) < len(names):
        raise InputError(f"the bundle {path} holds two files with the same name")
    check_expansion(path, size, sum(member.file_size for member in members))
    return members
