"""Appending signed, chained events to a ledger file."""

import re
import uuid
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import orjson

from oag_forensics.errors import WriteError
from oag_forensics.files import StrPath
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.heads import Head, skim, verified
from oag_forensics.ledger.journal import Journal
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.neighbours import Neighbours
from oag_forensics.ledger.signed import ENDINGS, Fields
from oag_forensics.ledger.signer import check_listed, load_signer, sign_event
from oag_forensics.ledger.times import now

_SET_BY_WRITER = {"sequence", "previous_digest", "signature", "key_id", "writer_id", "run_number"}


@dataclass(slots=True)
class _Chain(Head):
    """Where a run's lines are, and its head as far as the first `verified` of them go."""

    offsets: list[int] = field(default_factory=list)
    seems_ended: bool = False
    verified: int = 0


class Writer:
    """Appends events to one JSON Lines file, which threads and processes may share.

    `ledger` is that file, or a folder for `events.jsonl`. `keys` names the signing key and lets
    the writer verify what others signed, such as approvals. An event is on disk when its call
    returns; with `fsync=False` it survives a kill but not a power cut.

    In a new file, runs are counted from 1 under a new id that starts with `writer_id`. A caller
    who keeps the count gives `first_run_number`, and `writer_id` is then used as it is.
    """

    def __init__(
        self,
        ledger: StrPath,
        key: SigningKey | StrPath,
        *,
        keys: Keyring | StrPath | None = None,
        writer_id: str | None = None,
        first_run_number: int | None = None,
        fsync: bool = True,
        clock: Callable[[], datetime] = now,
    ) -> None:
        if first_run_number is not None and not writer_id:
            raise WriteError("first_run_number needs the writer_id that it counts for")
        self.key, self.keyring = load_signer(key, keys)
        self.clock, self.fsync = clock, fsync
        self._name, self._first_run_number = writer_id, first_run_number
        self._prefix = f"{writer_id}/" if writer_id else "writer-"
        self._chains: dict[str, _Chain] = {}
        self._highest: dict[str, tuple[int, int]] = {}  # by writer id: run number and offset
        self._lines = 0
        self._last_damage, self._damaged_line = -1, 0  # its offset and its number
        path = file_for(ledger)
        self._journal = Journal(path, self._index, fsync)
        self.path = self._journal.path
        is_folder = path != Path(ledger).expanduser()
        self._neighbours = Neighbours(self.path, path.parent, is_deep=is_folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._journal.close()

    def exclusive(self) -> AbstractContextManager[None]:
        """Hold the ledger, so that what is read in the block still stands when it appends."""
        return self._journal.locked()

    def start_run(self, run_id: str | None = None, *, actor: str, **fields: Any) -> str:
        """Write `run.started` with the next run number. Returns the run's id."""
        is_chosen = run_id is not None
        run_id = f"run_{uuid.uuid4().hex}" if run_id is None else run_id
        with self.exclusive():
            if run_id in self._chains:
                raise WriteError(f"the run {run_id} exists already")
            if is_chosen and (other := self._neighbours.file_with(run_id)):
                raise WriteError(f"the run {run_id} exists already, in {other}")
            own = {"run_id": run_id, "type": "run.started", "actor": actor, **self._next_number()}
            self._write(_Chain(), own, fields, self.key)
        return run_id

    def append(
        self, run_id: str, type: str, *, actor: str, key: SigningKey | None = None, **fields: Any
    ) -> Fields:
        """Add an event to an open run and return it. `key` signs in place of the writer's own."""
        if type == "run.started":
            raise WriteError("a run is started with start_run")
        if key:
            check_listed(key, self.keyring)
        with self.exclusive():
            chain = self._head(run_id)
            if chain.has_ended:
                raise WriteError(f"the run {run_id} has ended")
            own = {"run_id": run_id, "type": type, "actor": actor}
            return self._write(chain, own, fields, key or self.key)

    def history(self, run_id: str) -> list[Fields]:
        """A run's events, read again from the file, with every signature and link verified."""
        with self.exclusive():
            return list(self._verify(run_id, _Chain(offsets=self._chain(run_id).offsets)))

    def last_sequence(self, run_id: str) -> int:
        """Where the run stands now, once what others added is verified."""
        with self.exclusive():
            return self._head(run_id).sequence

    def open_runs(self) -> list[str]:
        """The runs with no ending. This is a list to look at: nothing is verified for it."""
        with self.exclusive():
            return [run_id for run_id, chain in self._chains.items() if not chain.seems_ended]

    def _head(self, run_id: str) -> _Chain:
        chain = self._chain(run_id)
        for _ in self._verify(run_id, chain):
            pass
        return chain

    def _chain(self, run_id: str) -> _Chain:
        if run_id not in self._chains:
            raise WriteError(f"{self.path} has no run {run_id}")
        return self._chains[run_id]

    def _write(self, chain: _Chain, own: Fields, given: Fields, key: SigningKey) -> Fields:
        if reserved := given.keys() & (_SET_BY_WRITER | own.keys()):
            raise WriteError(f"the writer sets {', '.join(sorted(reserved))} itself")
        fields = {"timestamp": self.clock(), **given, **own, **chain.next_link()}
        body, line = sign_event(fields, key, self.keyring)
        self._journal.append(line)
        chain = self._chains[own["run_id"]]
        chain.advance(fields, digest_of(body))
        chain.verified += 1
        if chain.has_ended:
            chain.seen.clear()  # a long-lived writer must not keep every digest
        stored: Fields = orjson.loads(body)
        return stored

    def _verify(self, run_id: str, chain: _Chain) -> Iterator[Fields]:
        """Move the head over the run's lines that are not verified yet, yielding each event."""
        unverified = chain.offsets[chain.verified :]
        for line in self._journal.lines_at(unverified) if unverified else ():
            fields, digest = verified(line, self.keyring, f"the run {run_id}")
            if chain.follow(fields, digest):
                yield fields
            chain.verified += 1
        if self._last_damage > chain.offsets[-1] and not chain.has_ended:
            raise WriteError(
                f"the damaged line {self._damaged_line} of {self.path} may be the last of the run"
                f" {run_id}; with no writer open, restore that line or take it out"
            )

    def _next_number(self) -> Fields:
        """Count on from the highest run number; where that cannot be trusted, under a new id."""
        is_first = self._name not in self._highest and self._last_damage < 0
        if is_first and self._first_run_number is not None:
            return {"writer_id": self._name, "run_number": self._first_run_number}
        if writer_id := next(filter(self._is_own, reversed(self._highest)), None):
            number, offset = self._highest[writer_id]
            with suppress(WriteError):
                [line] = self._journal.lines_at([offset])
                verified(line, self.keyring, "the last run")
                if self._last_damage < offset:
                    # The caller's count may have gone on in another file meanwhile.
                    least = (writer_id == self._name and self._first_run_number) or 0
                    return {"writer_id": writer_id, "run_number": max(number + 1, least)}
        # A name alone may have counted already, in a file that we cannot see.
        return {"writer_id": self._prefix + uuid.uuid4().hex, "run_number": 1}

    def _is_own(self, writer_id: str) -> bool:
        """An id with no random part is counted by whoever chose it, perhaps in other files too."""
        stem = re.sub("[0-9a-f]{32}$", "", writer_id)
        return self._name == writer_id or (stem != writer_id and stem == self._prefix)

    def _index(self, offset: int, line: bytes) -> None:
        """Note whose line this is. Nothing read here is believed until it is verified."""
        self._lines += 1
        if not (line := line.removeprefix(BOM_UTF8).strip()):
            return
        if (fields := skim(line)) is None:
            self._last_damage, self._damaged_line = offset, self._lines
            return
        chain = self._chains.setdefault(fields["run_id"], _Chain())
        chain.offsets.append(offset)
        chain.seems_ended |= fields.get("type") in ENDINGS
        writer_id, number = fields.get("writer_id"), fields.get("run_number")
        if fields.get("type") == "run.started" and type(writer_id) is str and type(number) is int:
            self._highest[writer_id] = max(self._highest.get(writer_id, (-1, 0)), (number, offset))


def file_for(location: StrPath) -> Path:
    ledger = Path(location).expanduser()
    if ledger.is_dir() or not ledger.suffix:
        return ledger / "events.jsonl"
    if ledger.suffix.lower() not in (".jsonl", ".ndjson"):
        raise WriteError(f"cannot write to {ledger}: name a folder, or a .jsonl or .ndjson file")
    return ledger
