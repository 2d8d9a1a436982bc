"""`Metrics`, the object that `Case.metrics` returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from oag_forensics._util.files import StrPath
from oag_forensics.errors import InputError
from oag_forensics.metrics.cards import CardBuilder, numeric_columns
from oag_forensics.metrics.comparison import ATTRIBUTION
from oag_forensics.metrics.dashboard import Dashboard
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.formatting import describe_left_out, terminal_table
from oag_forensics.metrics.prices import read_prices
from oag_forensics.metrics.queries import (
    MetricQueries,
    RunFilter,
    TimeBucket,
    group_keys,
    period_key,
)
from oag_forensics.metrics.report import write_page
from oag_forensics.rendering.terminal import as_text
from oag_forensics.store.pages import PAGE_SIZE, Page, RowType
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd


@dataclass(frozen=True)
class WaitingRequest:
    """A row of `pending`. `age_s` is the request's age at the last event of any trusted run."""

    run_id: str
    sequence: int
    tool: str | None
    requested_at: datetime | None
    age_s: float | None


@dataclass(frozen=True)
class RejectionReason:
    """A row of `rejection_reasons`."""

    reason: str | None
    rejections: int


@dataclass(frozen=True)
class IncidentSignature:
    """A row of `incidents`: the failures that differ only in their ids, numbers and times."""

    signature: str
    runs: int
    first_seen: datetime | None
    last_seen: datetime | None
    example_run: str


