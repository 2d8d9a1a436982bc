"""Where a ledger and its payloads may be written."""

import os
import re
from pathlib import Path

from oag_forensics._util.files import StrPath
from oag_forensics.errors import ForensicsError, InputError, WriteError

# One slash counts, because `Path` turns "s3://bucket" into "s3:/bucket". A scheme needs two
# letters, because one letter is a Windows drive.
_URL_START = re.compile(r"\s*([a-zA-Z][a-zA-Z0-9+.:_-]+):[/\\]")


def local_path(location: StrPath, what: str, error: type[ForensicsError] = InputError) -> Path:
    """`location` as a path. A URL raises `error`, since it would become a folder of that name."""
    if url := _URL_START.match(os.fspath(location)):
        # The rest of a URL may hold a password, so only the scheme is quoted.
        raise error(f"the {what} cannot be a URL ({url[1]}://…); name a path on a local disk")
    return Path(location).expanduser()


def ledger_file_for(location: StrPath) -> Path:
    """The file that a writer appends to, given the path of a ledger's file or folder."""
    ledger = local_path(location, "ledger to write to", WriteError)
    if ledger.is_dir() or not ledger.suffix:
        return ledger / "events.jsonl"
    if ledger.suffix.lower() not in (".jsonl", ".ndjson"):
        raise WriteError(f"cannot write to {ledger}: name a folder, or a .jsonl or .ndjson file")
    return ledger
