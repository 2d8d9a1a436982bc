"""What `case.audit()` returns."""

from typing import TYPE_CHECKING

from oag_forensics._util.files import StrPath
from oag_forensics.audit.display import audit_html, audit_text, control_rows
from oag_forensics.audit.plan import AuditPlan
from oag_forensics.audit.results import AuditResults
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import pandas as pd


class Audit:
    """The results of the controls. Credentials that the ledger holds are masked throughout."""

    def __init__(self, ledger: VerifiedLedger, plan: AuditPlan) -> None:
        self._results = results = AuditResults(ledger, plan)
        self.conclusion = results.conclusion
        """`exceptions`, `no exceptions`, or `incomplete` if evidence is lacking and not waived."""
        self.audited_runs, self.excluded_runs = results.audited_runs, results.excluded_runs

    @property
    def controls(self) -> "pd.DataFrame":
        """Each control's result, counts, objective and SQL."""
        import pandas as pd

        return pd.DataFrame(control_rows(self._results))

    @property
    def findings(self) -> "pd.DataFrame":
        """The exceptions. `evidence` lists the events of the run that show each."""
        return self._frame("findings")

    @property
    def untested(self) -> "pd.DataFrame":
        """The items that a control could not test. `lacks` says what is missing for each."""
        return self._frame("untested")

    @property
    def blocked(self) -> "pd.DataFrame":
        """Attempts that a guard stopped. They are no exceptions."""
        return self._frame("blocked")

    @property
    def quick_approvals(self) -> "pd.DataFrame":
        """Approvals given within seconds of the request."""
        return self._frame("quick_approvals")

    @property
    def sample(self) -> "pd.DataFrame":
        """The actions drawn for manual inspection."""
        return self._frame("sample")

    def export(self, to: StrPath) -> None:
        """Write the workpaper, as `.xlsx` or `.html`."""
        from oag_forensics.audit.workpaper import write_workpaper

        write_workpaper(self._results, to)

    def __repr__(self) -> str:
        return audit_text(self._results)

    def _repr_html_(self) -> str:
        return audit_html(self._results)

    def _frame(self, table: str) -> "pd.DataFrame":
        return self._results.mask.frame(self._results.database.frame(self._results.query(table)))
