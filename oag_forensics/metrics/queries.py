"""Turns the table definitions into SQL, and runs it over the runs that a filter selects."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property
from typing import Any, Literal, Self

from oag_forensics._util.text import printable, shortened
from oag_forensics.metrics.comparison import with_verdicts
from oag_forensics.metrics.definitions import COMPARISONS, TABLES, Rate
from oag_forensics.metrics.prices import Price, create_estimates
from oag_forensics.store.database import Database, Row, literal, script
from oag_forensics.store.filters import Names, Period, When, as_names
from oag_forensics.store.names import known_names
from oag_forensics.store.tables import Tables

logger = logging.getLogger(__name__)

TimeBucket = Literal["day", "week", "month", "quarter", "year"]
GroupKeys = Mapping[str, str]  # the name and SQL of each column to group by
# A chart uses the first bucket whose limit covers the runs' dates, or else years.
_MAX_SPAN_DAYS: dict[TimeBucket, int] = {"day": 31, "week": 280, "month": 1500}


@dataclass(frozen=True)
class RunFilter:
    """Selects whole runs: by start time, workflow and tenant, and by any model that they used."""

    period: Period = field(default_factory=Period)
    workflows: Sequence[str] = ()
    tenants: Sequence[str] = ()
    models: Sequence[str] = ()

    @classmethod
    def of(cls, since: When, until: When, workflow: Names, tenant: Names, model: Names) -> Self:
        return cls(Period.of(since, until), as_names(workflow), as_names(tenant), as_names(model))


@dataclass(frozen=True)
class MetricQueries:
    """Queries the tables that `sql/facts.sql` builds in `schema`, under one filter.

    The rows are not masked, because two names could then look the same. Mask any text before a
    user sees it.
    """

    tables: Tables
    schema: str
    filter: RunFilter

    @classmethod
    def of(cls, tables: Tables, prices: tuple[Price, ...], run_filter: RunFilter) -> Self:
        """Build the fact tables, once for each price table, and check the filter's names."""
        with tables.building_mask():
            trusted = tables.trusted
            tables.once("calls", lambda _: trusted.run(script(__package__, "calls")))
        database, schema = tables.failures, f"facts_{abs(hash(prices))}"

        def build_facts(_: Database) -> None:
            database.run(f"drop schema if exists {schema} cascade; create schema {schema}")
            create_estimates(database, f"{schema}.estimates", prices)
            database.run(script(__package__, "facts").format(facts=schema))
            logger.debug("Built the fact tables, with %d of the user's own prices", len(prices))

        tables.once(schema, build_facts)
        run_filter = replace(
            run_filter,
            workflows=known_names(tables, run_filter.workflows, "workflow", "workflow", "runs"),
            tenants=known_names(tables, run_filter.tenants, "tenant", "tenant", "runs"),
            models=known_names(tables, run_filter.models, "model", "model", "facts.calls"),
        )
        return cls(tables, schema, run_filter)

    def with_filter(self, **changes: Any) -> Self:
        return replace(self, filter=replace(self.filter, **changes))

    @cached_property
    def fetch(self) -> Callable[[str], list[Row]]:
        """Runs a query and caches its rows, which many cards share and must not change."""
        return cache(self.tables.database.rows)

    def source_sql(self, table: str) -> str:
        """A subquery for the rows that a table aggregates, each joined to its run."""
        definition, run_filter, period = TABLES[table], self.filter, self.filter.period
        model_calls = f"from {self.schema}.calls where {is_in_sql('model', run_filter.models)}"
        conditions = [
            period.start and f"started_at >= {literal(period.start)}",
            period.end and f"started_at < {literal(period.end)}",
            run_filter.workflows and is_in_sql("workflow", run_filter.workflows),
            run_filter.tenants and is_in_sql("tenant", run_filter.tenants),
            run_filter.models and f"run in (select run {model_calls})",
            "true" if definition.includes_replays else "not is_replay",
        ]
        condition = " and ".join(str(each) for each in conditions if each)
        facts = f"(from {self.schema}.runs where {condition})"
        if definition.source != "runs":
            facts = f"{self.schema}.{definition.source} join {facts} using (run)"
        return f"(from {facts} where {definition.where})"

    def sql(self, table: str, keys: GroupKeys | None = None) -> str:
        """The query for a table, grouped by `keys` or else by the table's own keys."""
        keys = TABLES[table].keys if keys is None else keys
        columns = [_column_sql(*each) for each in (*keys.items(), *TABLES[table].columns.items())]
        positions = ", ".join(str(position) for position in range(1, len(keys) + 1))
        grouping = f"group by {positions} order by {positions}" if keys else ""
        return f"select {', '.join(columns)} from {self.source_sql(table)} {grouping}"

    def rows(self, table: str, keys: GroupKeys | None = None) -> list[Row]:
        rows = self.fetch(self.sql(table, keys))
        return with_verdicts(rows) if table in COMPARISONS else rows

    def total(self, table: str) -> Row:
        return self.fetch(self.sql(table, {}))[0]

    @property
    def first_and_last_start(self) -> tuple[datetime, datetime] | None:
        runs = self.source_sql("runs")
        [row] = self.fetch(f"select min(started_at) earliest, max(started_at) latest from {runs}")
        return (row["earliest"], row["latest"]) if row["earliest"] else None

    @property
    def default_bucket(self) -> TimeBucket:
        """The bucket that gives a readable number of points on a chart of these runs."""
        starts = self.first_and_last_start
        days = (starts[1] - starts[0]).days if starts else 0
        return next((bucket for bucket, limit in _MAX_SPAN_DAYS.items() if days <= limit), "year")

    @property
    def undated_runs(self) -> int:
        """The number of runs that fall in no period, because their start has no timestamp."""
        runs = self.with_filter(period=Period()).source_sql("runs")
        return int(self.fetch(f"select count(*) n from {runs} where started_at is null")[0]["n"])

    @property
    def excluded_runs(self) -> int:
        return int(self.fetch("select count(*) n from runs where not trusted")[0]["n"])

    def masked_text(self, text: str, width: int = 80) -> str:
        # Mask first, because a credential that has been cut short cannot be recognised.
        return printable(shortened(self.tables.mask(text), width))

    def masked_filter_names(self) -> list[str]:
        """The filter apart from its period, such as `["workflow a, b", "tenant c"]`."""
        chosen, mask = self.filter, self.tables.mask
        names = {"workflow": chosen.workflows, "tenant": chosen.tenants, "model": chosen.models}
        return [f"{kind} {', '.join(map(mask, names[kind]))}" for kind in names if names[kind]]


def group_keys(table: str, by: TimeBucket | None) -> dict[str, str]:
    return ({"period": period_sql(by)} if by else {}) | TABLES[table].keys


def period_sql(bucket: TimeBucket) -> str:
    # `make_timestamp` gives the UTC time without a zone, which DuckDB truncates many times faster.
    return f"date_trunc('{bucket}', make_timestamp(epoch_us(started_at)))::date"


def _column_sql(name: str, definition: str | Rate) -> str:
    if isinstance(definition, str):
        return f"{definition} as {name}"
    counts = f"{definition.part}, {definition.whole}"
    interval = f"wilson({counts}, -1) as {name}_low, wilson({counts}, 1) as {name}_high"
    return f"ratio({counts}) as {name}, {interval}"


def is_in_sql(sql: str, names: Sequence[str]) -> str:
    # The names go in as JSON, because a name may hold a NUL character and SQL text cannot.
    return f"""list_contains(from_json({literal(json.dumps(list(names)))}, '["text"]'), {sql})"""
