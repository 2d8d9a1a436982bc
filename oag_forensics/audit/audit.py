"""`Audit`, the public result of `case.audit()`."""

from dataclasses import fields
from typing import TYPE_CHECKING, TypeVar

from oag_forensics._util.files import StrPath
from oag_forensics._util.text import did_you_mean
from oag_forensics.audit.display import audit_data, audit_html, audit_text, control_rows
from oag_forensics.audit.evidence import ItemEvidence, evidence_of
from oag_forensics.audit.items import (
    AuditItem,
    BlockedAttempt,
    ControlException,
    QuickApproval,
    SampledAction,
    UntestedItem,
)
from oag_forensics.audit.plan import AuditPlan
from oag_forensics.audit.results import AuditResults
from oag_forensics.audit.workpaper import write_workpaper
from oag_forensics.errors import InputError
from oag_forensics.store.pages import PAGE_SIZE, Page
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import pandas as pd

Item = TypeVar("Item", bound=AuditItem)


class Audit:
    """The results of testing every control. Credentials in the ledger are masked throughout.

    Each list comes whole as a pandas frame, and a page at a time from its `list_...` method. Those
    methods take `limit`, the most rows to return (None for all), and `offset`, the number of rows
    to skip. They raise `InputError` for a negative number or an unknown control.

    Attributes:
        conclusion: `exceptions`, `no exceptions`, or `incomplete` if evidence is lacking.
        verdict_in_scope: The ledger's verdict, counting only the findings that affect the scope.
        audited_runs: The number of runs in scope that were tested.
        excluded_runs: The number of runs in scope that were not tested, as they are not trusted.
    """

    def __init__(self, ledger: VerifiedLedger, plan: AuditPlan) -> None:
        self._results = results = AuditResults(ledger.without_cache(), plan)
        self.conclusion, self.verdict_in_scope = results.conclusion, results.verdict_in_scope
        self.audited_runs, self.excluded_runs = results.audited_runs, results.excluded_runs

    @property
    def controls(self) -> "pd.DataFrame":
        """Each control's result, counts, objective and SQL. `note` says what evidence it lacks."""
        import pandas as pd  # noqa: PLC0415 (slow to import)

        return pd.DataFrame(control_rows(self._results))

    @property
    def findings(self) -> "pd.DataFrame":
        """The exceptions. `evidence` lists the events of the run that show each one."""
        return self._frame(ControlException)

    @property
    def untested(self) -> "pd.DataFrame":
        """The items that a control could not test. `lacks` says what is missing for each."""
        return self._frame(UntestedItem)

    @property
    def blocked(self) -> "pd.DataFrame":
        """What a person, the runtime or a gate stopped. These are not exceptions."""
        return self._frame(BlockedAttempt)

    @property
    def quick_approvals(self) -> "pd.DataFrame":
        """Approvals given within seconds of the request. These are not exceptions."""
        return self._frame(QuickApproval)

    @property
    def sample(self) -> "pd.DataFrame":
        """The actions that were drawn for manual inspection."""
        return self._frame(SampledAction)

    def list_exceptions(
        self, control: str | None = None, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[ControlException]:
        """A page of the exceptions: all of them, or those of the control with this code."""
        return self._page(ControlException, limit, offset, control)

    def list_untested(
        self, control: str | None = None, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[UntestedItem]:
        """A page of the untestable items: all of them, or those of the control with this code."""
        return self._page(UntestedItem, limit, offset, control)

    def list_blocked(
        self, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[BlockedAttempt]:
        """A page of the blocked attempts, the earliest first."""
        return self._page(BlockedAttempt, limit, offset)

    def list_quick_approvals(
        self, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[QuickApproval]:
        """A page of the quick approvals, the earliest first."""
        return self._page(QuickApproval, limit, offset)

    def list_sample(self, *, limit: int | None = PAGE_SIZE, offset: int = 0) -> Page[SampledAction]:
        """A page of the sample, the earliest action first."""
        return self._page(SampledAction, limit, offset)

    def evidence(self, item: AuditItem) -> ItemEvidence:
        """The events that show an exception, or any other item's event with its approvals.

        Args:
            item: A row from one of this audit's `list_...` methods.

        Raises:
            InputError: The item is not in this audit's lists.
        """
        return evidence_of(self._results, item)

    def export(self, to: StrPath) -> None:
        """Write the workpaper.

        Args:
            to: A path that ends in `.xlsx` or `.html`.

        Raises:
            InputError: The path has another ending or cannot be written, or the file exists and
                is not an HTML page that this package wrote.
        """
        write_workpaper(self._results, to)

    def as_data(self) -> dict[str, object]:
        """What `audit --json` prints. The lists that can be long are iterators, to save memory."""
        return audit_data(self._results)

    def as_html(self, control: str | None = None) -> str:
        """The conclusion and each control's result, as a notebook shows them.

        Args:
            control: The code of a control whose objective and SQL are shown as well.

        Raises:
            InputError: The audit has no such control.
        """
        self._check_code(control)
        return audit_html(self._results, control)

    def __repr__(self) -> str:
        return audit_text(self._results)

    def _repr_html_(self) -> str:
        return self.as_html()

    def _frame(self, item_type: type[AuditItem]) -> "pd.DataFrame":
        results = self._results
        return results.mask.frame(results.database.frame(results.query(item_type.table)))

    def _page(
        self, item_type: type[Item], limit: int | None, offset: int, code: str | None = None
    ) -> Page[Item]:
        self._check_code(code)
        columns = ", ".join(field.name for field in fields(item_type))
        rows = f"select rowid as position, * {self._results.query(item_type.table)}"
        condition, parameters = ("true", []) if code is None else ("code = ?", [code])
        query = f"select {columns} from ({rows}) where {condition} order by position"
        return self._results.tables.page(item_type, query, parameters, limit=limit, offset=offset)

    def _check_code(self, code: str | None) -> None:
        """A misspelt code must not look like a control that has no exceptions."""
        codes = [each.control.code for each in self._results.controls]
        if code is not None and code not in codes:
            raise InputError(f"this audit has no control {code!r}{did_you_mean(code, codes)}")
