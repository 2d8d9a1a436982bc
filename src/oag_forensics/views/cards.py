"""One card of the dashboard: a chart, a table, or the sentence that takes its place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oag_forensics.database import Row
from oag_forensics.errors import InputError
from oag_forensics.metrics.comparison import ALONE, CHEAPEST, DEARER, UNCLEAR
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.measuring import OTHER, UNNAMED, Bucket, Measures, period_key
from oag_forensics.metrics.story import period_name
from oag_forensics.tables.masking import Mask
from oag_forensics.views import charts
from oag_forensics.views.measures import detail_of, in_words, unit_of
from oag_forensics.words import counted, did_you_mean, printable, shortened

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
        self, title: str, table: str, measure: str, axis: str, absent: str, weight: str = "count(*)"
    ) -> Card:
        card = self._grouped(
            title, table, {"label": self._label(table, MOST_BARS, weight)}, measure
        )
        if unit_of(measure).number_format == ",d":  # a count of none needs no bar
            card.rows = [row for row in card.rows if row[measure] != 0]
        card.rows.sort(key=lambda row: (row["label"] == OTHER, -float(row[measure] or 0)))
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
        for place, row in enumerate(card.rows):
            amounts = {name: part(row) for name, part in parts.items() if part(row)}
            details = [f"{name}: {unit.show(amount)}" for name, amount in amounts.items()]
            point = self._point(
                row,
                place,
                measure,
                details + detail_of(row, "cost_usd" if table == "cost" else measure),
            )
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
        for place, row in enumerate(card.rows):
            when = period_name(row["period"], bucket)
            name = f"{self._text(row['label'])} {when}" if weight else when[0].upper() + when[1:]
            point = self._point(row, place, measure, detail_of(row, measure), divisor, name)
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
        self._as_bars(card, "cost_per_accepted", "Dollars per accepted outcome", absent)
        for point, row, cells in zip(card.points, card.rows, card.cells, strict=False):
            rates = [f"{in_words(row, 'acceptance')} of {counted(row['runs'], 'run')} accepted"]
            rates += [f"{in_words(row, 'first_pass_acceptance')} at the first try"]
            rates += [f"{row['mixed_runs']:,} also used another"] * bool(row["mixed_runs"])
            point["is_muted"] = row["verdict"] not in (CHEAPEST, DEARER, UNCLEAR)
            point["text"] = (
                row["verdict"] if point["is_muted"] else f"{point['text']}, {row['verdict']}"
            )
            point["tooltip"] += "".join(f"\n{rate}" for rate in rates)
            cells[2] = "; ".join([row["verdict"], *rates, cells[2]])
        return card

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

    def _label(self, table: str, most: int, weight: str) -> str:
        key = _LABELS.get(table, next(iter(TABLES[table].keys.values())))
        label: str = self._once(self._measures.top, table, f"nullif({key}, '')", most, weight)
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
        note = f"Too low by {counted(unpriced, 'unpriced call')}." if unpriced else ""
        return Card(title, note, table=table, keys=keys, rows=[dict(row) for row in rows])

    def _point(
        self,
        row: Row,
        place: int,
        measure: str,
        details: list[str],
        divisor: float = 1,
        name: str | None = None,
    ) -> Row:
        label, text = self._text(row["label"]), in_words(row, measure)
        if row[measure] is None:
            text = "nothing accepted" if row.get("accepted") == 0 else "not recorded"
        ends = {"value": measure, "low": f"{measure}_low", "high": f"{measure}_high"}
        return {
            **{
                end: None if row.get(key) is None else round(float(row[key]) / divisor, 9)
                for end, key in ends.items()
            },
            "place": place,
            "label": label,
            "text": text,
            "tooltip": "\n".join([f"{name or label}: {text}", *details]),
            "is_first": True,
        }

    def _as_bars(self, card: Card, measure: str, axis: str, absent: str) -> Card:
        divisor, axis = _scaled(card.rows, measure, axis)
        for place, row in enumerate(card.rows):
            point = self._point(row, place, measure, detail_of(row, measure), divisor)
            card.points.append(point | {"is_muted": row["label"] == OTHER})
        return self._finished(card, charts.bars(axis, unit_of(measure).number_format), absent)

    def _finished(self, card: Card, spec: dict[str, Any], absent: str) -> Card:
        """A chart of nothing, or of only zeros, gives way to a sentence."""
        if not any(point["value"] for point in card.points):
            card.absent, card.points = absent, []
            return card
        card.spec, card.columns = spec, ("", "Figure", "Basis")
        for point in card.points:
            if point["is_first"]:
                heading, *details = point["tooltip"].split("\n")
                card.cells.append(
                    [heading.removesuffix(f": {point['text']}"), point["text"], "; ".join(details)]
                )
        return card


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
