"""Query results as pandas frames, with money and large sums kept exact."""

from decimal import Decimal
from typing import Any

import duckdb
import pandas as pd

# DuckDB's own `.df()` turns these into floats.
_EXACT = ("decimal", "hugeint", "uhugeint")


def to_frame(result: duckdb.DuckDBPyRelation | None) -> pd.DataFrame:
    if result is None:  # a statement such as CREATE VIEW
        return pd.DataFrame()
    kinds = [column_type.id for column_type in result.types]
    columns = (f"#{n}::varchar" if kind in _EXACT else f"#{n}" for n, kind in enumerate(kinds, 1))
    has_exact = any(kind in _EXACT for kind in kinds)
    frame: pd.DataFrame = (result.project(", ".join(columns)) if has_exact else result).df()
    for index, kind in enumerate(kinds):
        if kind in _EXACT:
            frame.isetitem(index, _exact_values(frame.iloc[:, index], kind))
    return frame.set_axis(result.columns, axis="columns")


def _exact_values(texts: pd.Series, kind: str) -> Any:
    if kind == "decimal":
        return pd.array([None if pd.isna(text) else _decimal(text) for text in texts], dtype=object)
    numbers = [None if pd.isna(text) else int(text) for text in texts]
    if all(abs(number or 0) < 2**63 for number in numbers):
        return pd.array(numbers, dtype="Int64")
    return pd.array(numbers, dtype=object)


def _decimal(text: str) -> Decimal:
    return Decimal(text.rstrip("0").rstrip(".") if "." in text else text)
