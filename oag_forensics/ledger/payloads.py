"""The payload folder: inputs, outputs and artifacts, each in a file named by its SHA-256."""

import hashlib
import re
from pathlib import Path

from oag_forensics._util.files import StrPath, replacing, sync_folder
from oag_forensics.errors import InputError
from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.ledger.discovery import walk
from oag_forensics.ledger.locations import local_path

DIGEST_PATTERN = "sha256:[0-9a-f]{64}"
_DIGEST = re.compile(DIGEST_PATTERN)


class PayloadStore:
    """Stores payloads and finds them by digest. It does not redact them.

    Args:
        folder: A local folder, which the first `put` creates. A URL raises `InputError`.
        fsync: Flush each payload to disk before `put` returns.
    """

    def __init__(self, folder: StrPath, fsync: bool = True) -> None:
        self._fsync = fsync
        self.folder = local_path(folder, "payload folder")
        self._index: dict[str, list[Path]] | None = None

    def put(self, payload: object) -> str:
        """Store bytes as they are, or JSON data in RFC 8785 form, and return the digest.

        Raises:
            ValueError: `payload` is neither bytes nor JSON data.
            InputError: It is nested too deeply, or its file cannot be created.
            OSError: The folder cannot be created, or the disk is full.
        """
        data = payload if isinstance(payload, bytes) else canonical(payload)
        digest = digest_of(data)
        path = self._default_path(digest)
        if not (path.is_file() and hashes_to(path, digest)):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, durable=self._fsync) as file:
                file.write(data)
            for folder in (path.parent, self.folder, self.folder.parent) if self._fsync else ():
                sync_folder(folder)
        return digest

    def path_of(self, digest: str) -> Path | None:
        """The file that is named after `digest`, or None. Its content is not checked."""
        if not _DIGEST.fullmatch(digest):  # ledger text must never become a path
            return None
        if (path := self._default_path(digest)).is_file():
            return path
        return self.index().get(digest, [None])[0] if self.folder.is_dir() else None

    def get(self, digest: str) -> bytes | None:
        """The payload with this digest (`sha256:…`), or None if the folder does not have it.

        Raises:
            InputError: The file's content does not match the digest.
        """
        if (path := self.path_of(digest)) is None:
            return None
        data = path.read_bytes()
        if digest_of(data) != digest:
            raise InputError(f"the payload {path} does not hash to its name, so it was changed")
        return data

    def index(self) -> dict[str, list[Path]]:
        """The files named after each digest, at any depth. The folder is listed only once."""
        if self._index is None:
            found: dict[str, list[Path]] = {}
            for path in walk(self.folder):
                if _DIGEST.fullmatch(digest := f"sha256:{path.name.lower()}") and path.is_file():
                    found.setdefault(digest, []).append(path)
            self._index = found
        return self._index

    def _default_path(self, digest: str) -> Path:
        name = digest.removeprefix("sha256:")
        return self.folder / name[:2] / name


def hashes_to(path: Path, digest: str) -> bool:
    try:
        with path.open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}" == digest
    except OSError as error:
        raise InputError(f"cannot read the payload {path}: {error.strerror}") from None
