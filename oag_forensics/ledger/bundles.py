"""Opening a bundle. Only known names are taken from it, so it cannot write anywhere else."""

import hashlib
import re
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from oag_forensics.errors import InputError, LimitError
from oag_forensics.ledger.reader import ALWAYS_UNPACKED, MAX_EXPANSION

EVENTS, PAYLOADS = "ledger/events.jsonl", "payloads/"
_EVIDENCE = re.compile(f"{re.escape(EVENTS)}|{PAYLOADS}[0-9a-f]{{64}}")
_OTHER = ("README.txt", "workpaper.html", "ledger/", PAYLOADS)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the others unpack without a bound


@dataclass(frozen=True)
class Bundle:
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
                    target = folder / member.filename
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with bundle.open(member) as packed, target.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot read the bundle {path}: {error}") from None
    payloads = folder / PAYLOADS
    return Bundle(
        path, size, f"sha256:{digest}", folder / EVENTS, payloads if payloads.is_dir() else None
    )


def _evidence_in(bundle: zipfile.ZipFile, path: Path, size: int) -> list[zipfile.ZipInfo]:
    names = bundle.namelist()
    if EVENTS not in names:
        raise InputError(f"{path} is no bundle; unpack it first")
    members = [member for member in bundle.infolist() if member.filename not in _OTHER]
    for member in members:
        if not _EVIDENCE.fullmatch(member.filename) or member.compress_type not in _METHODS:
            raise InputError(f"the bundle {path} holds {member.filename}, which we would not write")
    if len(set(names)) < len(names):
        raise InputError(f"the bundle {path} holds one name twice")
    if sum(member.file_size for member in members) > max(ALWAYS_UNPACKED, MAX_EXPANSION * size):
        raise LimitError(f"{path} unpacks to more than {MAX_EXPANSION} times its size")
    return members
