"""Appending signed, chained events to a ledger file."""

import uuid
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic import ValidationError

from oag_forensics.errors import LimitError, WriteError
from oag_forensics.files import StrPath, explain
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.discovery import is_ledger_name
from oag_forensics.ledger.events import MODELS, Event
from oag_forensics.ledger.journal import Journal
from oag_forensics.ledger.keyring import Keyring, TrustedKey
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.signed import ENDINGS, MAX_LINE_BYTES, Fields, check_required, unwrap
from oag_forensics.ledger.signer import sign
from oag_forensics.ledger.times import now

_SET_BY_WRITER = {"sequence", "previous_digest", "signature", "key_id", "writer_id", "run_number"}


@dataclass(slots=True)
class _Chain:
    """Where a run's lines are, and its head as far as the first `verified` of them go."""

    offsets: list[int] = field(default_factory=list)
    seems_ended: bool = False
    verified: int = 0
    sequence: int = -1
    digest: str | None = None
    has_ended: bool = False
    seen: set[int] = field(default_factory=set)

    def advance(self, fields: Fields, digest: str) -> None:
        self.sequence, self.digest = fields["sequence"], digest
        self.has_ended = fields["type"] in ENDINGS
        self.seen.add(hash(digest))


class Writer:
    """Appends events to one JSON Lines file, which threads and processes may share.

    `ledger` is that file, or a folder for `events.jsonl`. `keys` names the signing key and lets
    the writer verify what others signed, such as approvals. An event is on disk when its call
    returns; with `fsync=False` it survives a kill but not a power cut.
    """

    def __init__(
        self,
        ledger: StrPath,
        key: SigningKey | StrPath,
        *,
        keys: Keyring | StrPath | None = None,
        writer_id: str | None = None,
        fsync: bool = True,
        clock: Callable[[], datetime] = now,
    ) -> None:
        self.key = key if isinstance(key, SigningKey) else SigningKey.load(key)
        if keys is None:
            keys = Keyring([TrustedKey(id=None, public_key=self.key.public)])
        self.keyring = keys if isinstance(keys, Keyring) else Keyring.load(keys)
        if not self.keyring.entries_for(self.key.public):
            raise WriteError(f"the keyring lacks the signing key {self.key.public.fingerprint}")
        self.clock, self.fsync = clock, fsync
        self._writer_id = writer_id
        self._chains: dict[str, _Chain] = {}
        self._highest: dict[
            str, tuple[int, int]
        ] = {}  # each writer id's run number, and its offset
        self._last_damage = -1
        self._journal = Journal(file_for(ledger), self._index, fsync)
        self.path = self._journal.path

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
        run_id = f"run_{uuid.uuid4().hex}" if run_id is None else run_id
        with self.exclusive():
            if run_id in self._chains:
                raise WriteError(f"the run {run_id} exists already")
            own = {"run_id": run_id, "type": "run.started", "actor": actor, **self._next_number()}
            self._write(_Chain(), own, fields, self.key)
        return run_id

    def append(
        self, run_id: str, type: str, *, actor: str, key: SigningKey | None = None, **fields: Any
    ) -> Fields:
        """Add an event to an open run and return it. `key` signs in place of the writer's own."""
        if type == "run.started":
            raise WriteError("a run is started with start_run")
        if key and not self.keyring.entries_for(key.public):
            raise WriteError(f"the keyring lacks the signing key {key.public.fingerprint}")
        with self.exclusive():
            chain = self._head(run_id)
            if chain.has_ended:
                raise WriteError(f"the run {run_id} has ended")
            own = {"run_id": run_id, "type": type, "actor": actor}
            return self._write(chain, own, fields, key or self.key)

    def history(self, run_id: str) -> list[Fields]:
        """A run's events, read again from the file, with every signature and link verified."""
        with self.exclusive():
            return list(self._verify(run_id, _Chain(self._chain(run_id).offsets)))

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
        link = {"sequence": chain.sequence + 1, "previous_digest": chain.digest}
        model = MODELS.get(own["type"], Event)
        try:
            event = model.model_validate({"timestamp": self.clock(), **given, **own, **link})
            fields = {name: value for name, value in event if value is not None}
            body, line = sign(fields, key, self.keyring)
        except ValidationError as error:
            raise WriteError(f"{own['type']}: {explain(error, model)}") from None
        except (MalformedError, LimitError) as error:
            raise WriteError(f"{own['type']}: {error}") from None
        if len(line) > MAX_LINE_BYTES:
            raise WriteError(f"the event is larger than the limit of {MAX_LINE_BYTES >> 20} MiB")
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
            fields, digest = self._verified(line, f"the run {run_id}")
            if hash(digest) not in chain.seen:  # else it was shipped twice
                allowed = (0, 1) if chain.digest is None else (chain.sequence + 1,)
                previous = fields.get("previous_digest") or None
                if fields["sequence"] not in allowed or previous != chain.digest:
                    raise WriteError(f"the run {run_id} is broken at event {fields['sequence']}")
                chain.advance(fields, digest)
                yield fields
            chain.verified += 1
        if self._last_damage > chain.offsets[-1] and not chain.has_ended:
            raise WriteError(f"a damaged line in {self.path} may be the last of the run {run_id}")

    def _verified(self, line: bytes, whose: str) -> tuple[Fields, str]:
        try:
            fields, body, signature = unwrap(line)
            check_required(fields, body)
        except (MalformedError, LimitError) as error:
            raise WriteError(f"{whose} holds a line that is no event: {error}") from None
        _, key, problem = self.keyring.check(fields, body, signature)
        if key and key.revoked_at:
            problem = f"The key {key.name} is revoked."
        if problem:
            raise WriteError(f"cannot verify event {fields['sequence']} of {whose}. {problem}")
        return orjson.loads(body), digest_of(body)

    def _next_number(self) -> Fields:
        """Count on from the highest run number; where that cannot be trusted, under a new id."""
        writer_id = self._writer_id or next(reversed(self._highest), None)
        if writer_id in self._highest:
            number, offset = self._highest[writer_id]
            with suppress(WriteError):
                [line] = self._journal.lines_at([offset])
                self._verified(line, "the last run")
                if self._last_damage < offset:
                    return {"writer_id": writer_id, "run_number": number + 1}
        elif writer_id and self._last_damage < 0 and not self._has_siblings():
            return {"writer_id": writer_id, "run_number": 1}
        self._writer_id = f"writer-{uuid.uuid4().hex}"
        return {"writer_id": self._writer_id, "run_number": 1}

    def _has_siblings(self) -> bool:
        """A named writer may have counted in another file already, before it was rotated."""
        return any(
            path != self.path and is_ledger_name(path.name) for path in self.path.parent.iterdir()
        )

    def _index(self, offset: int, line: bytes) -> None:
        """Note whose line this is. Nothing read here is believed until it is verified."""
        if not (line := line.removeprefix(BOM_UTF8).strip()):
            return
        try:
            fields = orjson.loads(line)
        except orjson.JSONDecodeError:
            fields = None
        if not isinstance(fields, dict) or not isinstance(fields.get("run_id"), str):
            self._last_damage = offset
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
