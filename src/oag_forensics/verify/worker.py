"""The work done once for every line: parse, canonicalise, hash, check the signature.

A worker turns one chunk into one Parquet part. It touches no file and shares no state.
"""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.keyring import Check, Keyring, Status, TrustedKey, check_under
from oag_forensics.ledger.records import Damage, Records
from oag_forensics.ledger.signed import (
    MAX_SEQUENCE,
    Fields,
    check_required,
    parse_object,
    take_signature,
)
from oag_forensics.sources.profiles import Profile
from oag_forensics.sources.reading import Reading
from oag_forensics.sources.receipts import read_receipt
from oag_forensics.verify.columns import typed_columns

_TEXT, _WHOLE, _BYTES = DataType.string(), DataType.int64(), DataType.binary()
_COLUMNS = {
    "file": _TEXT,
    "line": _WHOLE,
    "raw": _BYTES,
    "status": _TEXT,
    "problem": _TEXT,
    "run_id": _TEXT,
    "sequence": _WHOLE,
    "type": _TEXT,
    "timestamp": _TEXT,
    "previous_digest": _TEXT,
    "digest": _TEXT,
    "signer": _TEXT,
    "body": _BYTES,
    "writer_id": _TEXT,
    "run_number": _WHOLE,
    "is_imported": DataType.bool(),
    "receipt_facts": _TEXT,
}
# Columns with few values, which DuckDB filters far faster from a dictionary.
_REPETITIVE: dict[Any, bool] = dict.fromkeys(
    ("file", "status", "run_id", "type", "signer", "_tool", "_actor", "_key_id", "_tenant"), True
)
_BULKY: dict[Any, Any] = {"raw": "lz4_raw", "body": "lz4_raw"}
_NO_START = (None, None, None)
_LINES_AT_ONCE = 256
_MISREAD_UTF8 = re.compile(rb"\xc3[\x82\x83]\xc2|\xc3\xa2\xe2\x82\xac")  # Ã© for é, â€ for a dash
_Row = tuple[Any, ...]

Chunk = list[tuple[str, Records | Damage]]
"""Pieces of one or more files, each with its file's name."""
Keeps = Literal["verdict", "bodies", "lines"]
"""How much text a part keeps. Bodies and raw lines are most of its size."""
Handover = tuple[int, TrustedKey | None]
Handovers = Mapping[str, Sequence[Handover]]
"""For a chain of receipts, each sequence after which another key signs; None if unproven."""


@dataclass(frozen=True)
class Job:
    """What all chunks share."""

    keyring: Keyring
    keeps: Keeps
    profile: Profile | None = None
    handovers: Handovers = field(default_factory=dict)

    @property
    def identity(self) -> bytes:
        handovers = {
            run: [(at, key and key.model_dump()) for at, key in chain]
            for run, chain in self.handovers.items()
        }
        keys = [key.model_dump() for key in self.keyring.keys]
        return repr((keys, self.keeps, self.profile, handovers)).encode()

    def check_after_rotation(self, fields: Fields, message: bytes, signature: bytes) -> Check:
        handover = handover_before(self.handovers, fields["run_id"], fields["sequence"])
        if handover and handover[1]:
            return check_under(handover[1], fields, message, signature)
        check = self.keyring.check(fields, message, signature)
        if handover and check.status in (Status.BAD_SIGNATURE, Status.NO_KEY_FITS):
            return Check(
                Status.UNKNOWN_KEY, None, "It follows a key rotation that does not verify."
            )
        return check


def handover_before(handovers: Handovers, run_id: str, sequence: int) -> Handover | None:
    chain = handovers.get(run_id, ())
    place = bisect_left(chain, sequence, key=lambda handover: handover[0])
    return chain[place - 1] if place else None


def check_chunk(chunk: Chunk, job: Job) -> bytes:
    rows: list[_Row] = []  # the columns above, and then the fields
    for file, piece in chunk:
        if isinstance(piece, Damage):
            rows.append(_rejected(file, piece.line, piece.text, piece.code, piece.message))
            continue
        # A stage at a time over a few lines keeps each stage's code in the processor's cache.
        for start in range(0, len(piece.texts), _LINES_AT_ONCE):
            window = slice(start, start + _LINES_AT_ONCE)
            rows += _check_lines(file, piece.lines[window], piece.texts[window], job)
    return _as_parquet(rows, is_typed=job.keeps != "verdict")