class Metrics:
    """Cost, failure and waiting-time tables over the trusted runs that a filter selects.

    Each table is a pandas frame, with a `period` column if `by` was given. The `list_` methods
    page through the tables that can be long, and are never split by period. They take a `limit`
    (None for all rows) and an `offset`, and raise `InputError` if either is negative.
    Credentials are masked in everything that this class returns.
    """

    def __init__(
        self, ledger: VerifiedLedger, queries: MetricQueries, by: TimeBucket | None
    ) -> None:
        if by:
            period_key(by)  # refuse a wrong `by` now, before any table is read
        self._ledger, self._queries, self._by = ledger, queries, by

    @classmethod
    def of(
        cls,
        ledger: VerifiedLedger,
        run_filter: RunFilter,
        prices: StrPath | None,
        by: TimeBucket | None,
    ) -> Self:
        """The metrics of a ledger. `Case.metrics` documents the arguments and errors."""
        return cls(ledger, MetricQueries.of(ledger.tables, read_prices(prices), run_filter), by)

    @property
    def excluded_runs(self) -> int:
        """The number of runs that every table leaves out, because they cannot be trusted."""
        return self._queries.excluded_runs

    @property
    def runs(self) -> "pd.DataFrame":
        """For each workflow, how many runs completed, failed, were abandoned or are open."""
        return self._queries.masked_frame("runs", self._by)

    @property
    def tools(self) -> "pd.DataFrame":
        """For each tool, its attempts, failures and retries."""
        return self._queries.masked_frame("tools", self._by)

    @property
    def approvals(self) -> "pd.DataFrame":
        """For each tool, the decisions on its approval requests and how long they took."""
        return self._queries.masked_frame("approvals", self._by)

    @property
    def approvers(self) -> "pd.DataFrame":
        """For each approver, their decisions and how long they took."""
        return self._queries.masked_frame("approvers", self._by)

    @property
    def pending(self) -> "pd.DataFrame":
        """Each undecided approval request in an open run, with its age."""
        return self._queries.masked_frame("pending", self._by)

    @property
    def rejection_reasons(self) -> "pd.DataFrame":
        """For each reason, how many requests were rejected with it."""
        return self._queries.masked_frame("rejection_reasons", self._by)

    @property
    def models(self) -> "pd.DataFrame":
        """For each provider and model, its calls, failures, fallbacks, tokens and cost."""
        return self._queries.masked_frame("models", self._by)

    @property
    def validations(self) -> "pd.DataFrame":
        """For each gate and artifact type, its checks and failures."""
        return self._queries.masked_frame("validations", self._by)

    @property
    def cost(self) -> "pd.DataFrame":
        """For each workflow, its spending and its cost per accepted outcome."""
        return self._queries.masked_frame("cost", self._by)

    @property
    def replays(self) -> "pd.DataFrame":
        """For each workflow, how many runs were replayed and what the replays cost."""
        return self._queries.masked_frame("replays", self._by)

    @property
    def incidents(self) -> "pd.DataFrame":
        """For each failure signature, how many runs it hit and when."""
        return self._queries.masked_frame("incidents", self._by)

    @property
    def model_comparison(self) -> "pd.DataFrame":
        """For each workflow and model, the cost per accepted outcome and a verdict."""
        return self._queries.masked_frame("model_comparison", self._by)

    @property
    def prompt_comparison(self) -> "pd.DataFrame":
        """For each workflow and prompt version, the cost per accepted outcome and a verdict."""
        return self._queries.masked_frame("prompt_comparison", self._by)

    def list_pending(
        self, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[WaitingRequest]:
        """A page of `pending`, with the oldest request first."""
        return self._page(WaitingRequest, "pending", "age_s", limit, offset)

    def list_rejection_reasons(
        self, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[RejectionReason]:
        """A page of `rejection_reasons`, with the most frequent reason first."""
        return self._page(RejectionReason, "rejection_reasons", "rejections", limit, offset)

    def list_incidents(
        self, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[IncidentSignature]:
        """A page of `incidents`, with the signature that hit the most runs first."""
        return self._page(IncidentSignature, "incidents", "runs", limit, offset)

    def chart(self, table: str, measure: str) -> "alt.LayerChart":
        """An Altair chart of one column: bars, or lines over time if `by` was given.

        Args:
            table: The name of a table, such as `"tools"`. The two comparisons have no chart.
            measure: A numeric column of that table. `chart_columns` lists them.

        Raises:
            InputError: There is no such table or column, or every value is zero or missing.
        """
        import altair as alt  # noqa: PLC0415 (slow to import)

        card = CardBuilder(self._queries).any_column(table, measure, self._by)
        if card.chart is None:
            raise InputError(str(card.empty_message))
        return alt.LayerChart.from_dict(card.chart, validate=False)

    def chart_columns(self) -> dict[str, list[str]]:
        """For each table that `chart` accepts, the columns that it can draw."""
        tables = (table for table in TABLES if table not in COMPARISONS)
        return {table: numeric_columns(self._queries, table) for table in tables}

    def dashboard(self) -> Dashboard:
        """The headline figures, insights and cards that the dashboard notebook shows."""
        return Dashboard(self._queries)

    def export(self, to: StrPath) -> None:
        """Write the manager's page, which is one HTML file that works offline.

        Args:
            to: The `.html` file to write. A page that oag-forensics wrote earlier is replaced.

        Raises:
            InputError: The name does not end in `.html`, another kind of file has that name, or
                the file cannot be written there.
        """
        write_page(self._ledger, self._queries, to)

    def as_data(self) -> dict[str, Any]:
        """Every table as a list of rows, with the ledger's verdict. `--json` prints this."""
        tables = {name: self._queries.rows(name, group_keys(name, self._by)) for name in TABLES}
        return {
            "verdict": self._ledger.integrity.verdict,
            "filter": self._describe_filter(),
            "excluded_runs": self.excluded_runs,
            "undated_runs": self._queries.undated_runs,
            "caveats": self._ledger.integrity.caveats,
            "attribution": ATTRIBUTION,
            "tables": {name: self._queries.masked(rows) for name, rows in tables.items()},
        }

    def __repr__(self) -> str:
        integrity, left_out = self._ledger.integrity, describe_left_out(self._queries)
        heading = f"{integrity.verdict.upper()}  Metrics for {self._describe_filter()}. {left_out}"
        lines = [heading, *integrity.caveats]
        for table in TABLES:
            table_lines = terminal_table(self._queries, table, self._by)
            lines += ["", table, *(f"  {line}" for line in table_lines)]
        return as_text([*lines, "", ATTRIBUTION])

    def _describe_filter(self) -> str:
        return "; ".join([str(self._queries.filter.period), *self._queries.masked_filter_names()])

    def _page(
        self, row_type: type[RowType], table: str, highest: str, limit: int | None, offset: int
    ) -> Page[RowType]:
        order = f"{highest} desc nulls last, {', '.join(TABLES[table].keys)}"
        query = f"from ({self._queries.sql(table)}) order by {order}"
        return self._ledger.tables.page(row_type, query, limit=limit, offset=offset)
