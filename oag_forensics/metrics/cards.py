"""One card of the dashboard: a chart, a table, or the sentence that takes its place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oag_forensics._util.text import counted, did_you_mean, printable, shortened
from oag_forensics.errors import InputError
from oag_forensics.metrics import charts
from oag_forensics.metrics.comparison import ALONE, CHEAPEST, DEARER, UNCLEAR
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.display import detail_of, in_words, unit_of
from oag_forensics.metrics.insights import period_name
from oag_forensics.metrics.measuring import OTHER, UNNAMED, Bucket, Measures, period_key
from oag_forensics.store.database import Row
from oag_forensics.store.masking import Mask

MOST_BARS, MOST_LINES = 8, 3
_TIME_UNITS = (
    (2 * 86400, 86400, "days"),
    (7200, 3600, "hours"),
    (120, 60, "minutes"),
    (0, 1, "seconds"),
)
_LABELS = {
    "validations": "concat_ws(' on ', gate, artifact_type)",
    "models": "concat_ws(' ', provider, model)",
}


class Caption(NamedTuple):
    """One row in words, for its tooltip and for its line in the table of figures."""

    name: str
    figure: str
    details: list[str]


@dataclass
class Card:
    """`points` are what the chart draws. Each came from the row at its `place` in `rows`."""

    title: str
    note: str = ""
    absent: str | None = None
    spec: dict[str, Any] | None = None
    points: list[Row] = field(default_factory=list)
    columns: Sequence[str] = ()
    cells: list[list[str]] = field(default_factory=list)
    table: str = ""
    keys: Mapping[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    @property
    def chart(self) -> dict[str, Any] | None:
        return self.spec and self.spec | {"datasets": {"rows": self.points}}


class Cards:
    """Makes cards from one set of measures."""

    def __init__(self, measures: Measures, mask: Mask) -> None:
        self._measures, self._mask = measures, mask
        self._answers: dict[tuple[object, ...], Any] = {}

    def rows(self, table: str, keys: Mapping[str, str]) -> list[Row]:
        rows: list[Row] = self._once(self._measures.rows, table, keys)
        return rows

    def of(self, table: str, measure: str, bucket: Bucket | None) -> Card:
        """Any column of any table."""
        if table not in TABLES or table in COMPARISONS:
            raise InputError(f"there is no chart of {table!r}{did_you_mean(table, TABLES)}")
        if measure not in (known := measures_of(self._measures, table)):
            raise InputError(f"{table} has no figure {measure!r}{did_you_mean(measure, known)}")
        axis = measure.removesuffix("_s").replace("_", " ").capitalize()
        words = (
            f"{axis}, by {next(iter(TABLES[table].keys))}",
            table,
            measure,
            axis,
            "Nothing is recorded.",
        )
        return self.lines(*words, "count(*)", bucket) if bucket else self.bars(*words)

    def bars(
        self,
        title: str,
        table: str,
        measure: str,
        axis: str,
        absent: str,
        weight: str = "count(*)",
        fewest_runs: int = 1,
    ) -> Card:
        label = self._label(table, MOST_BARS, weight, fewest_runs)
        card = self._grouped(title, table, {"label": label}, measure)
        if unit_of(measure).number_format == ",d":  # a count of none needs no bar
            card.rows = [row for row in card.rows if row[measure] != 0]
        card.rows.sort(key=lambda row: (row["label"] == OTHER, -float(row[measure] or 0)))
        if fewest_runs > 1 and any(row["label"] == OTHER for row in card.rows):
            card.note = f"What was written in fewer than {fewest_runs} runs counts as “{OTHER}”."
        return self._as_bars(card, measure, axis, absent)

    def stacks(
        self,
        title: str,
        table: str,
        parts: Mapping[str, Callable[[Row], Any]],
        measure: str,
        axis: str,
        absent: str,
    ) -> Card:
        card = self._grouped(
            title, table, {"label": self._label(table, MOST_BARS, "count(*)")}, measure
        )
        card.rows = [row for row in card.rows if any(part(row) for part in parts.values())]
        card.rows.sort(
            key=lambda row: (row["label"] == OTHER, -sum(part(row) or 0 for part in parts.values()))
        )
        unit = unit_of("cost" if table == "cost" else "runs")
        for row in card.rows:
            amounts = {name: part(row) for name, part in parts.items() if part(row)}
            details = [f"{name}: {unit.show(amount)}" for name, amount in amounts.items()]
            details += detail_of(row, "cost_usd" if table == "cost" else measure)
            point = self._add_row(card, self._caption(row, measure, details), row, measure)
            card.points += [
                point
                | {"part": name, "value": float(amount), "order": order, "is_first": order == 0}
                for order, (name, amount) in enumerate(amounts.items())
            ]
        return self._finished(card, charts.stacks(axis, unit.number_format, tuple(parts)), absent)

    def lines(
        self,
        title: str,
        table: str,
        measure: str,
        axis: str,
        absent: str,
        weight: str | None = None,
        bucket: Bucket | None = None,
    ) -> Card:
        """One line for all, or with `weight` one each for the heaviest few."""
        bucket = bucket or self._measures.bucket
        label = self._label(table, MOST_LINES, weight) if weight else "'all'"
        card = self._grouped(title, table, {"label": label} | period_key(bucket), measure)
        if card.rows and not (dated := [row for row in card.rows if row["period"]]):
            absent = "The runs have no timestamps, so nothing can be shown over time."
        card.rows = dated if card.rows else []
        card.rows.sort(key=lambda row: row["label"] == OTHER)
        divisor, axis = _scaled(card.rows, measure, axis)
        for row in card.rows:
            when = period_name(row["period"], bucket)
            name = f"{self._text(row['label'])} {when}" if weight else when[0].upper() + when[1:]
            caption = self._caption(row, measure, detail_of(row, measure))._replace(name=name)
            point = self._add_row(card, caption, row, measure, divisor)
            card.points.append(point | {"period": row["period"].isoformat()})
        spec = charts.lines(axis, unit_of(measure).number_format, bucket, weight is not None)
        return self._finished(card, spec, absent)

    def comparison(self, title: str, table: str, absent: str) -> Card:
        subject, keys = COMPARISONS[table], TABLES[table].keys
        rows = [row for row in self.rows(table, keys) if row["verdict"] != ALONE]
        most_used = {id(row) for row in sorted(rows, key=lambda row: -row["runs"])[: 2 * MOST_BARS]}
        card = self._card(title, table, keys, [row for row in rows if id(row) in most_used], "cost")
        if len(rows) > len(card.rows):
            card.note += f" The {len(card.rows)} most used of {len(rows):,} are shown."
        for row in card.rows:
            row["label"] = f"{row['workflow'] or UNNAMED}: {row[subject]}"
        measure, axis = "cost_per_accepted", "Dollars per accepted outcome"
        for row in card.rows:
            details = [row["verdict"], *_acceptance(row), *detail_of(row, measure)]
            point = self._add_row(card, self._caption(row, measure, details), row, measure)
            is_muted = row["verdict"] not in (CHEAPEST, DEARER, UNCLEAR)
            text = row["verdict"] if is_muted else f"{point['text']}, {row['verdict']}"
            card.points.append(point | {"is_muted": is_muted, "text": text})
        return self._finished(card, charts.bars(axis, unit_of(measure).number_format), absent)

    def listing(
        self,
        title: str,
        table: str,
        columns: Mapping[str, str],
        order: str,
        least: int,
        absent: str,
    ) -> Card:
        query = f"from ({self._measures.query(table)}) where coalesce({order}, {least}) >= {least}"
        rows = self._measures.database.rows(
            f"select *, count(*) over () as listed {query}"
            f" order by {order} desc nulls last, 1 limit {MOST_BARS}"
        )
        card = Card(
            title, table=table, keys=TABLES[table].keys, rows=rows, columns=list(columns.values())
        )
        card.cells = [
            [shortened(in_words(row, name), 160) for name in columns]
            for row in map(self._mask.row, rows)
        ]
        card.absent = None if rows else absent
        if rows and rows[0]["listed"] > len(rows):
            card.note = f"The first {len(rows)} of {rows[0]['listed']:,}."
        return card

    def _once(self, ask: Callable[..., Any], *arguments: Any) -> Any:
        question = (ask.__name__, repr(arguments))
        if question not in self._answers:
            self._answers[question] = ask(*arguments)
        return self._answers[question]

    def _label(self, table: str, most: int, weight: str, fewest_runs: int = 1) -> str:
        key = _LABELS.get(table, next(iter(TABLES[table].keys.values())))
        label: str = self._once(
            self._measures.top, table, f"nullif({key}, '')", most, weight, fewest_runs
        )
        return label

    def _text(self, text: str, width: int = 80) -> str:
        return printable(shortened(self._mask(text), width))

    def _grouped(self, title: str, table: str, keys: Mapping[str, str], measure: str) -> Card:
        return self._card(title, table, keys, self.rows(table, keys), measure)

    def _card(
        self, title: str, table: str, keys: Mapping[str, str], rows: list[Row], measure: str
    ) -> Card:
        is_money = "cost" in measure or measure == "undelivered_share"
        unpriced = is_money and sum(row["unpriced_calls"] for row in rows)
        ungraded = measure == "undelivered_share" and sum(row["ungraded_runs"] for row in rows)
        notes = (
            unpriced and f"Leaves out {counted(unpriced, 'unpriced call')}.",
            ungraded
            and f"The share leaves out {counted(ungraded, 'imported run')} with no outcome.",
        )
        note = " ".join(each for each in notes if each)
        return Card(title, note, table=table, keys=keys, rows=[dict(row) for row in rows])

    def _caption(self, row: Row, measure: str, details: list[str]) -> Caption:
        figure = _why_none(row) if row[measure] is None else in_words(row, measure)
        return Caption(self._text(row["label"]), figure, details)

    def _add_row(
        self, card: Card, caption: Caption, row: Row, measure: str, divisor: float = 1
    ) -> Row:
        """Add the next row to the card's table of figures, and return its point."""
        card.cells.append([caption.name, caption.figure, "; ".join(caption.details)])
        ends = {"value": measure, "low": f"{measure}_low", "high": f"{measure}_high"}
        return {
            **{
                end: None if row.get(key) is None else round(float(row[key]) / divisor, 9)
                for end, key in ends.items()
            },
            "place": len(card.cells) - 1,
            "label": self._text(row["label"]),
            "text": caption.figure,
            "tooltip": "\n".join([f"{caption.name}: {caption.figure}", *caption.details]),
            "is_first": True,
        }

    def _as_bars(self, card: Card, measure: str, axis: str, absent: str) -> Card:
        divisor, axis = _scaled(card.rows, measure, axis)
        for row in card.rows:
            caption = self._caption(row, measure, detail_of(row, measure))
            point = self._add_row(card, caption, row, measure, divisor)
            card.points.append(point | {"is_muted": row["label"] == OTHER})
        return self._finished(card, charts.bars(axis, unit_of(measure).number_format), absent)

    def _finished(self, card: Card, spec: dict[str, Any], absent: str) -> Card:
        """A chart of nothing, or of only zeros, gives way to a sentence."""
        if any(point["value"] for point in card.points):
            card.spec, card.columns = spec, ("", "Figure", "Basis")
        else:
            card.absent, card.points, card.cells = absent, [], []
        return card


