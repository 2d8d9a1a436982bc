"""Appending signed, chained events to a ledger file."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import orjson
from filelock import FileLock

from oag_forensics._util.files import StrPath
from oag_forensics.errors import WriteError
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.event_types import RESULTS, check_event_type
from oag_forensics.ledger.index import RunLines
from oag_forensics.ledger.journal import Journal
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.locations import file_for as file_for
from oag_forensics.ledger.neighbours import Neighbours
from oag_forensics.ledger.numbering import Numbering
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.signer import check_listed, sign_event
from oag_forensics.ledger.standing import Standing, read_signed
from oag_forensics.ledger.times import now
from oag_forensics.ledger.trust import LiveTrust

_SET_BY_WRITER = {"sequence", "previous_digest", "signature", "key_id", "writer_id", "run_number"}


class Writer:
    """Appends events to one JSON Lines file, which threads and processes may share.

    `ledger` is that file, or a folder for `events.jsonl`. `keys` names the signing key and lets
    the writer verify what others signed, such as approvals. A keyring file is read again when it
    changes. `seals` vouch for what a key signed before it was revoked. An event is on disk when
    its call returns; with `fsync=False` it survives a kill but not a power cut.

    Run numbers go on across the files of a folder, under an id that starts with `writer_id`. A
    caller who keeps the count gives `first_run_number`, and `writer_id` is then used as it is.
    """

    def __init__(
        self,
        ledger: StrPath,
        key: SigningKey | StrPath,
        *,
        keys: Keyring | StrPath | None = None,
        seals: StrPath | Iterable[StrPath] = (),
        writer_id: str | None = None,
        first_run_number: int | None = None,
        fsync: bool = True,
        clock: Callable[[], datetime] = now,
    ) -> None:
        if first_run_number is not None and not writer_id:
            raise WriteError("first_run_number needs the writer_id that it counts for")
        path = file_for(ledger)
        self._trust = LiveTrust(
            key, keys, [seals] if isinstance(seals, str | os.PathLike) else seals
        )
        self.key, self.clock, self.fsync = self._trust.key, clock, fsync
        self._journal = Journal(path, self._trust.refresh, fsync)
        self.path = self._journal.path
        self._numbering = Numbering(self._journal, self._trust, writer_id, first_run_number, fsync)
        is_folder = path != Path(ledger).expanduser()
        self._neighbours = Neighbours(self.path, path.parent, is_deep=is_folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._journal.close()

    @property
    def keyring(self) -> Keyring:
        """The keyring as it was when the ledger was last read or written."""
        return self._trust.current.keyring

    def exclusive(self) -> AbstractContextManager[None]:
        """Hold the ledger, so that what is read in the block still stands when it appends."""
        return self._journal.locked()

    def start_run(self, run_id: str | None = None, *, actor: str, **fields: Any) -> str:
        """Write `run.started` with the next run number. Returns the run's id."""
        is_chosen = run_id is not None
        run_id = f"run_{uuid.uuid4().hex}" if run_id is None else run_id
        with self.exclusive(), self._holding_the_folder():
            self._trust.check_is_current()
            if run_id in self._journal.index.runs:
                raise WriteError(f"the run {run_id} exists already")
            if is_chosen and (other := self._neighbours.file_with(run_id)):
                raise WriteError(f"the run {run_id} exists already, in {other}")
            with self._numbering.next_number() as number:
                own = {"run_id": run_id, "type": "run.started", "actor": actor, **number._asdict()}
                self._write(Standing(trust=self._trust.current), own, fields, self.key)
        return run_id

    def append(
        self, run_id: str, type: str, *, actor: str, key: SigningKey | None = None, **fields: Any
    ) -> Fields:
        """Add an event to an open run and return it. `key` signs in place of the writer's own."""
        if type == "run.started":
            raise WriteError("a run is started with start_run")
        if isinstance(type, str):  # anything else is refused with the other fields
            check_event_type(type)
        with self.exclusive():
            if type not in RESULTS:
                self._trust.check_is_current()
            if key:
                check_listed(key, self.keyring)
            standing = self._standing(run_id)
            if standing.has_ended:
                raise WriteError(f"the run {run_id} has ended")
            if type != "run.abandoned":  # which claims nothing about the events before it
                standing.check_can_go_on()
            own = {"run_id": run_id, "type": type, "actor": actor}
            return self._write(standing, own, fields, key or self.key)

    def history(self, run_id: str) -> list[Fields]:
        """A run's events, read again from the file, with every signature and link verified."""
        with self.exclusive():
            self._trust.check_is_current()
            events, standing = self.read_run(run_id)
        standing.check_can_go_on()
        if standing.void:
            raise WriteError(next(iter(standing.void.values())))
        return events

    def read_run(self, run_id: str) -> tuple[list[Fields], Standing]:
        """As `history`, but an event whose key does not count is noted, and not refused."""
        with self.exclusive():
            standing = Standing(trust=self._trust.current)
            return list(self._verify(run_id, standing)), standing

    def standing(self, run_id: str) -> Standing:
        """Where the run stands now, with any event whose key does not count noted in it."""
        with self.exclusive():
            return self._standing(run_id)

    def check_can_sign(self) -> None:
        """Raise if the writer's key is revoked, or its keyring file cannot be used now."""
        with self.exclusive():
            self._trust.check_is_current()
            for entry in self.keyring.entries_for(self.key.public):
                if entry.revoked_at:
                    raise WriteError(f"the key {entry.name} is revoked; go on with a new key")

    def last_sequence(self, run_id: str) -> int:
        """Where the run stands now, once what others added is verified."""
        standing = self.standing(run_id)
        standing.check_can_go_on()
        return standing.sequence

    def open_runs(self) -> list[str]:
        """The runs with no ending. This is a list to look at: nothing is verified for it."""
        with self.exclusive():
            runs = self._journal.index.runs
            return [run_id for run_id, lines in runs.items() if not lines.seems_ended]

    @contextmanager
    def _holding_the_folder(self) -> Iterator[None]:
        """Keep the writers of other files from taking the same run id or run number."""
        try:
            with FileLock(self.path.with_name(".new-run.lock")).acquire(poll_interval=0.002):
                yield
        except OSError as error:
            raise WriteError(f"cannot start a run in {self.path.parent}: {error}") from error

    def _standing(self, run_id: str) -> Standing:
        lines = self._lines_of(run_id)
        if lines.standing is None or lines.standing.trust is not self._trust.current:
            lines.standing = Standing(trust=self._trust.current)
        for _ in self._verify(run_id, lines.standing):
            pass
        return lines.standing

    def _lines_of(self, run_id: str) -> RunLines:
        if (lines := self._journal.index.runs.get(run_id)) is None:
            raise WriteError(f"{self.path} has no run {run_id}")
        return lines

    def _write(self, standing: Standing, own: Fields, given: Fields, key: SigningKey) -> Fields:
        if reserved := given.keys() & (_SET_BY_WRITER | own.keys()):
            raise WriteError(f"the writer sets {', '.join(sorted(reserved))} itself")
        fields = {"timestamp": self.clock(), **given, **own, **standing.next_link()}
        body, line = sign_event(fields, key, self.keyring)
        self._journal.append(line)
        standing.advance(fields, digest_of(body))
        standing.lines_read += 1
        if standing.has_ended:
            standing.seen.clear()  # a long-lived writer must not keep every digest
        self._lines_of(own["run_id"]).standing = standing
        stored: Fields = orjson.loads(body)
        return stored

    def _verify(self, run_id: str, standing: Standing) -> Iterator[Fields]:
        """Take in the run's lines that are not verified yet, yielding each event."""
        index, offsets = self._journal.index, self._lines_of(run_id).offsets
        unverified = offsets[standing.lines_read :]
        for line in self._journal.lines_at(unverified) if unverified else ():
            event = read_signed(line, standing.trust, f"the run {run_id}")
            if standing.take(event):
                yield event.fields
            standing.lines_read += 1
        standing.check_reaches_its_seals(run_id)
        if index.damage_offset > offsets[-1] and not standing.has_ended:
            raise WriteError(
                f"the damaged line {index.damage_line} of {self.path} may be the latest event of"
                f" the run {run_id}; with no writer open, restore that line or take it out"
            )
