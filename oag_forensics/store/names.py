"""The names that a user can filter a ledger by."""

from typing import Literal

from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError
from oag_forensics.ledger.credentials import REDACTED
from oag_forensics.store.filters import Names, as_names
from oag_forensics.store.pages import check_bounds
from oag_forensics.store.tables import Tables

NameKind = Literal["workflow", "tenant", "model"]

_SOURCES = {
    "workflow": "runs",
    "tenant": "runs",
    "model": "(from events where type in ('model.completed', 'model.failed'))",
}


def most_frequent_names(tables: Tables, kind: NameKind, limit: int) -> list[str]:
    if kind not in _SOURCES:
        raise InputError(f"ask for the names of one of {', '.join(_SOURCES)}, not {kind!r}")
    check_bounds(limit, 0)
    query = f"""
        select {kind} as name from {_SOURCES[kind]} where name is not null
        group by name order by count(*) desc, name limit ?
    """
    return sorted(tables.mask(row["name"]) for row in tables.events.rows(query, [limit]))


def known_names(tables: Tables, given: Names, noun: str, column: str, table: str) -> list[str]:
    """The given names as a list. Raises `InputError` for one that `table.column` lacks.

    A filter on a misspelt name would otherwise select nothing, and look like a clean result.
    A name that was shown with a credential masked is replaced by the name that it stands for.
    """
    database = tables.events
    known = f"select distinct {column} as name from {table} where name is not null"
    names = [unmasked_name(tables, name, known) for name in as_names(given)]
    absent = f"select unnest(?::text[]) as name except select {column} from {table}"
    for row in database.rows(absent, [names]) if names else ():
        nearest = database.rows(
            f"{known} order by jaro_winkler_similarity(lower(name), lower(?)) desc limit 5",
            [row["name"]],
        )
        hint = did_you_mean(row["name"], (tables.mask(each["name"]) for each in nearest))
        raise InputError(f"the ledger has no {noun} {row['name']!r}{hint}")
    return names


def unmasked_name(tables: Tables, name: str, known: str) -> str:
    """If `name` holds a masked credential, the `name` in the query `known` that it stands for."""
    if REDACTED not in str(name):
        return name
    candidates = (row["name"] for row in tables.events.stream(known))
    matching = [each for each in candidates if name in (each, tables.mask(each))]
    if len(matching) > 1 and name not in matching:
        raise InputError(
            f"several names are masked as {name!r}; find the exact one with `case.sql`"
        )
    return matching[0] if len(matching) == 1 else name
