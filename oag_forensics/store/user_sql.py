"""The user's own SQL. It can read the evidence, and what it creates is kept apart from it.

DuckDB enforces most of this. The user has a connection and a catalog that the rest of the package
never searches, a transaction can write to one catalog only, and the settings are locked. DuckDB
has no way to allow reading files and forbid writing them, so that is checked before a query runs.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import duckdb

from oag_forensics.errors import InputError
from oag_forensics.store.database import EVIDENCE_CATALOG, Database, Parameters

if TYPE_CHECKING:
    import pandas as pd

_CATALOG = "user_tables"
_ALLOWED = ("SELECT", "CREATE", "MULTI")  # DuckDB turns a PIVOT into several statements
# This function runs its argument on a new connection, outside the user's transaction.
_ESCAPES_TRANSACTION = "json_execute_serialized_sql"
_SHADOWING_TABLES = f"""
select table_name from system.information_schema.tables
where table_catalog <> '{EVIDENCE_CATALOG}'
  and system.main.lower(table_name) in ('events', 'runs', 'findings')
"""


class UserSql:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.exclusive() as connection:
            connection.execute(f"attach if not exists ':memory:' as {_CATALOG}")
            self._connection = database.cursor()
        self._connection.execute(f"set search_path = '{_CATALOG}.main,{EVIDENCE_CATALOG}.main'")

    def frame(self, sql: str, parameters: Parameters) -> "pd.DataFrame":
        """Run each statement and return the last one's result. Only that one takes parameters."""
        from oag_forensics.store.frames import to_frame  # noqa: PLC0415 (pandas is slow to import)

        with self._database.exclusive():
            statements = self._connection.extract_statements(sql)
            for statement in statements:
                self._check(statement)
            frame = to_frame(None)
            for number, statement in enumerate(statements, 1):
                values = parameters if number == len(statements) else None
                with self._writing_only_own_tables():
                    frame = to_frame(self._connection.sql(statement.query, params=values))
            return frame

    @contextmanager
    def _writing_only_own_tables(self) -> Iterator[None]:
        # Creating a schema that exists changes nothing, but it counts as a write to the user's
        # catalog. For the rest of the transaction, DuckDB refuses to write to any other.
        self._connection.execute(f"begin; create schema if not exists {_CATALOG}.main")
        try:
            yield
            if shadowing := self._connection.execute(_SHADOWING_TABLES).fetchone():
                raise InputError(
                    f"SQL here only reads the evidence, and {shadowing[0]} is one of its tables;"
                    " give your own table another name"
                )
        except BaseException as error:
            self._connection.rollback()
            if isinstance(error, duckdb.TransactionException):
                raise _refusal("a change to its tables") from error
            raise
        self._connection.commit()

    def _check(self, statement: duckdb.Statement) -> None:
        if statement.type.name == "EXPLAIN":  # EXPLAIN ANALYZE runs the statement that follows it
            statement = self._explained(statement.query)
        if statement.type.name not in _ALLOWED:
            raise _refusal(statement.type.name)
        if _ESCAPES_TRANSACTION in statement.query.lower():
            raise _refusal(_ESCAPES_TRANSACTION)
        # A COPY statement can hide in a WITH clause. To find one, parse the query again with the
        # word misspelt. That breaks the keyword, but not a column, comment or string named "copy".
        try:
            self._connection.extract_statements(re.sub("(?i)copy", "copy_", statement.query))
        except duckdb.ParserException:
            raise _refusal("COPY") from None

    def _explained(self, explain: str) -> duckdb.Statement:
        """The statement after EXPLAIN and its options: the longest suffix that is valid SQL."""
        text = explain.encode()  # DuckDB counts its offsets in bytes
        for offset, _ in duckdb.tokenize(explain):
            with suppress(duckdb.ParserException):
                for statement in self._connection.extract_statements(text[offset:].decode()):
                    if statement.type.name not in ("EXPLAIN", "ANALYZE", "VACUUM"):
                        return statement
        raise _refusal("this EXPLAIN")


def _refusal(what: str) -> InputError:
    return InputError(f"SQL here only reads the evidence, so {what} is refused")
