"""A private DuckDB database, and a scratch folder that is removed when it closes."""

import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import duckdb
import orjson

from oag_forensics._util.scratch import Scratch
from oag_forensics.errors import InputError
from oag_forensics.ledger.times import TIME_PATTERN

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
Parameters = Sequence[object] | Mapping[str, object] | None

EVIDENCE_CATALOG = "memory"  # DuckDB's name for the database that it starts with
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,  # DuckDB would download them
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,  # CREATE SECRET would write a file
    "python_enable_replacements": False,  # a table name must never find a local variable
    "enable_external_file_cache": False,  # the operating system already caches our files
    "memory_limit": "2GB",  # past this DuckDB spills to the scratch folder
    "threads": min(os.cpu_count() or 1, 8),  # each thread needs its share of that memory
}
_MACROS = f"""
set global TimeZone = 'UTC';
set enable_progress_bar = false;
create macro as_time(text) as case when regexp_full_match(text, '{TIME_PATTERN}') and text >= '0001'
    then try_cast(upper(if(text[18] = '6', text[:17] || '59' || text[20:], text)) as timestamptz)
end;
create macro utc(moment) as strftime(moment, '%Y-%m-%d %H:%M:%S UTC');
"""
# Settings are shared by every connection, and even a SELECT can call a function that changes one.
# Logging stays changeable, because the audit uses the log to see which files a control reads.
_LOCK_SETTINGS = """
set allowed_configs = [
    'enable_logging', 'enabled_log_types', 'logging_level', 'logging_mode', 'threads'
];
set lock_configuration = true;
"""


def script(package: str, name: str) -> str:
    """The text of `sql/NAME.sql` in one of our packages."""
    return (files(package) / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def literal(text: object) -> str:
    """Quote text for the few places where DuckDB takes no parameter, such as in a view."""
    return "'" + str(text).replace("'", "''") + "'"


class Database:
    """One case's database. Its methods are safe to call from several threads."""

    def __init__(self) -> None:
        scratch = Scratch()
        self.scratch = scratch.path
        self._lock = threading.RLock()  # widgets call from other threads than cells do
        spill = {"temp_directory": str(self.scratch / "spill")}
        self._connection = duckdb.connect(config=_SETTINGS | spill)
        self.close = weakref.finalize(self, _discard, self._connection, scratch)
        self.run(_MACROS + _LOCK_SETTINGS)

    @contextmanager
    def exclusive(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._lock:
            if not self.close.alive:
                raise InputError("this case is closed; load the ledger again")
            yield self._connection

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A new connection to this database, which the caller must close."""
        with self.exclusive() as connection:
            return connection.cursor()

    def run(self, sql: str, parameters: Parameters = None) -> None:
        with self.exclusive() as connection:
            connection.execute(sql, parameters)

    def rows(self, sql: str, parameters: Parameters = None) -> list[Row]:
        return list(self.stream(sql, parameters))

    def stream(self, sql: str, parameters: Parameters = None) -> Iterator[Row]:
        with self.cursor() as cursor:
            names = [column[0] for column in cursor.execute(sql, parameters).description]
            while batch := cursor.fetchmany(10_000):
                yield from (dict(zip(names, values, strict=True)) for values in batch)

    def value(self, sql: str, parameters: Parameters = None) -> Any:
        [row] = self.rows(sql, parameters)
        [value] = row.values()
        return value

    def create(self, table: str, columns: Mapping[str, str], rows: Sequence[object]) -> None:
        """Create a table from Python rows. `columns` maps each name to its SQL type."""
        # One JSON parameter is far faster than one parameter for each value.
        self.run(
            f"create or replace table {table} as select unnest(from_json(?, ?), max_depth := 2)",
            [orjson.dumps(rows, default=str).decode(), orjson.dumps([columns]).decode()],
        )

    def frame(self, sql: str, parameters: Parameters = None) -> "pd.DataFrame":
        from oag_forensics.store.frames import to_frame  # noqa: PLC0415 (pandas is slow to import)

        with self.exclusive() as connection:
            return to_frame(connection.sql(sql, params=parameters))


def _discard(connection: duckdb.DuckDBPyConnection, scratch: Scratch) -> None:
    connection.close()
    scratch.remove()
