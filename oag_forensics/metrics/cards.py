"""The cards of the dashboard. A card shows a chart, a table, or a sentence on why it is empty."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from oag_forensics._util.text import counted, did_you_mean
from oag_forensics.errors import InputError
from oag_forensics.metrics.charts import ChartSpec, bar_chart, line_chart, stacked_bar_chart
from oag_forensics.metrics.comparison import (
    CHEAPEST,
    DEARER,
    NO_CLEAR_DIFFERENCE,
    NOTHING_TO_COMPARE,
)
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.formatting import (
    COUNT,
    DOLLARS,
    SECONDS,
    format_period,
    format_value,
    supporting_details,
    unit_of,
    unpriced_calls,
)
from oag_forensics.metrics.queries import (
    NOT_RECORDED,
    OTHER,
    GroupKeys,
    MetricQueries,
    TimeBucket,
    period_key,
    top_labels_sql,
)
from oag_forensics.rendering.html import render
from oag_forensics.store.database import Row
from oag_forensics.store.pages import PAGE_SIZE, Page

_MAX_BARS, _MAX_LINES = 8, 3
# A table's bars and lines are labelled by its first key, unless it is listed here.
_LABEL_SQL = {
    "validations": "concat_ws(' on ', gate, artifact_type)",
    "models": "concat_ws(' ', provider, model)",
}
_AXIS_TITLES = {
    "cost_per_accepted": "Dollars per accepted outcome",
    "tokens_per_accepted": "Tokens per accepted outcome",
    "wait_median_s": "Median wait",
}


@dataclass(frozen=True)
class CountedRun:
    """A run that one row of a card counts. `model` is the first model that the run used."""

    run_id: str
    workflow: str | None
    tenant: str | None
    started_at: datetime | None
    outcome: str
    model: str | None
    accepted: int
    cost_usd: Decimal | None
    unpriced_calls: int | None


@dataclass(frozen=True)
class _CardSource:
    """The unmasked rows behind a card, and how they were grouped."""

    queries: MetricQueries
    table: str
    keys: GroupKeys
    rows: list[Row]


@dataclass
class Card:
    """One chart or table of the dashboard. Credentials in it are masked.

    Attributes:
        title: What the card shows.
        note: What its figures leave out, if anything.
        empty_message: Why it has nothing to show. This is None when it has something.
        columns: The headings of its table.
        cells: The rows of its table, as text. A chart has one row for each bar or point.
        spec: The Vega-Lite specification of its chart without the data, or None.
        points: The data of its chart.
    """

    title: str
    _source: _CardSource = field(repr=False)
    note: str = ""
    empty_message: str | None = None
    columns: Sequence[str] = ("", "Value", "Based on")
    cells: list[list[str]] = field(default_factory=list)
    spec: ChartSpec | None = field(default=None, repr=False)
    points: list[Row] = field(default_factory=list, repr=False)

    @property
    def chart(self) -> ChartSpec | None:
        """The Vega-Lite specification with its data, or None if the card has no chart."""
        return self.spec and self.spec | {"datasets": {"rows": self.points}}

    def list_runs(
        self, row: int, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[CountedRun]:
        """The runs that one bar, point or table row counts, oldest first.

        Args:
            row: The position of that row in `cells`.
            limit: The most runs to return, or None for all.
            offset: The number of runs to skip.

        Raises:
            InputError: The card has no such row, or `limit` or `offset` is negative.
        """
        if row not in range(len(self.cells)):
            raise InputError(f"this card has {counted(len(self.cells), 'row')}, and no row {row!r}")
        source, queries = self._source, self._source.queries
        is_in_row = " and ".join(f"({sql}) is not distinct from ?" for sql in source.keys.values())
        query = f"""
            select run_id, workflow, tenant, started_at, outcome, first_model as model,
                   run_accepted as accepted, run_cost as cost_usd, run_unpriced as unpriced_calls
            from {queries.schema}.runs
            where run in (select run from {queries.source_sql(source.table)} where {is_in_row})
            order by started_at, run_id
        """
        key_values = [source.rows[row][key] for key in source.keys]
        return queries.tables.page(CountedRun, query, key_values, limit=limit, offset=offset)

    def as_html(self) -> str:
        """The card as a fragment of HTML. It shows a table until a script draws the chart."""
        return render("dashboard_fragment.html", dashboard=None, card=self)

    _repr_html_ = as_html


class CardBuilder:
    """Builds each kind of card.

    In every method, `if_empty` is the sentence to show when there is nothing to draw. `rank_by` is
    an SQL aggregate that picks the labels to show, and the other labels are merged into "other".
    """

    def __init__(self, queries: MetricQueries) -> None:
        self._queries = queries

    def any_column(self, table: str, column: str, bucket: TimeBucket | None) -> Card:
        """Bars of a column that the user names, or lines over time if a bucket is given."""
        charted_tables = [name for name in TABLES if name not in COMPARISONS]
        if table not in charted_tables:
            raise InputError(f"cannot chart a table {table!r}{did_you_mean(table, charted_tables)}")
        if column not in (known := numeric_columns(self._queries, table)):
            hint = did_you_mean(column, known)
            raise InputError(f"the table {table} has no numeric column {column!r}{hint}")
        title = f"{_axis_title(column)}, by {next(iter(TABLES[table].keys))}"
        if_empty = "There is nothing to chart: every value is zero or was not recorded."
        if bucket:
            return self.lines(title, table, column, if_empty, "count(*)", bucket)
        return self.bars(title, table, column, if_empty)

    def bars(
        self,
        title: str,
        table: str,
        column: str,
        if_empty: str,
        rank_by: str = "count(*)",
        min_runs: int = 1,
    ) -> Card:
        """One bar for each label that occurs in at least `min_runs` runs."""
        keys = {"label": self._label_sql(table, _MAX_BARS, rank_by, min_runs)}
        all_rows = self._queries.rows(table, keys)
        rows = [row for row in all_rows if row[column] != 0 or unit_of(column) != COUNT]
        rows.sort(key=lambda row: (row["label"] == OTHER, -float(row[column] or 0)))
        card = self._new_card(title, table, keys, rows, _omissions(all_rows, column))
        if min_runs > 1 and any(row["label"] == OTHER for row in rows):
            card.note = f"Text that appears in fewer than {min_runs} runs counts as “{OTHER}”."
        divisor, axis_title = _axis_scale(rows, column)
        for row in rows:
            point = self._add_row(
                card, row, column, supporting_details(table, row, column), divisor
            )
            card.points.append(point | {"is_muted": row["label"] == OTHER})
        return _with_chart(card, bar_chart(axis_title, unit_of(column)), if_empty)

    def stacked_bars(
        self,
        title: str,
        table: str,
        column: str,
        if_empty: str,
        parts: Mapping[str, Callable[[Row], Any]],
    ) -> Card:
        """Bars of dollars or of runs that are split into `parts`, with `column` beside each."""

        def amounts(row: Row) -> dict[str, Any]:
            return {name: amount_in(row) for name, amount_in in parts.items() if amount_in(row)}

        keys = {"label": self._label_sql(table, _MAX_BARS, "count(*)")}
        all_rows = self._queries.rows(table, keys)
        rows = [row for row in all_rows if amounts(row)]
        rows.sort(key=lambda row: (row["label"] == OTHER, -sum(amounts(row).values())))
        card = self._new_card(title, table, keys, rows, _omissions(all_rows, column))
        unit, axis_title = (DOLLARS, "Dollars spent") if table == "cost" else (COUNT, "Runs")
        for row in rows:
            details = [f"{name}: {unit.format(amount)}" for name, amount in amounts(row).items()]
            details += supporting_details(table, row, "cost_usd" if table == "cost" else column)
            point = self._add_row(card, row, column, details)
            for order, (name, amount) in enumerate(amounts(row).items()):
                card.points.append(point | {"part": name, "value": float(amount), "order": order})
        return _with_chart(card, stacked_bar_chart(axis_title, unit, list(parts)), if_empty)

    def lines(
        self,
        title: str,
        table: str,
        column: str,
        if_empty: str,
        rank_by: str | None = None,
        bucket: TimeBucket | None = None,
    ) -> Card:
        """One line over time for the total or, with `rank_by`, one for each of the top labels."""
        bucket = bucket or self._queries.default_bucket
        label = self._label_sql(table, _MAX_LINES, rank_by) if rank_by else "'all'"
        keys = {"label": label} | period_key(bucket)
        all_rows = self._queries.rows(table, keys)
        rows = [row for row in all_rows if row["period"]]
        rows.sort(key=lambda row: row["label"] == OTHER)
        if all_rows and not rows:
            if_empty = "The runs have no timestamps, so nothing can be shown over time."
        card = self._new_card(title, table, keys, rows, _omissions(all_rows, column))
        divisor, axis_title = _axis_scale(rows, column)
        for row in rows:
            when = format_period(row["period"], bucket)
            name = when[0].upper() + when[1:]
            if rank_by:
                name = f"{self._queries.masked_text(row['label'])} {when}"
            details = supporting_details(table, row, column)
            point = self._add_row(card, row, column, details, divisor, name)
            card.points.append(point | {"period": row["period"].isoformat()})
        spec = line_chart(axis_title, unit_of(column), bucket, has_legend=rank_by is not None)
        return _with_chart(card, spec, if_empty)

    def comparison(self, title: str, table: str, if_empty: str) -> Card:
        """The cost per accepted outcome of each model or prompt version, with its verdict."""
        column, subject = "cost_per_accepted", COMPARISONS[table]
        compared: list[Row] = [
            row | {"label": f"{row['workflow'] or NOT_RECORDED}: {row[subject]}"}
            for row in self._queries.rows(table)
            if row["verdict"] != NOTHING_TO_COMPARE
        ]
        most_used = sorted(compared, key=lambda row: -row["runs"])[: 2 * _MAX_BARS]
        rows = [row for row in compared if row in most_used]
        card = self._new_card(title, table, TABLES[table].keys, rows, _omissions(rows, column))
        if len(compared) > len(rows):
            card.note += f" Only the {len(rows)} most used of {len(compared):,} are shown."
        for row in rows:
            verdict = "costs more" if row["verdict"] == DEARER else row["verdict"]
            details = [verdict, *_acceptance_details(row), *supporting_details(table, row, column)]
            point = self._add_row(card, row, column, details)
            has_evidence = row["verdict"] in (CHEAPEST, DEARER, NO_CLEAR_DIFFERENCE)
            text = f"{point['text']}, {verdict}" if has_evidence else verdict
            card.points.append(point | {"is_muted": not has_evidence, "text": text})
        return _with_chart(card, bar_chart(_axis_title(column), DOLLARS), if_empty)

    def top_rows(
        self,
        title: str,
        table: str,
        column: str,
        if_empty: str,
        headings: Mapping[str, str],
        minimum: int = 0,
    ) -> Card:
        """A table of the rows where `column` is highest, and is not below `minimum`."""
        rows = self._queries.fetch(
            f"select *, count(*) over () as total from ({self._queries.sql(table)})"
            f" where {column} is null or {column} >= {minimum}"
            f" order by {column} desc nulls last, 1 limit {_MAX_BARS}"
        )
        card = self._new_card(title, table, TABLES[table].keys, rows, note="")
        card.columns = list(headings.values())
        card.cells = [[self._cell(row, name) for name in headings] for row in rows]
        if not rows:
            card.empty_message = if_empty
        elif rows[0]["total"] > len(rows):
            card.note = f"Only the top {len(rows)} of {rows[0]['total']:,} are shown."
        return card

    def _cell(self, row: Row, column: str) -> str:
        is_ledger_text = isinstance(row[column], str)
        text = format_value(row, column)
        return self._queries.masked_text(text, 160) if is_ledger_text else text

    def _label_sql(self, table: str, count: int, rank_by: str, min_runs: int = 1) -> str:
        label = _LABEL_SQL.get(table, next(iter(TABLES[table].keys.values())))
        return top_labels_sql(self._queries, table, label, count, rank_by, min_runs)

    def _new_card(
        self, title: str, table: str, keys: GroupKeys, rows: list[Row], note: str
    ) -> Card:
        return Card(title, _CardSource(self._queries, table, keys, rows), note)

    def _add_row(
        self,
        card: Card,
        row: Row,
        column: str,
        details: list[str],
        divisor: float = 1,
        name: str | None = None,
    ) -> Row:
        """Add a row to the card's table, and return the matching data point for its chart."""

        def on_axis(key: str) -> float | None:
            return None if row.get(key) is None else round(float(row[key]) / divisor, 9)

        label = self._queries.masked_text(row["label"])
        text = _why_no_value(row) if row[column] is None else format_value(row, column)
        card.cells.append([name or label, text, "; ".join(details)])
        return {
            "row": len(card.cells) - 1,
            "label": label,
            "text": text,
            "tooltip": "\n".join([f"{name or label}: {text}", *details]),
            "value": on_axis(column),
            "low": on_axis(f"{column}_low"),
            "high": on_axis(f"{column}_high"),
        }


