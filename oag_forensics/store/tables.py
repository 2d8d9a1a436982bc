"""The tables that controls, metrics and investigations read. Each is built on first use."""

import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import count

import duckdb

from oag_forensics.policy import Policy
from oag_forensics.store.columns import select_list
from oag_forensics.store.credential_search import find_credentials_in
from oag_forensics.store.database import Database, Parameters, script
from oag_forensics.store.failures import create_failures
from oag_forensics.store.masking import Mask
from oag_forensics.store.pages import Page, RowType, check_bounds
from oag_forensics.store.people import create_people
from oag_forensics.store.policies import create_policies
from oag_forensics.store.sources import RECORDS_MACRO


class Tables:
    """Each property builds its tables and those that they need, and returns the database."""

    def __init__(self, database: Database, policies: list[Policy]) -> None:
        self.database, self.policies = database, policies
        self._built: set[str] = set()
        self._owners: dict[str, weakref.ref[object]] = {}
        self._numbers = count(1)

    @property
    def events(self) -> Database:
        """Builds `events` and `runs`, and the macros that define an action and an attempt."""

        def build(database: Database) -> None:
            database.run(script(__package__, "events").format(fields=select_list()))
            database.run(RECORDS_MACRO)
            database.run(script(__package__, "actions"))

        return self.once("events", build)

    @property
    def trusted(self) -> Database:
        """Builds the policy tables, `people`, and the tables of `trusted.sql`."""

        def build(_: Database) -> None:
            create_policies(self.events, self.policies)
            self.database.run(script(__package__, "trusted"))
            create_people(self.database)

        return self.once("trusted", build)

    @property
    def failures(self) -> Database:
        """Builds `failures`: each failed call, gate and run, with its incident signature."""
        mask = self.mask  # not under the database's lock, which a search in progress waits for
        return self.once("failures", lambda _: create_failures(self.events, mask))

    @cached_property
    def mask(self) -> Mask:
        """Builds `credentials`, and returns the mask that hides them."""
        return find_credentials_in(self.database)

    @contextmanager
    def building_mask(self) -> Iterator[None]:
        """Search for credentials in another thread, while the block's SQL leaves a core idle."""
        with ThreadPoolExecutor(1) as background:
            search = background.submit(lambda: self.mask)
            yield
            search.result()

    def page(
        self,
        row_type: type[RowType],
        query: str,
        parameters: Parameters = None,
        *,
        limit: int | None,
        offset: int,
    ) -> Page[RowType]:
        """One page of a query's rows, with credentials masked.

        The query must order its rows fully, and its columns must be the fields of `row_type`.
        A `limit` of None gives all the rows.
        """
        check_bounds(limit, offset)
        bounds = f"offset {offset}" if limit is None else f"limit {limit} offset {offset}"
        rows = self.events.rows(f"from ({query}) {bounds}", parameters)
        is_whole_list = not offset and len(rows) != limit
        total = (
            len(rows)
            if is_whole_list
            else self.database.value(f"select count(*) from ({query})", parameters)
        )
        return Page(row_type, [row_type(**self.mask.row(row)) for row in rows], total, offset)

    def copy_runs(self, run_ids: Collection[str], schema: str) -> "Tables":
        """Copy these runs' rows of `events` and `runs` to a schema, and build other tables there.

        The same SQL then runs on only these runs. To read the whole ledger, it names `main`.
        """
        for table in ("events", "runs"):
            rows = f"from {table} where run_id in (select unnest(?::text[]))"
            self.events.run(f"create table {schema}.{table} as {rows}", [list(run_ids)])
        copy = Tables(_SchemaFirst(self.database, schema), self.policies)
        copy.once("events", lambda database: database.run(script(__package__, "actions")))
        return copy

    def once(self, name: str, build: Callable[[Database], object]) -> Database:
        """Call `build` unless a group of tables with this name has been built already."""
        with self.database.exclusive():
            if name not in self._built:
                build(self.database)
                self._built.add(name)
        return self.database

    def schema_for(self, owner: object, kind: str) -> str:
        """Create a schema for the tables of one result, and return its name."""
        # Schemas whose owners were garbage-collected are dropped here rather than in a finalizer,
        # because a finalizer could run in the middle of another query.
        with self.database.exclusive():
            for name in [name for name, held in self._owners.items() if held() is None]:
                self.database.run(f"drop schema if exists {name} cascade")
                del self._owners[name]
            name = f"{kind}_{next(self._numbers)}"
            self.database.run(f"create schema {name}")
            self._owners[name] = weakref.ref(owner)
        return name


class _SchemaFirst(Database):
    """A view of a database that creates tables in one schema, and looks there before `main`."""

    def __init__(self, database: Database, schema: str) -> None:
        self._database, self._schema = database, schema

    @contextmanager
    def exclusive(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._database.exclusive(), self.cursor() as cursor:
            yield cursor

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self._database.cursor().execute(f"set search_path = '{self._schema},main'")
