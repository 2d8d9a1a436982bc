"""The metrics under one filter: any table, grouped as it is defined or in some other way."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, Self, get_args

from oag_forensics.errors import InputError
from oag_forensics.metrics.comparison import judged
from oag_forensics.metrics.definitions import COMPARISONS, TABLES
from oag_forensics.metrics.prices import Price, create_estimates
from oag_forensics.store.database import Database, Row, literal, script
from oag_forensics.store.filters import Period, known_names
from oag_forensics.store.masking import Mask
from oag_forensics.store.tables import Tables

Bucket = Literal["day", "week", "month", "quarter", "year"]
OTHER, UNNAMED = "other", "not recorded"
_MOST_DAYS: dict[Bucket, int] = {"day": 31, "week": 280, "month": 1500}


@dataclass(frozen=True)
class Filter:
    """A run belongs, whole, to the period in which it started and to each model that it used."""

    period: Period = field(default_factory=Period)
    workflows: Sequence[str] = ()
    tenants: Sequence[str] = ()
    models: Sequence[str] = ()

    def __str__(self) -> str:
        named = (("workflow", self.workflows), ("tenant", self.tenants), ("model", self.models))
        return "; ".join(
            [str(self.period), *(f"{noun} {', '.join(names)}" for noun, names in named if names)]
        )

    def masked(self, mask: Mask) -> "Filter":
        """For showing: the names in it are the ledger's."""
        return Filter(self.period, mask(self.workflows), mask(self.tenants), mask(self.models))

    def sql(self, facts: str) -> str:
        tests = [
            self.period.start and f"started_at >= {literal(self.period.start)}",
            self.period.end and f"started_at < {literal(self.period.end)}",
            self.workflows and _among("workflow", self.workflows),
            self.tenants and _among("tenant", self.tenants),
            self.models
            and f"run in (select run from {facts}.calls where {_among('model', self.models)})",
        ]
        return " and ".join(str(test) for test in tests if test) or "true"


@dataclass(frozen=True)
class Measures:
    database: Database
    facts: str
    filter: Filter

    @classmethod
    def of(cls, tables: Tables, prices: tuple[Price, ...], chosen: Filter) -> Self:
        database, facts = tables.trusted, f"facts_{abs(hash(prices))}"

        def build(_: Database) -> None:
            tables.failures.run(f"drop schema if exists {facts} cascade; create schema {facts}")
            create_estimates(database, f"{facts}.estimates", prices)
            database.run(script(__package__, "facts").format(facts=facts))

        tables.once("calls", lambda _: database.run(script(__package__, "calls")))
        tables.once(facts, build)
        known_names(database, chosen.workflows, "workflow", "workflow", "runs")
        known_names(database, chosen.tenants, "tenant", "tenant", "runs")
        known_names(database, chosen.models, "model", "model", "facts.calls")
        return cls(database, facts, chosen)

    def narrowed(self, **changes: Any) -> Self:
        return replace(self, filter=replace(self.filter, **changes))

    def source(self, name: str) -> str:
        """The facts that the table counts, as a FROM clause."""
        table = TABLES[name]
        chosen = (
            f"{self.filter.sql(self.facts)} and {'true' if name == 'replays' else 'not is_replay'}"
        )
        runs = f"(from {self.facts}.runs where {chosen})"
        facts = (
            runs if table.fact == "runs" else f"{self.facts}.{table.fact} join {runs} using (run)"
        )
        return f"(from {facts} where {table.where})"

    def query(self, name: str, keys: Mapping[str, str] | None = None) -> str:
        keys = TABLES[name].keys if keys is None else keys
        columns = "".join(f"{sql} as {key}, " for key, sql in keys.items())
        places = ", ".join(str(place) for place in range(1, len(keys) + 1))
        grouped = f"group by {places} order by {places}" if keys else ""
        return f"select {columns}{TABLES[name].measures} from {self.source(name)} {grouped}"

    def rows(self, name: str, keys: Mapping[str, str] | None = None) -> list[Row]:
        rows = self.database.rows(self.query(name, keys))
        return judged(rows) if name in COMPARISONS else rows

    def table(self, name: str, by: Bucket | None = None) -> list[Row]:
        return self.rows(name, keys_of(name, by))

    def total(self, name: str) -> Row:
        return self.database.rows(self.query(name, {}))[0]

    def top(self, name: str, label: str, most: int, weight: str, fewest_runs: int = 1) -> str:
        """SQL for `label`. Values that are light, or of too few runs, become "other"."""
        label = f"coalesce({label}, '{UNNAMED}')"
        is_rare = (
            f"count(distinct run) < {fewest_runs} and label <> '{UNNAMED}'"
            if fewest_runs > 1
            else "false"
        )
        found = self.database.rows(
            f"select {label} as label, {is_rare} as is_rare from {self.source(name)} group by 1"
            f" order by is_rare, {weight} desc nulls last, 1 limit {most + 2}"
        )
        common = [row["label"] for row in found if not row["is_rare"]]
        if len(common) == len(found) <= most + 1:
            return label
        return f"if({_among(label, common[:most])}, {label}, '{OTHER}')"

    def runs_behind(self, name: str, keys: Mapping[str, str], row: Row) -> tuple[str, list[object]]:
        """The query for the runs that one row of a grouped table counts."""
        tests = " and ".join(f"({sql}) is not distinct from ?" for sql in keys.values()) or "true"
        query = f"""
            select run_id, workflow, tenant, started_at, outcome, first_model as model,
                   run_accepted as accepted, run_cost as cost_usd, run_unpriced as unpriced_calls
            from {self.facts}.runs where run in (select run from {self.source(name)} where {tests})
            order by started_at, run_id
        """
        return query, [row[key] for key in keys]

    @cached_property
    def span(self) -> tuple[datetime, datetime] | None:
        """When the first and the last of the runs started."""
        [row] = self.database.rows(
            f"select min(started_at) a, max(started_at) b from {self.source('runs')}"
        )
        return row["a"] and (row["a"], row["b"])

    @property
    def bucket(self) -> Bucket:
        days = (self.span[1] - self.span[0]).days if self.span else 0
        return next((bucket for bucket, most in _MOST_DAYS.items() if days <= most), "year")

    @cached_property
    def undated_runs(self) -> int:
        """Runs that no period can hold, because their start has no timestamp."""
        source = self.narrowed(period=Period()).source("runs")
        count: int = self.database.value(f"select count(*) from {source} where started_at is null")
        return count

    @cached_property
    def excluded_runs(self) -> int:
        count: int = self.database.value("select count(*) from runs where not trusted")
        return count


def keys_of(name: str, by: Bucket | None) -> dict[str, str]:
    return (period_key(by) if by else {}) | TABLES[name].keys


def period_key(bucket: Bucket) -> dict[str, str]:
    if bucket not in get_args(Bucket):
        raise InputError(f"`by` is one of {', '.join(get_args(Bucket))}, not {bucket!r}")
    # UTC, but as a time with no zone, which DuckDB truncates many times faster.
    return {"period": f"date_trunc('{bucket}', make_timestamp(epoch_us(started_at)))::date"}


def _among(sql: str, names: Sequence[str]) -> str:
    """As JSON, since a name may hold a NUL, which SQL text cannot."""
    return f"""list_contains(from_json({literal(json.dumps(list(names)))}, '["text"]'), {sql})"""
