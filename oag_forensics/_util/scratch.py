"""The user's private cache folder, and the scratch folders of open cases within it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from oag_forensics.errors import ForensicsError


def cache_folder(part: str) -> Path:
    root = os.environ.get("OAG_CACHE_DIR") or platformdirs.user_cache_dir("oag-forensics", False)
    folder = Path(root, part)
    with reporting_write_errors(folder):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.stat()
    # Anyone who can write here could plant a cached result that says "verified".
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        raise ForensicsError(
            f"the cache folder {folder} must belong to you and be closed to other users;"
            " run chmod 700 on it, or set OAG_CACHE_DIR to another folder"
        )
    return folder


@contextmanager
def reporting_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "set OAG_CACHE_DIR to another folder"
        raise ForensicsError(f"cannot write to {folder}: {error.strerror}; {advice}") from None


class Scratch:
    """A temporary folder, which stays locked while it is in use.

    An unlocked folder was left by a killed process, so each new `Scratch` removes those.
    """

    def __init__(self) -> None:
        parent = cache_folder("scratch")
        with FileLock(parent / "sweep.lock"):
            _remove_abandoned(parent)
            self.path = Path(tempfile.mkdtemp(dir=parent))
            self._owner, self._lock = os.getpid(), FileLock(self.path / "lock", thread_local=False)
            self._lock.acquire()

    def remove(self) -> None:
        if os.getpid() == self._owner:  # a forked child must not remove its parent's files
            self._lock.release()
            shutil.rmtree(self.path, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for folder in filter(Path.is_dir, parent.iterdir()):
        with suppress(Timeout, OSError):
            with FileLock(folder / "lock", blocking=False):
                pass
            shutil.rmtree(folder, ignore_errors=True)
