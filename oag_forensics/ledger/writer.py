"""Appending signed, chained events to a ledger file."""

import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import orjson
from filelock import FileLock

from oag_forensics._util.files import StrPath
from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.event_types import CALL_RESULTS, check_event_type
from oag_forensics.ledger.inputs import OneOrMore, as_paths
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.locations import ledger_file_for
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.signer import check_in_keyring, sign_event
from oag_forensics.ledger.times import now
from oag_forensics.ledger.writing.other_files import RunIdsInOtherFiles
from oag_forensics.ledger.writing.run_index import RunLines
from oag_forensics.ledger.writing.run_numbers import RunNumbering
from oag_forensics.ledger.writing.shared_file import SharedFile
from oag_forensics.ledger.writing.trust import LiveTrust
from oag_forensics.ledger.writing.verified_chain import VerifiedChain, read_signed_event

logger = logging.getLogger(__name__)
_SET_BY_WRITER = {"sequence", "previous_digest", "signature", "key_id", "writer_id", "run_number"}


class Writer:
    """Appends events to one JSON Lines file, which threads and processes may share.

    Args:
        ledger: A `.jsonl` or `.ndjson` file, or a folder in which to write `events.jsonl`.
        key: The private key that signs the events, or its PEM file.
        keys: A keyring that lists `key` and whoever else signs, such as approvers. A keyring file
            is read again whenever it changes. By default only `key` is trusted.
        seals: Seal files. They keep events valid that a key signed before it was revoked.
        writer_id: A name for this writer. Its runs are numbered under an id that starts with it.
        first_run_number: The first number, if you number runs yourself under exactly `writer_id`.
        fsync: Flush each event to disk before its call returns. If false, an event survives a
            killed process but not a power cut.
        clock: Returns the time for each event's `timestamp`.

    Raises:
        InputError: The key, the keyring or a seal cannot be read.
        WriteError: `ledger` is a URL or another kind of file, the keyring does not list `key`, or
            `first_run_number` was given without `writer_id`.
        OSError: The file cannot be created or opened.
    """

    def __init__(
        self,
        ledger: StrPath,
        key: SigningKey | StrPath,
        *,
        keys: Keyring | StrPath | None = None,
        seals: OneOrMore = (),
        writer_id: str | None = None,
        first_run_number: int | None = None,
        fsync: bool = True,
        clock: Callable[[], datetime] = now,
    ) -> None:
        if first_run_number is not None and not writer_id:
            raise WriteError("`first_run_number` needs a `writer_id` to number the runs under")
        path = ledger_file_for(ledger)
        self._trust = LiveTrust(key, keys, as_paths(seals))
        self.key, self.clock, self.fsync = self._trust.key, clock, fsync
        self._shared_file = SharedFile(path, self._trust.refresh, fsync)
        self.path, self._index = self._shared_file.path, self._shared_file.index
        self._numbering = RunNumbering(self._index, self._trust, writer_id, first_run_number, fsync)
        is_folder = path != Path(ledger).expanduser()
        self._other_files = RunIdsInOtherFiles(self.path, path.parent, search_subfolders=is_folder)
        logger.debug("Opened %s for writing", self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file. Runs that have not ended stay open for a later writer."""
        self._shared_file.close()

    @property
    def keyring(self) -> Keyring:
        """The keyring as it was when the ledger was last read or written."""
        return self._trust.current.keyring

    def exclusive(self) -> AbstractContextManager[None]:
        """Lock the file for a block, so that no other writer appends between a read and a write."""
        return self._shared_file.locked()

    def start_run(self, run_id: str | None = None, *, actor: str, **fields: Any) -> str:
        """Write `run.started` with the next run number, and return the run's id.

        Args:
            run_id: An id of your own. By default a random one is made.
            actor: The person or service on whose behalf the run acts.
            **fields: The event's other fields, such as `workflow`.

        Raises:
            WriteError: A run with this id exists, or the event is refused as in `append`.
        """
        is_callers_id = run_id is not None
        run_id = f"run_{uuid.uuid4().hex}" if run_id is None else run_id
        with self.exclusive(), self._folder_locked():
            self._trust.check_keyring_is_usable()
            if run_id in self._index.runs:
                raise WriteError(f"the run {run_id} exists already")
            if is_callers_id and (other := self._other_files.file_with(run_id)):
                raise WriteError(f"the run {run_id} exists already, in {other}")
            with self._numbering.next_number() as number:
                own = {"run_id": run_id, "type": "run.started", "actor": actor, **number._asdict()}
                self._write(VerifiedChain(trust=self._trust.current), own, fields, self.key)
        return run_id

    def append(
        self, run_id: str, type: str, *, actor: str, key: SigningKey | None = None, **fields: Any
    ) -> Fields:
        """Add an event to an open run, and return it as stored, without its signature.

        Args:
            run_id: A run in this writer's file.
            type: One of the format's event types, or a type of your own.
            actor: The person or service that acted.
            key: A key that signs in place of the writer's, such as an approver's.
            **fields: The event's other fields, as JSON data. Those that are None are left out.

        Raises:
            WriteError: Nothing was written, because the run is unknown, has ended or does not
                verify; the type or a field is invalid; the key may not sign this event; or the
                ledger or the keyring file cannot be used.
        """
        if type == "run.started":
            raise WriteError("use `start_run` to write run.started")
        if isinstance(type, str):  # any other value is refused when the fields are validated
            check_event_type(type)
        with self.exclusive():
            if type not in CALL_RESULTS:
                self._trust.check_keyring_is_usable()
            if key:
                check_in_keyring(key, self.keyring)
            chain = self._verified_chain(run_id)
            if chain.has_ended:
                raise WriteError(f"the run {run_id} has ended")
            if type != "run.abandoned":  # abandoning a run does not endorse its earlier events
                chain.check_can_continue()
            own = {"run_id": run_id, "type": type, "actor": actor}
            return self._write(chain, own, fields, key or self.key)

    def history(self, run_id: str) -> list[Fields]:
        """A run's events, read again from the file, with every signature and link verified.

        Raises:
            WriteError: The file has no such run, or one of its events does not verify.
        """
        with self.exclusive():
            self._trust.check_keyring_is_usable()
            events, chain = self.read_run(run_id)
        chain.check_can_continue()
        if chain.void:
            raise WriteError(next(iter(chain.void.values())))
        return events

    def open_runs(self) -> list[str]:
        """The ids of the runs in this file that have not ended. Their events are not verified."""
        with self.exclusive():
            return [run_id for run_id, lines in self._index.runs.items() if not lines.seems_ended]

    def read_run(self, run_id: str) -> tuple[list[Fields], VerifiedChain]:
        """Like `history`, but an invalid key is noted in the chain and raises no error."""
        with self.exclusive():
            chain = VerifiedChain(trust=self._trust.current)
            return list(self._verify_new_lines(run_id, chain)), chain

    def verified_chain(self, run_id: str) -> VerifiedChain:
        """The chain that `read_run` returns. Only lines added since the last call are verified."""
        with self.exclusive():
            return self._verified_chain(run_id)

    def check_can_sign(self) -> None:
        """Raise `WriteError` if the writer's key is revoked, or its keyring file is unusable."""
        with self.exclusive():
            self._trust.check_keyring_is_usable()
            for entry in self.keyring.entries_for(self.key.public):
                if entry.revoked_at:
                    raise WriteError(f"the key {entry.name} is revoked; continue with a new key")

    @contextmanager
    def _folder_locked(self) -> Iterator[None]:
        """Keep the writers of other files from taking the same run id or run number."""
        try:
            with FileLock(self.path.with_name(".new-run.lock")).acquire(poll_interval=0.002):
                yield
        except OSError as error:
            raise WriteError(f"cannot start a run in {self.path.parent}: {error}") from error

    def _verified_chain(self, run_id: str) -> VerifiedChain:
        lines = self._lines_of(run_id)
        if lines.chain is None or lines.chain.trust is not self._trust.current:
            lines.chain = VerifiedChain(trust=self._trust.current)
        for _ in self._verify_new_lines(run_id, lines.chain):
            pass
        return lines.chain

    def _lines_of(self, run_id: str) -> RunLines:
        if (lines := self._index.runs.get(run_id)) is None:
            raise WriteError(f"{self.path} has no run {run_id}")
        return lines

    def _write(self, chain: VerifiedChain, own: Fields, given: Fields, key: SigningKey) -> Fields:
        if reserved := given.keys() & (_SET_BY_WRITER | own.keys()):
            raise WriteError(f"the writer sets {', '.join(sorted(reserved))} itself")
        fields = {"timestamp": self.clock(), **given, **own, **chain.next_link()}
        body, line = sign_event(fields, key, self.keyring)
        self._shared_file.append(line)
        chain.advance(fields, digest_of(body))
        chain.lines_read += 1
        if chain.has_ended:
            chain.seen.clear()  # a long-lived writer must not keep every digest
        self._lines_of(own["run_id"]).chain = chain
        stored: Fields = orjson.loads(body)
        return stored

    def _verify_new_lines(self, run_id: str, chain: VerifiedChain) -> Iterator[Fields]:
        """Add the run's remaining lines to `chain`, and yield each event."""
        index, offsets = self._index, self._lines_of(run_id).offsets
        unverified = offsets[chain.lines_read :]
        for line in index.lines_at(unverified) if unverified else ():
            event = read_signed_event(line, chain.trust)
            if chain.add(event):
                yield event.fields
            chain.lines_read += 1
        chain.check_not_shorter_than_sealed(run_id)
        if index.damage_offset > offsets[-1] and not chain.has_ended:
            raise WriteError(
                f"the damaged line {index.damage_line} of {self.path} may be the latest event of"
                f" the run {run_id}. Close every writer, then restore that line or remove it"
            )
