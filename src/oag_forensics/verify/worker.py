"""The work done once for every line: parse, canonicalise, hash, check the signature.

A worker turns one chunk into one Parquet part. It touches no file and shares no state.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.keyring import Keyring, Status
from oag_forensics.ledger.records import Damage, Records
from oag_forensics.ledger.signed import MAX_SEQUENCE, Fields, unwrap_event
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
}
_LINES_AT_ONCE = 256
_MISREAD_UTF8 = re.compile(rb"\xc3[\x82\x83]\xc2|\xc3\xa2\xe2\x82\xac")  # Ã© for é, â€ for a dash
_Row = tuple[Any, ...]

Keeps = Literal["verdict", "bodies", "lines"]
"""How much text a part keeps. Bodies and raw lines are most of its size."""


@dataclass(frozen=True)
class Chunk:
    """Pieces of one or more files. Their records are numbered from `first_id`."""

    first_id: int
    pieces: list[tuple[str, Records | Damage]]


@dataclass(frozen=True)
class Job:
    """What all chunks share."""

    keyring: Keyring
    keeps: Keeps


def check_chunk(chunk: Chunk, job: Job) -> bytes:
    rows: list[_Row] = []  # the columns above, and then the fields
    for file, piece in chunk.pieces:
        if isinstance(piece, Damage):
            rows.append(_rejected(file, piece.line, piece.text, piece.code, piece.message))
            continue
        # A stage at a time over a few lines keeps each stage's code in the processor's cache.
        for start in range(0, len(piece.texts), _LINES_AT_ONCE):
            window = slice(start, start + _LINES_AT_ONCE)
            rows += _check_lines(file, piece.lines[window], piece.texts[window], job)
    return _as_parquet(rows, chunk.first_id, job.keeps != "verdict")


def _check_lines(file: str, lines: Sequence[int], texts: list[bytes], job: Job) -> Iterator[_Row]:
    events = [_unwrapped(file, line, text) for line, text in zip(lines, texts, strict=True)]
    check = job.keyring.check
    checks = iter([check(*event) for event in events if type(event) is tuple])
    for line, text, event in zip(lines, texts, events, strict=True):
        if isinstance(event, str):
            yield _rejected(file, line, text, "malformed", event)
            continue
        (fields, body, _), (status, key, problem) = event, next(checks)
        if status is Status.BAD_SIGNATURE and _MISREAD_UTF8.search(body):
            problem = (
                f"{problem} Its text looks like UTF-8 that was saved again as another encoding."
            )
        kind, timestamp = fields["type"], fields.get("timestamp")
        writer_id, run_number = _run_number(body) if kind == "run.started" else (None, None)
        yield (
            file,
            line,
            text if job.keeps == "lines" else None,
            status,
            problem,
            fields["run_id"],
            fields["sequence"],
            kind,
            timestamp if type(timestamp) is str else None,
            fields.get("previous_digest") or None,
            digest_of(body),
            key and key.name,
            None if job.keeps == "verdict" else body,
            writer_id,
            run_number,
            None if job.keeps == "verdict" else fields,
        )


def _unwrapped(file: str, line: int, text: bytes) -> tuple[Fields, bytes, bytes] | str:
    try:
        return unwrap_event(text)
    except MalformedError as error:
        return f"Not an event: {error}."
    except LimitError as error:
        raise LimitError(f"{file}: line {line}: {error}") from None


def _run_number(body: bytes) -> tuple[str, int] | tuple[None, None]:
    match orjson.loads(body):
        case {"writer_id": str(writer_id), "run_number": number} if type(number) is int:
            if 0 <= number <= MAX_SEQUENCE:
                return writer_id, number
    return None, None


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
        case {"run_id": str(run_id), "sequence": int(sequence)} if 0 <= sequence <= MAX_SEQUENCE:
            return run_id, int(sequence)
        case {"run_id": str(run_id)}:
            return run_id, None
    return None, None


def _as_parquet(rows: list[_Row], first_id: int, is_typed: bool) -> bytes:
    *columns, events = zip(*rows, strict=True) if rows else [()] * (len(_COLUMNS) + 1)
    arrays: dict[str, Any] = {"id": Array(list(range(first_id, first_id + len(rows))), _WHOLE)}
    for (name, kind), values in zip(_COLUMNS.items(), columns, strict=True):
        arrays[name] = Array(values, kind)
    if is_typed:
        arrays |= typed_columns(list(events))
    part = io.BytesIO()
    write_parquet(Table.from_pydict(arrays), part, dictionary_enabled=False)
    return part.getvalue()
