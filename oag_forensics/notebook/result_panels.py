"""The panels that have no controls, and only show the result of one call."""

from typing import Any

import duckdb
from pydantic import BaseModel

from oag_forensics.case import Case
from oag_forensics.errors import InputError
from oag_forensics.notebook.desk import Desk, Panel
from oag_forensics.notebook.parts import Grid, Html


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


class ReviewPanel(Panel):
    """Shows `case.review(contract, agent=agent)` for whichever ledger is open."""

    def __init__(
        self, desk: Desk, contract: type[BaseModel] | dict[str, Any], agent: str | None = None
    ) -> None:
        self._contract, self._agent = contract, agent
        super().__init__(desk)

    def build(self, case: Case) -> list[Any]:
        page = Html()
        page.html = case.review(self._contract, agent=self._agent).as_html()
        return [page]