def _read(text: bytes) -> Reading:
    fields = parse_object(text)
    if "run_id" not in fields and "credentialSubject" in fields:
        return read_receipt(fields)
    body, signature = take_signature(fields)
    check_required(fields, body)
    return fields, body, signature, digest_of(body), body, None


def _check_lines(file: str, lines: Sequence[int], texts: list[bytes], job: Job) -> Iterator[_Row]:
    read = job.profile.read if job.profile else _read
    readings: list[Reading | str] = []
    for text in texts:
        try:
            readings.append(read(text))
        except MalformedError as error:
            readings.append(f"Not an event: {error}.")
        except LimitError as error:
            raise LimitError(f"{file}: line {lines[len(readings)]}: {error}") from None
    check = job.check_after_rotation if job.handovers else job.keyring.check
    checks = iter([check(each[0], each[1], each[2]) for each in readings if type(each) is tuple])
    keeps_lines, keeps_bodies = job.keeps == "lines", job.keeps != "verdict"
    for line, text, reading in zip(lines, texts, readings, strict=True):
        if isinstance(reading, str):
            yield _rejected(file, line, text, "malformed", reading)
            continue
        (fields, _, _, digest, body, receipt_facts), (status, key, problem) = reading, next(checks)
        if problem and status is Status.BAD_SIGNATURE and _MISREAD_UTF8.search(body):
            problem += " Its text looks like UTF-8 that was saved again as another encoding."
        kind, timestamp = fields["type"], fields.get("timestamp")
        writer_id, run_number, is_imported = _start(body) if kind == "run.started" else _NO_START
        yield (
            file,
            line,
            text if keeps_lines else None,
            status,
            problem,
            fields["run_id"],
            fields["sequence"],
            kind,
            timestamp if type(timestamp) is str else None,
            fields.get("previous_digest") or None,
            digest,
            key and key.name,
            body if keeps_bodies else None,
            writer_id,
            run_number,
            is_imported,
            receipt_facts,
            fields if keeps_bodies else None,
        )


def _start(body: bytes) -> tuple[str | None, int | None, bool]:
    start = orjson.loads(body)
    writer_id, number = start.get("writer_id"), start.get("run_number")
    is_numbered = type(writer_id) is str and type(number) is int and 0 <= number <= MAX_SEQUENCE
    is_imported = bool(start.get("imported_from"))
    return (writer_id, number, is_imported) if is_numbered else (None, None, is_imported)


def _rejected(file: str, line: int, text: bytes, code: str, message: str) -> _Row:
    readable = text.decode(errors="backslashreplace").encode()
    row = (file, line, readable, code, message, *_claimed_place(text))
    return (*row, *[None] * (len(_COLUMNS) - len(row)), {})


def _claimed_place(text: bytes) -> tuple[str | None, int | None]:
    """The run and sequence that a lenient parser sees in a rejected line."""
    try:
        claimed = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None, None
    match claimed:
        case {"run_id": str(run_id), **rest} | {
            "credentialSubject": {"chain": {"chain_id": str(run_id), **rest}}
        }:
            sequence = rest.get("sequence")
            return run_id, sequence if type(
                sequence
            ) is int and 0 <= sequence <= MAX_SEQUENCE else None
    return None, None


def _as_parquet(rows: list[_Row], is_typed: bool) -> bytes:
    *columns, events = zip(*rows, strict=True) if rows else [()] * (len(_COLUMNS) + 1)
    arrays: dict[str, Any] = {
        name: Array(values, kind)
        for (name, kind), values in zip(_COLUMNS.items(), columns, strict=True)
    }
    if is_typed:
        arrays |= typed_columns(list(events))
    part = io.BytesIO()
    write_parquet(
        Table.from_pydict(arrays),
        part,
        dictionary_enabled=False,
        column_dictionary_enabled=_REPETITIVE,
        column_compression=_BULKY,
    )
    return part.getvalue()
