"""One page of a query's result, which is how lists of any size reach users and widgets."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Generic, TypeVar

from oag_forensics.errors import InputError
from oag_forensics.rendering.terminal import as_text

if TYPE_CHECKING:
    import pandas as pd
    from _typeshed import DataclassInstance

PAGE_SIZE = 1000

RowType = TypeVar("RowType", bound="DataclassInstance")


@dataclass(frozen=True)
class Page(Generic[RowType]):
    """Some rows of a list that may be much longer. Credentials in them are masked."""

    row_type: type[RowType]
    rows: list[RowType]
    total: int  # the number of rows in the whole list
    offset: int = 0  # the number of rows before this page

    def __iter__(self) -> Iterator[RowType]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def frame(self) -> "pd.DataFrame":
        """The rows of this page as a pandas frame."""
        import pandas as pd  # noqa: PLC0415 (slow to import)

        columns = [field.name for field in fields(self.row_type)]
        # Objects first, because pandas would turn a column of integers with gaps into floats.
        return pd.DataFrame(map(vars, self.rows), columns=columns, dtype=object).convert_dtypes()

    def __repr__(self) -> str:
        return as_text([self._caption, *repr(self.frame()).splitlines()])

    def _repr_html_(self) -> str:
        return f"<p>{self._caption}</p>{self.frame().to_html(index=False, max_rows=60)}"

    @property
    def _caption(self) -> str:
        if not self.rows:
            return f"This page is empty. Rows in the whole list: {self.total:,}."
        return f"Rows {self.offset + 1:,} to {self.offset + len(self):,} of {self.total:,}."


def check_bounds(limit: int | None, offset: int) -> None:
    """Raise `InputError` unless both are whole numbers of 0 or more. `limit` may be None."""
    for name, value in (("limit", 0 if limit is None else limit), ("offset", offset)):
        if not isinstance(value, int) or not 0 <= value < 2**62:
            raise InputError(f"`{name}` must be a whole number of 0 or more, not {value!r}")
