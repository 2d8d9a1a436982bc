"""A part: the checked lines of one chunk, as Parquet."""

import io
from collections.abc import Sequence
from typing import Any

from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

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

Columns = dict[str, Sequence[Any]]
"""Some of the columns above for a few lines, and `fields`: their events, for the typed columns."""


class Part:
    def __init__(self, is_typed: bool) -> None:
        self._is_typed = is_typed
        self._columns: dict[str, list[Any]] = {name: [] for name in (*_COLUMNS, "fields")}

    def extend(self, file: str, lines: Sequence[int], given: Columns) -> None:
        """A column that is not given is null."""
        nulls, given = [None] * len(lines), given | {"file": [file] * len(lines), "line": lines}
        for name, values in self._columns.items():
            values.extend(given.get(name, nulls))

    def as_parquet(self) -> bytes:
        arrays: dict[str, Any] = {
            name: Array(self._columns[name], kind) for name, kind in _COLUMNS.items()
        }
        if self._is_typed:
            arrays |= typed_columns([fields or {} for fields in self._columns["fields"]])
        parquet = io.BytesIO()
        write_parquet(
            Table.from_pydict(arrays),
            parquet,
            dictionary_enabled=False,
            column_dictionary_enabled=_REPETITIVE,
            column_compression=_BULKY,
        )
        return parquet.getvalue()
