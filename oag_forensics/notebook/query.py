"""A panel for the user's own SQL."""

from typing import Any

import duckdb

from oag_forensics.case import Case
from oag_forensics.errors import InputError
from oag_forensics.notebook.desk import Desk, Panel
from oag_forensics.notebook.parts import Grid


class QueryPanel(Panel):
    """Shows the result of `query`, as `Case.sql` gives it, for whichever ledger is open."""

    def __init__(self, desk: Desk, query: str) -> None:
        self._query = query
        super().__init__(desk)

    def build(self, case: Case) -> list[Any]:
        grid = Grid()
        try:
            grid.show(case.sql(self._query), "The query gives no rows.")
        except duckdb.Error as error:
            raise InputError(str(error).splitlines()[0]) from None
        return [grid]