def _why_none(row: Row) -> str:
    if row.get("accepted") != 0:
        return "not recorded"
    return "outcome not known" if row.get("ungraded_runs") else "nothing accepted"


def _acceptance(row: Row) -> list[str]:
    return [
        f"{in_words(row, 'acceptance')} of {counted(row['runs'], 'run')} accepted",
        f"{in_words(row, 'first_pass_acceptance')} at the first try",
        *([f"{row['mixed_runs']:,} also used another"] if row["mixed_runs"] else []),
    ]


def measures_of(measures: Measures, table: str) -> list[str]:
    """The table's columns that can be charted."""
    columns = measures.database.rows(f"describe {measures.query(table, {})}")
    numbers = (
        c["column_name"] for c in columns if c["column_type"].startswith(("BIGINT", "HUGEINT", "D"))
    )
    return [name for name in numbers if not name.endswith(("_low", "_high"))]


def _scaled(rows: list[Row], measure: str, axis: str) -> tuple[float, str]:
    """An axis of time is in the unit that suits its longest value."""
    if not measure.endswith("_s"):
        return 1, axis
    longest = max((abs(row[measure] or 0) for row in rows), default=0)
    return next(
        (size, f"{axis}, in {name}") for least, size, name in _TIME_UNITS if longest >= least
    )