def numeric_columns(queries: MetricQueries, table: str) -> list[str]:
    return [
        row["column_name"]
        for row in queries.fetch(f"describe {queries.sql(table, {})}")
        if row["column_type"].startswith(("BIGINT", "HUGEINT", "DOUBLE", "DECIMAL"))
        and not row["column_name"].endswith(("_low", "_high"))
    ]


def _with_chart(card: Card, spec: ChartSpec, if_empty: str) -> Card:
    if any(point["value"] for point in card.points):
        card.spec = spec
    else:
        card.empty_message, card.points, card.cells = if_empty, [], []
    return card


def _omissions(rows: list[Row], column: str) -> str:
    """Sentences on the calls and runs that a cost figure could not count."""
    notes, is_share = [], column == "undelivered_share"
    if ("cost" in column or is_share) and (count := sum(row["unpriced_calls"] for row in rows)):
        notes.append(f"Leaves out {unpriced_calls(count)}.")
    if is_share and (count := sum(row["ungraded_runs"] for row in rows)):
        notes.append(f"The share leaves out {counted(count, 'imported run')} with no outcome.")
    return " ".join(notes)


def _why_no_value(row: Row) -> str:
    if row.get("accepted") != 0:
        return NOT_RECORDED
    return "outcome not known" if row.get("ungraded_runs") else "nothing accepted"


def _acceptance_details(row: Row) -> list[str]:
    details = [
        f"{format_value(row, 'acceptance')} of {counted(row['runs'], 'run')} were accepted",
        f"{format_value(row, 'first_pass_acceptance')} were accepted on the first try",
    ]
    if row["mixed_runs"]:
        details.append(f"{counted(row['mixed_runs'], 'run')} also used another model or prompt")
    return details


def _axis_title(column: str) -> str:
    return _AXIS_TITLES.get(column, column.removesuffix("_s").replace("_", " ").capitalize())


def _axis_scale(rows: list[Row], column: str) -> tuple[float, str]:
    """What to divide the values by, and the axis title. Durations get a unit that suits them."""
    if unit_of(column) != SECONDS:
        return 1, _axis_title(column)
    longest = max((abs(row[column] or 0) for row in rows), default=0)
    for name, seconds in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if longest >= 2 * seconds:
            return seconds, f"{_axis_title(column)}, in {name}"
    return 1, f"{_axis_title(column)}, in seconds"
