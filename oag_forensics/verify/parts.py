"""A part is a Parquet file with the result of checking one chunk: one row for each line."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from oag_forensics._util.scratch import reporting_write_errors
from oag_forensics.ledger.signed import Fields
from oag_forensics.store.columns import TypedColumns

_TEXT, _INTEGER, _BYTES = DataType.string(), DataType.int64(), DataType.binary()
_COLUMNS = {
    "file": _TEXT,
    "line": _INTEGER,
    "raw": _BYTES,
    "status": _TEXT,
    "problem": _TEXT,
    "run_id": _TEXT,
    "sequence": _INTEGER,
    "type": _TEXT,
    "timestamp": _TEXT,
    "previous_digest": _TEXT,
    "digest": _TEXT,
    "signer": _TEXT,
    "failed_key": _TEXT,  # the key id of an event whose signature does not match
    "body": _BYTES,
    "writer_id": _TEXT,
    "run_number": _INTEGER,
    "is_imported": DataType.bool(),
    "receipt_facts": _TEXT,
}
# Columns with few values, which DuckDB filters far faster from a dictionary.
_DICTIONARY_ENCODED: dict[Any, bool] = dict.fromkeys(
    ("file", "status", "run_id", "type", "signer", "_tool", "_actor", "_key_id", "_tenant"), True
)
_COMPRESSED: dict[Any, Any] = {"raw": "lz4_raw", "body": "lz4_raw"}

Columns = dict[str, Sequence[Any]]  # a batch of lines' values, for some of the columns above


class Part:
    def __init__(self, rows: int, is_typed: bool) -> None:
        self._columns: dict[str, list[Any]] = {name: [None] * rows for name in _COLUMNS}
        self._typed = TypedColumns(rows) if is_typed else None
        self._filled = 0

    def extend(
        self, file: str, lines: Sequence[int], given: Columns, events: Sequence[Fields] = ()
    ) -> None:
        """Add a row for each of `lines`. A column that is not given is null."""
        rows = slice(self._filled, self._filled + len(lines))
        for name, values in (given | {"file": [file] * len(lines), "line": lines}).items():
            self._columns[name][rows] = values
        if self._typed:
            self._typed.fill(rows.start, events)
        self._filled = rows.stop

    def as_parquet(self) -> bytes:
        arrays: Any = {name: Array(self._columns[name], kind) for name, kind in _COLUMNS.items()}
        if self._typed:
            arrays |= self._typed.arrays()
        parquet = io.BytesIO()
        write_parquet(
            # Unfilled rows are dropped, so that the verifier's count notices a line that was lost.
            Table.from_pydict(arrays).slice(0, self._filled),
            parquet,
            dictionary_enabled=False,
            column_dictionary_enabled=_DICTIONARY_ENCODED,
            column_compression=_COMPRESSED,
        )
        return parquet.getvalue()


def save_part(target: Path, parquet: bytes) -> None:
    with reporting_write_errors(target.parent):
        target.write_bytes(parquet)
