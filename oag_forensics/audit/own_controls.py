"""Running a user's own control, and hashing every file that it reads for the workpaper.

DuckDB's file-system log says which files a query opened, even if it computed their names.
A query that reads a source which that log misses, such as another database, is refused. Its plan
shows such sources.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from oag_forensics.errors import InputError
from oag_forensics.ledger.discovery import LedgerFile
from oag_forensics.ledger.reader import FileReader
from oag_forensics.store.database import EVIDENCE_CATALOG, Database
from oag_forensics.verify.chunks import FileRead

_FILE_READERS = ("READ_CSV", "READ_JSON", "READ_NDJSON", "READ_PARQUET", "PARQUET_SCAN")
_WHOLE_FILE_READERS = ("READ_TEXT", "READ_BLOB")
_GENERATORS = ("RANGE", "GENERATE_SERIES", "REPEAT", "UNNEST", "JSON_EACH", "JSON_TREE")
_START_LOG = """
call truncate_duckdb_logs();
set logging_level = 'trace';
set logging_mode = 'enable_selected';
set enabled_log_types = 'FileSystem';
set enable_logging = true;
"""
_STOP_LOG = "set enable_logging = false; call truncate_duckdb_logs()"
_OPENED_FILES = """
select distinct message ->> 'path' from duckdb_logs
where type = 'FileSystem' and (message ->> 'op') = 'OPEN' order by all
"""


def run_own_control(database: Database, sql: str, table: str) -> list[FileRead]:
    """Store the rows of the SELECT query `sql` as `table`, and return the files that it read."""
    try:
        with database.exclusive() as connection, connection.cursor() as cursor:
            # As a view, the query cannot delete rows or write a file from a WITH clause.
            cursor.execute(f"create temp view own_control as\n{sql}")
            if not (paths := _run(cursor, table, database.scratch)):
                return []
            # The first run only shows which files are read. The rows that count come from a second
            # run, and the files are hashed before and after it.
            before = [_file_state(path) for path in paths]
            if _run(cursor, table, database.scratch) != paths:
                raise InputError("a file was added or removed while it ran; audit again")
            for path, state in zip(paths, before, strict=True):
                if _file_state(path) != state:
                    raise InputError(f"{path} changed while it was read; audit again")
            return [file for file, _ in before]
    except (duckdb.ProgrammingError, duckdb.DataError):
        raise  # a mistake in the query, which needs no advice about files
    except duckdb.Error as error:
        advice = "A control reads only local files, and cannot read a URL"
        raise InputError(f"{str(error).splitlines()[0]}. {advice}") from None


def _run(cursor: duckdb.DuckDBPyConnection, table: str, scratch: Path) -> list[Path]:
    """Fill `table`, and return the files that this opened, apart from our own scratch files."""
    [(_, plan)] = cursor.execute("explain (format json) from own_control").fetchall()
    for step in _plan_steps(json.loads(plan)):
        _check_source(step)
    cursor.execute(_START_LOG)
    try:
        cursor.execute(f"create or replace table {table} as from own_control")
        opened = [Path(path) for (path,) in cursor.execute(_OPENED_FILES).fetchall()]
    finally:
        cursor.execute(_STOP_LOG)
    return [path for path in opened if not path.resolve().is_relative_to(scratch.resolve())]


def _plan_steps(operators: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for operator in operators:
        yield operator["extra_info"]
        yield from _plan_steps(operator["children"])


def _check_source(step: dict[str, Any]) -> None:
    table, function = step.get("Table"), step.get("Function")
    if table and not table.startswith(f"{EVIDENCE_CATALOG}."):
        raise InputError(f"{table} is not part of the evidence; save it as a file, and read that")
    if function in _WHOLE_FILE_READERS:
        # Unlike the other readers, these accept a name that matches no file, and do not open a
        # file unless its content is selected.
        if step["Estimated Cardinality"] == "0":
            raise InputError(f"{function.lower()} finds no file; name a local file, not a URL")
        if "content" not in step.get("Projections", ()):
            raise InputError(
                f"{function.lower()} is used without its `content` column; select that column,"
                " or the file cannot be hashed for the workpaper"
            )
    elif function and not function.startswith(_FILE_READERS + _GENERATORS):
        raise InputError(
            f"what {function.lower()} reads cannot be hashed for the workpaper; use read_csv,"
            " read_json, read_parquet or read_text"
        )


def _file_state(path: Path) -> tuple[FileRead, tuple[int, ...]]:
    """The file's hash, and metadata that reveals a file that was changed and then changed back."""
    reader, status = FileReader(LedgerFile.at(path)).hashed(), path.stat()
    metadata = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return FileRead(reader.file.name, reader.size, reader.digest), metadata
