"""A contract, reviewed against whichever ledger is open."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from oag_forensics.case import Case
from oag_forensics.notebook.desk import Desk, Panel
from oag_forensics.notebook.parts import Html

if TYPE_CHECKING:  # it imports jsonschema, which takes seconds
    from oag_forensics.investigate.contracts.contract import Schema


class ReviewPanel(Panel):
    def __init__(
        self, desk: Desk, contract: "type[BaseModel] | Schema", agent: str | None = None
    ) -> None:
        self._contract, self._agent = contract, agent
        super().__init__(desk)

    def build(self, case: Case) -> list[Any]:
        page = Html()
        page.html = case.review(self._contract, agent=self._agent)._repr_html_()
        return [page]
