"""The contract review panel."""

from typing import Any

from pydantic import BaseModel

from oag_forensics.case import Case
from oag_forensics.notebook.desk import Desk, Panel
from oag_forensics.notebook.parts import Html


class ReviewPanel(Panel):
    """Shows `case.review(contract, agent=agent)` for whichever case is open on the desk."""

    def __init__(
        self, desk: Desk, contract: type[BaseModel] | dict[str, Any], agent: str | None = None
    ) -> None:
        self._contract, self._agent = contract, agent
        super().__init__(desk)

    def build(self, case: Case) -> list[Any]:
        page = Html()
        page.html = case.review(self._contract, agent=self._agent).as_html()
        return [page]
