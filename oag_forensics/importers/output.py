"""Writing one import as one new file of the ledger: all of it, or nothing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from oag_forensics._util.files import replacing, sync_folder
from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.heads import Head
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.signer import sign_event

_LOCK = ".import.lock"
_DRAFTS = f".{'[0-9a-f]' * 16}.part"  # as `replacing` names them


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Two imports at once would each find a trace new, and fork it.

    The lock file stays: were it removed, a waiting import and a later one could both hold a lock.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            for draft in folder.glob(_DRAFTS):  # a killed import's, which no reader looks at
                draft.unlink()
            yield
    except OSError as error:
        raise WriteError(f"cannot write to {error.filename or folder}: {error.strerror}") from None


def signed_lines(events: list[Fields], key: SigningKey, keyring: Keyring) -> Iterator[bytes]:
    head = Head()
    for given in events:
        event = given | head.next_link()
        body, line = sign_event(event, key, keyring)
        head.advance(event, digest_of(body))
        yield line


@contextmanager
def ledger_file(path: Path, lines: Iterable[bytes]) -> Iterator[None]:
    """The file appears whole, and goes again if the block fails."""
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
    """Add those that the folder lacks, all or none, and count them."""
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
