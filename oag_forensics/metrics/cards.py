"""The cards of the dashboard. A card shows a chart, a table, or a sentence on why it is empty."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from oag_forensics._util.text import counted, did_you_mean
from oag_forensics.errors import InputError
from oag_forensics.metrics.charts import ChartSpec, bar_chart, line_chart, stacked_bar_chart
from oag_forensics.metrics.comparison import CHEAPEST, DEARER, NO_CLEAR_DIFFERENCE, NO_RIVAL
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.formatting import (
    COUNT,
    DOLLARS,
    NOT_RECORDED,
    SECONDS,
    format_period,
    format_value,
    supporting_details,
    unit_of,
    unpriced_calls,
)
from oag_forensics.metrics.queries import MetricQueries, TimeBucket, is_in_sql, period_sql
from oag_forensics.rendering.html import render
from oag_forensics.store.database import Row
from oag_forensics.store.pages import PAGE_SIZE, Page

CHARTED_TABLES = [table for table in TABLES if table not in COMPARISONS]

_MAX_BARS, _MAX_LINES = 8, 3
_OTHER = "other"  # the label under which the remaining values are merged
# A table's bars and lines are labelled by its first key, unless it is listed here.
_LABEL_SQL = {
    "validations": "concat_ws(' on ', gate, artifact_type)",
    "models": "concat_ws(' ', provider, model)",
}
# A chart shows the most frequent labels, unless its column has another SQL ranking here.
_RANKINGS = {
    "failure_rate": "count(*) filter (failed)",
    "retry_rate": "count(*) filter (failed)",
    "wait_median_s": "sum(wait_s)",
}
# The sentence for a card that has nothing to show, by its table and column.
_WHY_EMPTY = {
    ("cost", "cost_per_accepted"): "No cost is recorded, or nothing was accepted.",
    ("cost", "tokens_per_accepted"): "No tokens are recorded, or nothing was accepted.",
    ("runs", "completion_rate"): "No run completed.",
    ("replays", "replay_rate"): "No run was replayed.",
    ("validations", "failure_rate"): "No failed check is recorded.",
    ("approvers", "wait_median_s"): "No wait for an approval is recorded.",
    ("approvals", "wait_median_s"): "No wait for an approval is recorded.",
    ("rejection_reasons", "rejections"): "No rejection is recorded.",
    ("tools", "failure_rate"): "No failed tool call is recorded.",
    ("tools", "retry_rate"): "No retry is recorded.",
    ("models", "failure_rate"): "No failed model call is recorded.",
    ("models", "fallbacks"): "No call to a backup model is recorded.",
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


@dataclass
class Card:
    """One chart or table of the dashboard. Credentials in it are masked.

    Attributes:
        title: What the card shows.
        note: What its figures leave out, if anything.
        empty_message: Why it has nothing to show. This is None for a card with content.
        columns: The headings of its table.
        cells: The rows of its table, as text. A chart has one row for each bar or point.
        spec: The Vega-Lite specification of its chart without the data, or None.
        points: The data of its chart.
    """

    title: str
    _queries: MetricQueries = field(repr=False)
    _table: str = field(repr=False)
    _row_keys: list[Row] = field(repr=False)  # for each row, the unmasked value of each SQL key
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
        queries, keys = self._queries, self._row_keys[row]
        is_in_row = " and ".join(f"({sql}) is not distinct from ?" for sql in keys)
        query = f"""
            select run_id, workflow, tenant, started_at, outcome, first_model as model,
                   run_accepted as accepted, run_cost as cost_usd, run_unpriced as unpriced_calls
            from {queries.schema}.runs
            where run in (select run from {queries.source_sql(self._table)} where {is_in_row})
            order by started_at, run_id
        """
        return queries.tables.page(CountedRun, query, [*keys.values()], limit=limit, offset=offset)

    def as_html(self) -> str:
        """A fragment of HTML, which shows a table until `chart_script` draws the chart."""
        return render("dashboard_fragment.html", dashboard=None, card=self)

    _repr_html_ = as_html


class CardBuilder:
    """Builds each kind of card. `bucket` sets the time between the points of a line."""

    def __init__(self, queries: MetricQueries, bucket: TimeBucket | None = None) -> None:
        self._queries, self._bucket = queries, bucket

    def any_column(self, table: str, column: str, over_time: bool) -> Card:
        """Bars, or lines over time, of a column that the user names."""
        if table not in CHARTED_TABLES:
            raise InputError(f"cannot chart a table {table!r}{did_you_mean(table, CHARTED_TABLES)}")
        if column not in (known := numeric_columns(self._queries, table)):
            hint = did_you_mean(column, known)
            raise InputError(f"the table {table} has no numeric column {column!r}{hint}")
        title = f"{_axis_title(column)}, by {next(iter(TABLES[table].keys))}"
        return self.lines(title, table, column) if over_time else self.bars(title, table, column)

    def bars(self, title: str, table: str, column: str, min_runs: int = 1) -> Card:
        """One bar for each label that occurs in at least `min_runs` runs."""
        keys = {"label": self._label_sql(table, column, _MAX_BARS, min_runs)}
        all_rows = self._queries.rows(table, keys)
        rows = [row for row in all_rows if row[column] != 0 or unit_of(column) != COUNT]
        rows.sort(key=lambda row: (row["label"] == _OTHER, -float(row[column] or 0)))
        card = self._new_card(title, table, keys, rows, _omissions(all_rows, column))
        if min_runs > 1 and any(row["label"] == _OTHER for row in rows):
            card.note = f"Text that appears in fewer than {min_runs} runs counts as “{_OTHER}”."
        divisor, axis_title = _axis_scale(rows, column)
        for row in rows:
            details = supporting_details(table, row, column)
            point = self._add_row(card, row, column, details, divisor)
            card.points.append(point | {"is_muted": row["label"] == _OTHER})
        return _with_chart(card, bar_chart(axis_title, unit_of(column)), _why_empty(table, column))

    def stacked_bars(
        self, title: str, table: str, column: str, parts: Mapping[str, Callable[[Row], Any]]
    ) -> Card:
        """Bars of the `cost` or `runs` table, split into `parts` and labelled with `column`."""

        def amounts(row: Row) -> dict[str, Any]:
            return {name: amount_in(row) for name, amount_in in parts.items() if amount_in(row)}

        unit, axis_title, detail_column, if_empty = {
            "cost": (DOLLARS, "Dollars spent", "cost_usd", "No cost is recorded."),
            "runs": (COUNT, "Runs", column, "There are no runs."),
        }[table]
        keys = {"label": self._label_sql(table, column, _MAX_BARS)}
        all_rows = self._queries.rows(table, keys)
        rows = [row for row in all_rows if amounts(row)]
        rows.sort(key=lambda row: (row["label"] == _OTHER, -sum(amounts(row).values())))
        card = self._new_card(title, table, keys, rows, _omissions(all_rows, column))
        for row in rows:
            details = [f"{name}: {unit.format(amount)}" for name, amount in amounts(row).items()]
            details += supporting_details(table, row, detail_column)
            point = self._add_row(card, row, column, details)
            for order, (name, amount) in enumerate(amounts(row).items()):
                card.points.append(point | {"part": name, "value": float(amount), "order": order})
        return _with_chart(card, stacked_bar_chart(axis_title, unit, list(parts)), if_empty)

    def total_line(self, title: str, table: str, column: str) -> Card:
        return self.lines(title, table, column, is_total=True)

    def lines(self, title: str, table: str, column: str, is_total: bool = False) -> Card:
        """A line over time for each of the top labels, or one line for their total."""
        bucket = self._bucket or self._queries.default_bucket
        label = "'all'" if is_total else self._label_sql(table, column, _MAX_LINES)
        keys = {"label": label, "period": period_sql(bucket)}
        all_rows = self._queries.rows(table, keys)
        rows = [row for row in all_rows if row["period"]]
        rows.sort(key=lambda row: row["label"] == _OTHER)
        if_empty = _why_empty(table, column)
        if all_rows and not rows:
            if_empty = "The runs have no timestamps, so nothing can be shown over time."
        card = self._new_card(title, table, keys, rows, _omissions(all_rows, column))
        divisor, axis_title = _axis_scale(rows, column)
        for row in rows:
            when = format_period(row["period"], bucket)
            name = when[0].upper() + when[1:]
            if not is_total:
                name = f"{self._queries.masked_text(row['label'])} {when}"
            details = supporting_details(table, row, column)
            point = self._add_row(card, row, column, details, divisor, name)
            card.points.append(point | {"period": row["period"].isoformat()})
        spec = line_chart(axis_title, unit_of(column), bucket, has_legend=not is_total)
        return _with_chart(card, spec, if_empty)

    def comparison(self, title: str, table: str, if_empty: str) -> Card:
        """The cost per accepted outcome of each model or prompt version, with its verdict."""
        column, subject = "cost_per_accepted", COMPARISONS[table]
        compared: list[Row] = [
            row | {"label": f"{row['workflow'] or NOT_RECORDED}: {row[subject]}"}
            for row in self._queries.rows(table)
            if row["verdict"] != NO_RIVAL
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
        card = self._new_card(title, table, TABLES[table].keys, rows)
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

    def _label_sql(self, table: str, column: str, count: int, min_runs: int = 1) -> str:
        """SQL for a label that keeps the top `count` values and turns the rest into "other".

        A value that occurs in fewer than `min_runs` runs always becomes "other".
        """
        label = _LABEL_SQL.get(table, next(iter(TABLES[table].keys.values())))
        label, is_rare = f"coalesce(nullif({label}, ''), '{NOT_RECORDED}')", "false"
        if min_runs > 1:
            is_rare = f"count(distinct run) < {min_runs} and label <> '{NOT_RECORDED}'"
        ranked = self._queries.fetch(
            f"select {label} as label, {is_rare} as is_rare from {self._queries.source_sql(table)}"
            f" group by 1 order by is_rare, {_RANKINGS.get(column, 'count(*)')} desc nulls last, 1"
            f" limit {count + 2}"
        )
        common = [row["label"] for row in ranked if not row["is_rare"]]
        if len(common) == len(ranked) <= count + 1:  # "other" would stand for one value at most
            return label
        return f"if({is_in_sql(label, common[:count])}, {label}, '{_OTHER}')"

    def _new_card(
        self, title: str, table: str, keys: Mapping[str, str], rows: list[Row], note: str = ""
    ) -> Card:
        row_keys = [{sql: row[name] for name, sql in keys.items()} for row in rows]
        return Card(title, self._queries, table, row_keys, note)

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


def _why_empty(table: str, column: str) -> str:
    default = "There is nothing to chart: every value is zero or was not recorded."
    return _WHY_EMPTY.get((table, column), default)


def _with_chart(card: Card, spec: ChartSpec, if_empty: str) -> Card:
    if any(point["value"] for point in card.points):
        card.spec = spec
    else:
        card.empty_message, card.points, card.cells = if_empty, [], []
    return card


def _omissions(rows: list[Row], column: str) -> str:
    """A note on the calls and runs that a cost figure leaves out."""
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
