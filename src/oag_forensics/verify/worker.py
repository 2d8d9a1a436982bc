"""The work done once for every line: parse, canonicalise, hash, check the signature.

A worker turns one chunk into one Parquet part. It touches no file and shares no state.
"""

import re
from collections.abc import Iterator, Sequence

import orjson

from oag_forensics.errors import LimitError
from oag_forensics.ledger.canonical import MalformedError, digest_of
from oag_forensics.ledger.keyring import Status
from oag_forensics.ledger.records import Damage
from oag_forensics.ledger.signed import MAX_SEQUENCE, check_required, parse_object, take_signature
from oag_forensics.sources.reading import Reading
from oag_forensics.sources.receipts import read_receipt
from oag_forensics.verify.chunks import Chunk
from oag_forensics.verify.job import Job
from oag_forensics.verify.parts import PartRow, as_parquet, padded

_NO_START = (None, None, None)
_LINES_AT_ONCE = 256
_MISREAD_UTF8 = re.compile(rb"\xc3[\x82\x83]\xc2|\xc3\xa2\xe2\x82\xac")  # Ã© for é, â€ for a dash


def check_chunk(chunk: Chunk, job: Job) -> bytes:
    rows: list[PartRow] = []
    for file, piece in chunk.pieces:
        if isinstance(piece, Damage):
            rows.append(_rejected(file, piece.line, piece.text, piece.code, piece.message))
            continue
        # A stage at a time over a few lines keeps each stage's code in the processor's cache.
        for start in range(0, len(piece.texts), _LINES_AT_ONCE):
            window = slice(start, start + _LINES_AT_ONCE)
            rows += _check_lines(file, piece.lines[window], piece.texts[window], job)
    return as_parquet(rows, is_typed=job.keeps != "verdict")


def _read(text: bytes) -> Reading:
    fields = parse_object(text)
    if "run_id" not in fields and "credentialSubject" in fields:
        return read_receipt(fields)
    body, signature = take_signature(fields)
    check_required(fields, body)
    return fields, body, signature, digest_of(body), body, None


def _check_lines(
    file: str, lines: Sequence[int], texts: list[bytes], job: Job
) -> Iterator[PartRow]:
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
    writer_id, number = start.get("writer_id"), _whole(start.get("run_number"))
    is_numbered = type(writer_id) is str and number is not None
    is_imported = bool(start.get("imported_from"))
    return (writer_id, number, is_imported) if is_numbered else (None, None, is_imported)


def _rejected(file: str, line: int, text: bytes, code: str, message: str) -> PartRow:
    readable = text.decode(errors="backslashreplace").encode()
    return padded(file, line, readable, code, message, *_claimed_place(text))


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
