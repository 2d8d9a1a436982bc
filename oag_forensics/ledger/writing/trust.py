"""The keys and seals that a writer trusts, kept up to date with the keyring file."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from oag_forensics._util.files import StrPath
from oag_forensics._util.text import utc
from oag_forensics.errors import InputError, WriteError
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.seals import read_seal
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.signer import check_in_keyring, load_signer
from oag_forensics.ledger.times import CLOCK_ALLOWANCE, now, parse_time

logger = logging.getLogger(__name__)
_MAX_SECONDS_TO_SAVE = 10


class SealedHead(NamedTuple):
    """The last event of a run that one seal covers."""

    sequence: int
    digest: str
    sealed_at: datetime
    seal_file: str


class Trust:
    """One version of the keyring, and the seals that are valid under it."""

    def __init__(self, keyring: Keyring, seals: Iterable[Path]) -> None:
        self.keyring = keyring
        self._heads: dict[str, list[SealedHead]] = defaultdict(list)
        self._seal_problems: dict[str, str] = {}
        for seal in (read_seal(path, keyring) for path in seals):
            problem = seal.problem
            if problem is None and seal.sealed_at - now() > CLOCK_ALLOWANCE:
                problem = f"It is dated {utc(seal.sealed_at)}, which is in the future."
            if problem:
                self._seal_problems[seal.file] = problem
                continue
            for head in seal.heads:
                sealed = SealedHead(head["sequence"], head["digest"], seal.sealed_at, seal.file)
                self._heads[head["run_id"]].append(sealed)

    def sealed_heads(self, run_id: str) -> list[SealedHead]:
        return self._heads.get(run_id, [])

    def revocation_problem(self, key: TrustedKey, fields: Fields) -> str | None:
        """Why a revocation makes this event invalid, or None if it does not.

        A thief can backdate, so only a seal from before the revocation keeps an event valid. The
        caller must check that the run matches its `sealed_heads`.
        """
        if key.revoked_at is None:
            return None
        for head in self._heads_covering(fields):
            if head.seal_file not in self._seal_problems and head.sealed_at < key.revoked_at:
                return None
        problem = (
            f"The key {key.name} was revoked at {utc(key.revoked_at)}. If you have a seal from"
            " before then that covers this event, pass it with `seals=` or --seal."
        )
        others = (
            f"The seal {file} does not count. {why}" for file, why in self._seal_problems.items()
        )
        return " ".join([problem, *others])

    def reject_seals_dated_before(self, fields: Fields) -> bool:
        """Reject the seals that cover this event but predate it, and return whether any do."""
        heads = self._heads_covering(fields)
        dated = parse_time(fields.get("timestamp")) if heads else None
        older = [head for head in heads if dated and dated - head.sealed_at > CLOCK_ALLOWANCE]
        for head in older:
            self._seal_problems[head.seal_file] = "It is dated before events that it covers."
        return bool(older)

    def _heads_covering(self, fields: Fields) -> list[SealedHead]:
        heads = self.sealed_heads(fields["run_id"])
        return [head for head in heads if fields["sequence"] <= head.sequence]


class LiveTrust:
    """Reloads the keyring file when it changes, so that a revocation reaches an open writer.

    `current` comes from the last version of the file that could be used.
    """

    def __init__(
        self, key: SigningKey | StrPath, keys: Keyring | StrPath | None, seals: Iterable[str]
    ) -> None:
        self._seals = [Path(path).absolute() for path in seals]
        path = None if keys is None or isinstance(keys, Keyring) else Path(keys).expanduser()
        # A pipe can be read only once. Links stay unresolved, since a deployment may switch them.
        self._path = path.absolute() if path and path.is_file() else None
        self._version = _read_version(self._path) if self._path else None
        self.key, keyring = load_signer(key, keys)
        self.current = Trust(keyring, self._seals)
        self._problem: str | None = None

    def refresh(self) -> None:
        if self._path is None or self._version is None:
            return
        try:
            if (version := _read_version(self._path)) != self._version:
                if version.seems_half_saved(self._version):
                    raise InputError(f"the keyring {self._path} is cut short, as if half saved")
                keyring = Keyring.load(self._path)
                check_in_keyring(self.key, keyring)
                self.current, self._version = Trust(keyring, self._seals), version
                logger.debug("Reloaded the keyring %s", self._path)
        except (InputError, WriteError) as error:
            self._problem = str(error)
        else:
            self._problem = None

    def check_keyring_is_usable(self) -> None:
        if self._problem:
            raise WriteError(
                f"the keyring has changed and cannot be used now: {self._problem}."
                " Try again when the file is complete and valid"
            )


class _KeyringVersion(NamedTuple):
    """The content is compared too, because a file's time is too coarse to show every change."""

    modified_at: float
    content: bytes

    def seems_half_saved(self, earlier: "_KeyringVersion") -> bool:
        """The first part of a keyring file can be valid by itself, yet lack a `revoked_at`.

        If the file is still short after `_MAX_SECONDS_TO_SAVE`, it was shortened on purpose.
        """
        whole = earlier.content.rstrip()
        is_cut = len(self.content) < len(whole) and whole.startswith(self.content)
        return is_cut and abs(time.time() - self.modified_at) < _MAX_SECONDS_TO_SAVE


def _read_version(path: Path) -> _KeyringVersion:
    """This uses plain system calls for speed, because it runs for every event written."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            return _KeyringVersion(status.st_mtime, os.read(descriptor, status.st_size))
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"cannot read the keyring {path}: {error.strerror}") from None
