"""Reading the JSON documents in a trace file, whether it holds one or many."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oag_forensics._util.files import read_bytes
from oag_forensics.errors import InputError, LimitError
from oag_forensics.ledger.canonical import digest_of

MAX_FILE_BYTES = 256 * 2**20

_NOT_SPACE = re.compile(r"\S")


def read_file(path: Path) -> tuple[str, str]:
    """The digest of the file as it is on disk, and its text."""
    data = read_bytes(path, "trace file", MAX_FILE_BYTES)
    try:
        plain = _unpacked(data, path) if path.suffix.lower() == ".gz" else data
        return digest_of(data), plain.decode("utf-8-sig")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not gzip data: {error}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text; export the traces as JSON, and name a compressed file .gz"
        ) from None


def _unpacked(data: bytes, path: Path) -> bytes:
    plain = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
    if len(plain) > MAX_FILE_BYTES:
        raise LimitError(f"{path} unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return plain


def documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each document, with the line on which it starts."""
    # The standard parser is used because it keeps 128-bit ids exact and says where a document ends.
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys)
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            document, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise ValueError(f"line {line} is nested too deeply to read") from None
        except ValueError as error:
            raise ValueError(f"not valid JSON from line {line} on: {error}") from None
        yield line, document


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object repeats a key")
    return members
