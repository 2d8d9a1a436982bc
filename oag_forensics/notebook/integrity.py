"""The auditor's first panel: from a finding to the run's chain, and from there to the raw line."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

import oag_forensics as oag
from oag_forensics._util.text import printable, shortened
from oag_forensics.case import Case
from oag_forensics.notebook.desk import Panel
from oag_forensics.notebook.parts import GRID_ROWS, Grid, Html, labelled, on_change, row

_LINKS_PER_PAGE = 60
_RUNS_LISTED = 500
_FINDING_COLUMNS = {
    "code": "code",
    "verdict": "verdict",
    "run_id": "run",
    "sequence": "event",
    "message": "message",
    "file": "file",
    "line": "line",
    "record": "_record",
}


class IntegrityPanel(Panel):
    """Lists the findings, and draws the chain of the selected run."""

    def build(self, case: Case) -> list[Any]:
        self._case = case
        self._chain = oag.Chain([])
        self._run_id: str | None = None
        self._selected: int | None = None

        counts = case.integrity.finding_counts
        codes = {f"{code} ({count:,})": code for code, count in counts.items()}
        self._code = labelled(widgets.Dropdown(description="Show", options={"all": ""} | codes))
        self._grid = Grid(self._open_finding)
        runs = [
            (f"{printable(shortened(run.run_id, 80))} ({run.verdict})", run.run_id)
            for run in case.list_verdicts(limit=_RUNS_LISTED)
        ]
        self._run = labelled(widgets.Dropdown(description="Run", options=runs))
        self._typed = labelled(widgets.Text(description="or any run id", continuous_update=False))
        self._page = labelled(widgets.Dropdown(description="Events"))
        self._picture, self._record = Html(lambda record: self._open_record(int(record))), Html()

        on_change(self._code, self._list_findings)
        on_change(self._run, self._open_listed_run)
        on_change(self._typed, lambda: self._open_run(self._typed.value.strip()))
        on_change(self._page, self._draw)
        self._list_findings()
        self._open_listed_run()
        filters = [row(self._code)] if len(codes) > 1 else []
        chooser = [row(self._run, self._typed, self._page)] if runs else []
        return [*filters, self._grid, *chooser, self._picture, self._record]

    def _list_findings(self) -> None:
        page = self._case.list_findings(self._code.value or None, limit=GRID_ROWS)
        frame = page.frame()[list(_FINDING_COLUMNS)].rename(columns=_FINDING_COLUMNS)
        frame["file"] = frame["file"].astype("string").str.replace(r".*[/\\]", "", regex=True)
        self._grid.show(frame, "There are no findings.", page.total)

    def _open_finding(self, finding: pd.Series) -> None:
        self._open_run(None if pd.isna(finding["run"]) else finding["run"])
        if not pd.isna(finding["_record"]):
            self._open_record(int(finding["_record"]))

    def _open_listed_run(self) -> None:
        # `_open_run` sets the dropdown to None for an unlisted run. That run must stay open.
        if self._run.value is not None:
            self._open_run(self._run.value)

    def _open_run(self, run_id: str | None) -> None:
        if run_id == self._run_id:
            return
        self._run_id, self._selected, self._record.html = run_id, None, ""
        self._chain = oag.Chain([])
        if run_id is not None:
            with self._record.showing_errors():
                self._chain = self._case.chain(run_id)
        self._run.value = run_id if run_id in dict(self._run.options).values() else None
        starts = range(0, len(self._chain.links), _LINKS_PER_PAGE)
        self._page.options = [(self._page_label(start), start) for start in starts]
        self._page.layout.display = None if len(starts) > 1 else "none"
        faulty = (link.record for link in self._chain.links if link.findings)
        if (first_fault := next(faulty, None)) is not None:
            self._open_record(first_fault)
        self._draw()

    def _page_label(self, start: int) -> str:
        links = self._chain.links[start : start + _LINKS_PER_PAGE]
        mark = " ✕" if any(link.findings for link in links) else ""
        return f"{links[0].sequence} to {links[-1].sequence}{mark}"

    def _open_record(self, record: int) -> None:
        self._selected = record
        self._record.html = self._case.record(record).as_html()
        for index, link in enumerate(self._chain.links):
            if link.record == record:
                self._page.value = index - index % _LINKS_PER_PAGE
        self._draw()

    def _draw(self) -> None:
        if self._chain.links:
            start = self._page.value or 0
            self._picture.html = self._chain.as_html(start, start + _LINKS_PER_PAGE, self._selected)
        elif self._run_id:
            self._picture.say(f"The ledger has no event of the run {self._run_id}.")
        else:
            self._picture.html = ""
