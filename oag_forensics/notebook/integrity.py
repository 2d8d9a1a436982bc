"""From a finding, to the run's chain, to the raw event."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from oag_forensics._util.text import printable, shortened
from oag_forensics.case import Case
from oag_forensics.notebook.desk import Panel
from oag_forensics.notebook.parts import GRID_ROWS, Grid, Html, labelled, on_change, row
from oag_forensics.store.database import Row
from oag_forensics.verify.chain import PAGE, chain_html, chain_of, record_html

_FINDINGS = f"""
select code, verdict, run_id as run, sequence as event, message, parse_filename(file) as file, line,
       record as _record
from findings where $1 = '' or code = $1 limit {GRID_ROWS}
"""
_WORST_RUNS = """
select run_id, verdict from run_verdicts
order by verdict = 'broken' desc, verdict = 'unproven' desc, run_id limit 500
"""


class IntegrityPanel(Panel):
    """The findings, and the chain of the chosen run."""

    def build(self, case: Case) -> list[Any]:
        self._database = case._ledger.database
        self._counts = case.integrity.finding_counts
        self._links: list[Row] = []
        self._run_id: str | None = None
        self._chosen: int | None = None

        kinds = {f"{code} ({count:,})": code for code, count in self._counts.items()}
        self._kind = labelled(widgets.Dropdown(description="Show", options={"all": ""} | kinds))
        self._grid = Grid(self._open_finding)
        worst = self._database.rows(_WORST_RUNS)
        self._run = labelled(widgets.Dropdown(description="Run", options=_options(worst)))
        self._typed = labelled(widgets.Text(description="or any run id", continuous_update=False))
        self._page = labelled(widgets.Dropdown(description="Events"))
        self._chain, self._record = Html(lambda record: self._open_record(int(record))), Html()

        on_change(self._kind, self._list_findings)
        on_change(self._run, self._open_listed_run)
        on_change(self._typed, lambda: self._open_run(self._typed.value.strip()))
        on_change(self._page, self._draw)
        self._list_findings()
        self._open_listed_run()
        filters = [row(self._kind)] if len(kinds) > 1 else []
        chooser = [row(self._run, self._typed, self._page)] if worst else []
        return [*filters, self._grid, *chooser, self._chain, self._record]

    def _list_findings(self) -> None:
        code = self._kind.value
        total = self._counts[code] if code else sum(self._counts.values())
        self._grid.show(self._database.frame(_FINDINGS, [code]), "There are no findings.", total)

    def _open_finding(self, finding: pd.Series) -> None:
        self._open_run(None if pd.isna(finding["run"]) else finding["run"])
        if not pd.isna(finding["_record"]):
            self._open_record(int(finding["_record"]))

    def _open_listed_run(self) -> None:
        # The list is cleared when a run that it lacks is opened, and that run must stay open.
        if self._run.value is not None:
            self._open_run(self._run.value)

    def _open_run(self, run_id: str | None) -> None:
        if run_id == self._run_id:
            return
        self._run_id, self._chosen, self._record.html = run_id, None, ""
        self._links = [] if run_id is None else chain_of(self._database, run_id)
        self._run.value = run_id if run_id in dict(self._run.options).values() else None
        pages = [self._links[start : start + PAGE] for start in range(0, len(self._links), PAGE)]
        self._page.options = [(_page_label(links), page) for page, links in enumerate(pages)]
        self._page.layout.display = None if len(pages) > 1 else "none"
        faulty = (link["record"] for link in self._links if link["findings"])
        if (first_fault := next(faulty, None)) is not None:
            self._open_record(first_fault)
        self._draw()

    def _open_record(self, record: int) -> None:
        self._chosen = record
        self._record.html = record_html(self._database, record)
        for place, link in enumerate(self._links):
            if link["record"] == record:
                self._page.value = place // PAGE
        self._draw()

    def _draw(self) -> None:
        if self._links:
            self._chain.html = chain_html(self._links, self._page.value or 0, self._chosen)
        elif self._run_id:
            self._chain.say(f"The ledger has no event of the run {self._run_id}.")
        else:
            self._chain.html = ""


def _options(runs: list[Row]) -> list[tuple[str, str]]:
    return [
        (f"{printable(shortened(run['run_id'], 80))} ({run['verdict']})", run["run_id"])
        for run in runs
    ]


def _page_label(links: list[Row]) -> str:
    mark = " ✕" if any(link["findings"] for link in links) else ""
    return f"{links[0]['sequence']} to {links[-1]['sequence']}{mark}"
