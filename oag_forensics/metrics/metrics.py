"""`Metrics`, the object that `Case.metrics` returns."""

from typing import TYPE_CHECKING, Any, Self, get_args

from oag_forensics._util.files import StrPath
from oag_forensics.errors import InputError
from oag_forensics.metrics.cards import CHARTED_TABLES, CardBuilder, numeric_columns
from oag_forensics.metrics.comparison import ATTRIBUTION
from oag_forensics.metrics.dashboard import Dashboard
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.formatting import describe_left_out, terminal_table
from oag_forensics.metrics.prices import read_prices
from oag_forensics.metrics.queries import MetricQueries, RunFilter, TimeBucket, group_keys
from oag_forensics.metrics.report import write_page
from oag_forensics.rendering.terminal import as_text
from oag_forensics.store.database import Row
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd


class Metrics:
    """Cost, failure and waiting-time tables over the trusted runs that a filter selects.

    Each table is a pandas frame, with a `period` column if `by` was given. Credentials are masked
    in everything that this class returns. `Case.metrics` documents the arguments and errors.
    """

    def __init__(
        self, ledger: VerifiedLedger, queries: MetricQueries, by: TimeBucket | None
    ) -> None:
        self._ledger, self._queries, self._by = ledger, queries, by

    @classmethod
    def of(
        cls, ledger: VerifiedLedger, runs: RunFilter, prices: StrPath | None, by: TimeBucket | None
    ) -> Self:
        if by and by not in (buckets := get_args(TimeBucket)):
            raise InputError(f"`by` must be one of {', '.join(buckets)}, not {by!r}")
        return cls(ledger, MetricQueries.of(ledger.tables, read_prices(prices), runs), by)

    @property
    def excluded_runs(self) -> int:
        """The number of runs that every table leaves out, because they cannot be trusted."""
        return self._queries.excluded_runs

    @property
    def runs(self) -> "pd.DataFrame":
        """For each workflow, how many runs completed, failed, were abandoned or are open."""
        return self._frame("runs")

    @property
    def tools(self) -> "pd.DataFrame":
        """For each tool, its attempts, failures and retries."""
        return self._frame("tools")

    @property
    def approvals(self) -> "pd.DataFrame":
        """For each tool, the decisions on its approval requests and how long they took."""
        return self._frame("approvals")

    @property
    def approvers(self) -> "pd.DataFrame":
        """For each approver, their decisions and how long they took."""
        return self._frame("approvers")

    @property
    def pending(self) -> "pd.DataFrame":
        """Each undecided approval request in an open run, with its age."""
        return self._frame("pending")

    @property
    def rejection_reasons(self) -> "pd.DataFrame":
        """For each reason, how many requests were rejected with it."""
        return self._frame("rejection_reasons")

    @property
    def models(self) -> "pd.DataFrame":
        """For each provider and model, its calls, failures, fallbacks, tokens and cost."""
        return self._frame("models")

    @property
    def validations(self) -> "pd.DataFrame":
        """For each gate and artifact type, its checks and failures."""
        return self._frame("validations")

    @property
    def cost(self) -> "pd.DataFrame":
        """For each workflow, its spending and its cost per accepted outcome."""
        return self._frame("cost")

    @property
    def replays(self) -> "pd.DataFrame":
        """For each workflow, how many runs were replayed and what the replays cost."""
        return self._frame("replays")

    @property
    def incidents(self) -> "pd.DataFrame":
        """For each failure signature, how many runs it hit and when."""
        return self._frame("incidents")

    @property
    def model_comparison(self) -> "pd.DataFrame":
        """For each workflow and model, the cost per accepted outcome and a verdict."""
        return self._frame("model_comparison")

    @property
    def prompt_comparison(self) -> "pd.DataFrame":
        """For each workflow and prompt version, the cost per accepted outcome and a verdict."""
        return self._frame("prompt_comparison")

    def chart(self, table: str, measure: str) -> "alt.LayerChart":
        """An Altair chart of one column: bars, or lines over time if `by` was given.

        Args:
            table: The name of a table, such as `"tools"`. The two comparisons have no chart.
            measure: A numeric column of that table. `chart_columns` lists them.

        Raises:
            InputError: There is no such table or column, or every value is zero or missing.
        """
        import altair as alt  # noqa: PLC0415 (slow to import)

        card = CardBuilder(self._queries, self._by).any_column(table, measure, bool(self._by))
        if card.chart is None:
            raise InputError(str(card.empty_message))
        return alt.LayerChart.from_dict(card.chart, validate=False)

    def chart_columns(self) -> dict[str, list[str]]:
        """For each table that `chart` accepts, the columns that it can draw."""
        return {table: numeric_columns(self._queries, table) for table in CHARTED_TABLES}

    def dashboard(self) -> Dashboard:
        """The headline figures, insights and cards that the dashboard notebook shows."""
        return Dashboard(self._queries)

    def export(self, to: StrPath) -> None:
        """Write the manager's page, which is one HTML file that works offline.

        Args:
            to: The `.html` file to write. It may replace only a page that oag-forensics wrote.

        Raises:
            InputError: The name does not end in `.html`, or the file cannot be written or must
                not be replaced.
        """
        write_page(self._ledger, self._queries, to)

    def as_data(self) -> dict[str, Any]:
        """Every table as a list of rows, and the ledger's verdict, as `--json` prints them."""
        return {
            "verdict": self._ledger.integrity.verdict,
            "filter": self._describe_filter(),
            "excluded_runs": self.excluded_runs,
            "undated_runs": self._queries.undated_runs,
            "caveats": self._ledger.integrity.caveats,
            "attribution": ATTRIBUTION,
            "tables": {table: self._rows(table) for table in TABLES},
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

    def _rows(self, table: str) -> list[Row]:
        rows = self._queries.rows(table, group_keys(table, self._by))
        return [self._ledger.tables.mask.row(row) for row in rows]

    def _frame(self, table: str) -> "pd.DataFrame":
        import pandas as pd  # noqa: PLC0415 (slow to import)

        if table in COMPARISONS and (rows := self._rows(table)):  # verdicts are added in Python
            return pd.DataFrame(rows)
        tables, query = self._ledger.tables, self._queries.sql(table, group_keys(table, self._by))
        return tables.mask.frame(tables.database.frame(query))
