"""A part: the checked lines of one chunk, as Parquet."""

import io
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

PartRow = tuple[Any, ...]
"""The columns above in their order, and then the event's fields."""


def padded(*first_columns: object) -> PartRow:
    """The row of a line that is no event."""
    return (*first_columns, *[None] * (len(_COLUMNS) - len(first_columns)), {})


def as_parquet(rows: list[PartRow], is_typed: bool) -> bytes:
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
