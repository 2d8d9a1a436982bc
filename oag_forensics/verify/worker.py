"""The work done once for every line: parse, canonicalise, hash, check the signature.

A worker turns one chunk into one Parquet part. It touches no file and shares no state.
"""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import orjson

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.formats.reading import Reading
from oag_forensics.ledger.formats.receipts import read_receipt
from oag_forensics.ledger.keyring import Check, Status
from oag_forensics.ledger.records import Damage
from oag_forensics.ledger.signed import (
    MAX_SEQUENCE,
    Fields,
    check_required,
    parse_object,
    take_signature,
)
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job
from oag_forensics.verify.parts import Columns, Part

_NO_START = (None, None, None)
_LINES_AT_ONCE = 256
_MISREAD_UTF8 = re.compile(rb"\xc3[\x82\x83]\xc2|\xc3\xa2\xe2\x82\xac")  # Ã© for é, â€ for a dash


def check_chunk(chunk: Chunk, job: Job) -> bytes:
    part = Part(chunk.records, is_typed=job.keeps != "verdict")
    for file, piece in chunk.pieces:
        if isinstance(piece, Damage):
            part.extend(file, [piece.line], _rejected([piece.text], piece.code, [piece.message]))
            continue
        # A stage at a time over a few lines keeps each stage's code in the processor's cache.
        for start in range(0, len(piece.texts), _LINES_AT_ONCE):
            window = slice(start, start + _LINES_AT_ONCE)
            _check_lines(part, file, piece.lines[window], piece.texts[window], job)
    return part.as_parquet()


def _check_lines(part: Part, file: str, lines: Sequence[int], texts: list[bytes], job: Job) -> None:
    read = job.profile.read if job.profile else _read
    readings: list[Any] = []  # a Reading, or why the line gives none
    for text in texts:
        try:
            readings.append(read(text))
        except MalformedError as error:
            readings.append(f"Not an event: {error}.")
        except LimitError as error:
            raise LimitError(f"{file}: line {lines[len(readings)]}: {error}") from None
    start = 0
    for kind, group in groupby(readings, type):
        alike = list(group)
        window = slice(start, start + len(alike))
        if kind is str:
            part.extend(file, lines[window], _rejected(texts[window], "malformed", alike))
        else:
            events = [reading[0] for reading in alike]
            part.extend(file, lines[window], _checked(texts[window], alike, job), events)
        start = window.stop


def _read(text: bytes) -> Reading:
    fields = parse_object(text)
    if "run_id" not in fields and "credentialSubject" in fields:
        return read_receipt(fields)
    body, signature = take_signature(fields)
    check_required(fields, body)
    return fields, body, signature, digest_of(body), body, None


def _checked(texts: list[bytes], readings: list[Reading], job: Job) -> Columns:
    events, messages, signatures, digests, bodies, receipt_facts = zip(*readings, strict=True)
    check = job.check_after_rotation if job.handovers else job.keyring.check
    checks: Sequence[Check] = list(map(check, events, messages, signatures))
    if any(receipt_facts) and job.keyring.keys:
        rechecked = (
            _with_signed_nulls(text, reading, check) if facts and not done.key else (done, body)
            for text, reading, facts, done, body in zip(
                texts, readings, receipt_facts, checks, bodies, strict=True
            )
        )
        checks, bodies = zip(*rechecked, strict=True)
    statuses, keys, problems = zip(*checks, strict=True)
    types = [event["type"] for event in events]
    starts = [
        _start(body) if kind == "run.started" else _NO_START
        for kind, body in zip(types, bodies, strict=True)
    ]
    columns: Columns = {
        "status": statuses,
        "run_id": [event["run_id"] for event in events],
        "sequence": [event["sequence"] for event in events],
        "type": types,
        "timestamp": [
            at if type(at := event.get("timestamp")) is str else None for event in events
        ],
        "previous_digest": [event.get("previous_digest") or None for event in events],
        "digest": digests,
        "signer": [key and key.name for key in keys],
        "receipt_facts": receipt_facts,
    }
    columns["writer_id"], columns["run_number"], columns["is_imported"] = zip(*starts, strict=True)
    if any(problems):
        columns["problem"] = list(map(_explained, problems, statuses, bodies))
        columns["failed_key"] = [
            key_id
            if status is Status.BAD_SIGNATURE and type(key_id := event.get("key_id")) is str
            else None
            for event, status in zip(events, statuses, strict=True)
        ]
    if job.keeps != "verdict":
        columns["body"] = bodies
    if job.keeps == "lines":
        columns["raw"] = texts
    return columns


def _with_signed_nulls(
    text: bytes, reading: Reading, check: Callable[[Fields, bytes, bytes], Check]
) -> tuple[Check, bytes]:
    """The check and the body of a receipt that no key fits in the form without its nulls."""
    fields, _, signature, *_ = reading
    _, message, _, _, body, _ = read_receipt(
        parse_object(text), lambda form: check(fields, form, signature).key is not None
    )
    return check(fields, message, signature), body


def _explained(problem: str | None, status: Status, body: bytes) -> str | None:
    if status is Status.BAD_SIGNATURE and _MISREAD_UTF8.search(body):
        return f"{problem} Its text looks like UTF-8 that was saved again as another encoding."
    return problem


def _start(body: bytes) -> tuple[str | None, int | None, bool]:
    start = orjson.loads(body)
    writer_id, number = start.get("writer_id"), _whole(start.get("run_number"))
    is_numbered = type(writer_id) is str and number is not None
    is_imported = bool(start.get("imported_from"))
    return (writer_id, number, is_imported) if is_numbered else (None, None, is_imported)


def _rejected(texts: list[bytes], code: str, messages: list[str]) -> Columns:
    run_ids, sequences = zip(*map(_claimed_place, texts), strict=True)
    return {
        "raw": [text.decode(errors="backslashreplace").encode() for text in texts],
        "status": [code] * len(texts),
        "problem": messages,
        "run_id": run_ids,
        "sequence": sequences,
    }


def _claimed_place(text: bytes) -> tuple[str | None, int | None]:
    """The run and sequence that a lenient parser sees in a rejected line."""
    try:
        claimed = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None, None
    match claimed:
        case {"run_id": str(run_id), **rest}:
            return run_id, _whole(rest.get("sequence"))
        case {"credentialSubject": {"chain": {"chain_id": str(run_id), **rest}}}:
            return run_id, _whole(rest.get("sequence"))
    return None, None


def _whole(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= MAX_SEQUENCE else None
