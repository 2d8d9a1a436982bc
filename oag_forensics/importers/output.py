"""Writing one import as one new file of the ledger: all of it, or nothing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from oag_forensics._util.files import replacing, sync_folder
from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.chain_tip import ChainTip
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.signer import sign_event

_LOCK = ".import.lock"
_DRAFTS = f".{'[0-9a-f]' * 16}.part"  # the temporary files that `replacing` makes


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Without the lock, two imports at once could both add the same trace.

    The lock file is never deleted, or two imports could each lock a different file of that name.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            for draft in folder.glob(_DRAFTS):  # left by an import that was killed
                draft.unlink()
            yield
    except OSError as error:
        raise WriteError(f"cannot write to {error.filename or folder}: {error.strerror}") from None


def signed_lines(events: list[Fields], key: SigningKey, keyring: Keyring) -> Iterator[bytes]:
    tip = ChainTip()
    for given in events:
        event = given | tip.next_link()
        body, line = sign_event(event, key, keyring)
        tip.advance(event, digest_of(body))
        yield line


@contextmanager
def new_ledger_file(path: Path, lines: Iterable[bytes]) -> Iterator[None]:
    """Create the file in one step, and remove it again if the block fails."""
    if path.exists():
        raise WriteError(f"{path} exists already and is never overwritten")
    try:
        with replacing(path) as file:
            file.writelines(lines)
        sync_folder(path.parent)
        yield
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def store_payloads(folder: Path, payloads: dict[str, bytes]) -> int:
    """Store the payloads that the folder lacks, all or none. Returns how many were stored."""
    store = PayloadStore(folder)
    missing = [digest for digest in payloads if store.get(digest) is None]
    try:
        for digest in missing:
            store.put(payloads[digest])
    except BaseException:
        stored = PayloadStore(folder).index() if folder.is_dir() else {}
        for path in (path for digest in missing for path in stored.get(digest, ())):
            path.unlink()
        raise
    return len(missing)
