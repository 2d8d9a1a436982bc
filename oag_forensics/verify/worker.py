"""The work that is done for every line: parse it, hash it and check its signature.

A worker turns one chunk of lines into one Parquet part. It touches no file and shares no state.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import orjson

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MalformedError
from oag_forensics.ledger.formats.base import SignedEvent
from oag_forensics.ledger.formats.registry import format_of
from oag_forensics.ledger.keyring import SignatureCheck, SignatureStatus
from oag_forensics.ledger.records import Records, not_an_event
from oag_forensics.ledger.signed import MAX_SEQUENCE, Fields, parse_object
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job
from oag_forensics.verify.parts import Columns, Part

_LINES_AT_ONCE = 256
# What UTF-8 becomes when it is read as Windows-1252 and saved again, such as Ã© for é. It only
# adds a hint to a finding.
_MISREAD_UTF8 = re.compile(rb"\xc3[\x82\x83]\xc2|\xc3\xa2\xe2\x82\xac")


def check_chunk(chunk: Chunk, job: Job) -> bytes:
    """A Parquet file with one row for each line of the chunk."""
    part = Part(chunk.records, is_typed=job.keeps != "verdict")
    for file, piece in chunk.pieces:
        if isinstance(piece, Records):
            # Doing each step for a batch of lines keeps that step's code in the processor's cache.
            for lines, texts in piece.batches(_LINES_AT_ONCE):
                _check_lines(part, file, lines, texts, job)
        else:
            columns = _rejected_columns([piece.text], piece.code, [piece.message], job)
            part.extend(file, [piece.line], columns)
    return part.as_parquet()


def _check_lines(part: Part, file: str, lines: Sequence[int], texts: list[bytes], job: Job) -> None:
    results: list[Any] = []  # for each line, its `SignedEvent` or the message that rejects it
    for text in texts:
        try:
            parsed = parse_object(text)
            results.append(format_of(parsed, job.profile).read(parsed, text))
        except MalformedError as error:
            results.append(not_an_event(error))
        except LimitError as error:
            raise LimitError(f"{file}: line {lines[len(results)]}: {error}") from None
    start = 0
    for kind, group in groupby(results, type):
        batch = list(group)
        window = slice(start, start + len(batch))
        if kind is SignedEvent:
            fields = [event.fields for event in batch]
            columns = _event_columns(texts[window], batch, fields, job)
        else:
            fields, columns = [], _rejected_columns(texts[window], "malformed", batch, job)
        part.extend(file, lines[window], columns, fields)
        start = window.stop


def _event_columns(
    texts: list[bytes], events: list[SignedEvent], fields: list[Fields], job: Job
) -> Columns:
    statuses, keys, problems = zip(*_check_signatures(events, job), strict=True)
    bodies = [event.body for event in events]
    types = [each["type"] for each in fields]
    starts = [
        _start_of_run(body) if kind == "run.started" else (None, None, None)
        for kind, body in zip(types, bodies, strict=True)
    ]
    columns: Columns = {
        "status": statuses,
        "run_id": [each["run_id"] for each in fields],
        "sequence": [each["sequence"] for each in fields],
        "type": types,
        "timestamp": [at if type(at := each.get("timestamp")) is str else None for each in fields],
        "previous_digest": [each.get("previous_digest") or None for each in fields],
        "digest": [event.digest for event in events],
        "signer": [key and key.name for key in keys],
        "receipt_facts": [event.receipt_facts for event in events],
    }
    columns["writer_id"], columns["run_number"], columns["is_imported"] = zip(*starts, strict=True)
    if any(problems):
        columns["problem"] = list(map(_with_encoding_hint, problems, statuses, bodies))
        columns["failed_key"] = [
            _text(each.get("key_id")) if status is SignatureStatus.BAD_SIGNATURE else None
            for each, status in zip(fields, statuses, strict=True)
        ]
    if job.keeps != "verdict":
        columns["body"] = bodies
    if job.keeps == "lines":
        columns["raw"] = texts
    return columns


def _check_signatures(events: list[SignedEvent], job: Job) -> list[SignatureCheck]:
    """An event that verifies only in one of its alternative forms gets the body of that form."""
    check = job.check_with_rotations if job.rotated_keys else job.keyring.check
    checks = []
    for event in events:
        result = check(event.fields, event.message, event.signature)
        if event.alternatives and result.key is None:
            for message, body in event.alternatives:
                if (other := check(event.fields, message, event.signature)).key:
                    result, event.body = other, body
                    break
        checks.append(result)
    return checks


def _with_encoding_hint(problem: str | None, status: SignatureStatus, body: bytes) -> str | None:
    if status is SignatureStatus.BAD_SIGNATURE and _MISREAD_UTF8.search(body):
        return f"{problem} Its text looks like UTF-8 that was saved again in another encoding."
    return problem


def _start_of_run(body: bytes) -> tuple[str | None, int | None, bool]:
    """The `writer_id`, `run_number` and `is_imported` of a `run.started` event."""
    start = orjson.loads(body)
    writer_id, number = _text(start.get("writer_id")), _whole_number(start.get("run_number"))
    is_imported = bool(start.get("imported_from"))
    is_numbered = writer_id is not None and number is not None
    return (writer_id, number, is_imported) if is_numbered else (None, None, is_imported)


def _rejected_columns(texts: list[bytes], code: str, messages: list[str], job: Job) -> Columns:
    run_ids, sequences = zip(*(_claimed_place(text, job) for text in texts), strict=True)
    return {
        "raw": [text.decode(errors="backslashreplace").encode() for text in texts],
        "status": [code] * len(texts),
        "problem": messages,
        "run_id": run_ids,
        "sequence": sequences,
    }


def _claimed_place(text: bytes, job: Job) -> tuple[str | None, int | None]:
    """The run and sequence that a rejected line names, if a lenient parser can read it."""
    with suppress(orjson.JSONDecodeError):
        if type(parsed := orjson.loads(text)) is dict:
            run_id, sequence = format_of(parsed, job.profile).claimed_place(parsed)
            if type(run_id) is str:
                return run_id, _whole_number(sequence)
    return None, None


def _text(value: object) -> str | None:
    return value if type(value) is str else None


def _whole_number(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= MAX_SEQUENCE else None
