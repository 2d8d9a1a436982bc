"""The names that a user can filter a ledger by."""

from dataclasses import dataclass
from typing import Literal

from oag_forensics.errors import InputError
from oag_forensics.store.tables import Tables

NameKind = Literal["workflow", "tenant", "model"]

_SOURCES = {
    "workflow": "runs",
    "tenant": "runs",
    "model": "(from events where type in ('model.completed', 'model.failed'))",
}


@dataclass(frozen=True)
class _Name:
    name: str


def most_frequent_names(tables: Tables, kind: NameKind, limit: int) -> list[str]:
    if kind not in _SOURCES:
        raise InputError(f"ask for the names of one of {', '.join(_SOURCES)}, not {kind!r}")
    query = f"""
        select {kind} as name from {_SOURCES[kind]} where name is not null
        group by name order by count(*) desc, name
    """
    return sorted(row.name for row in tables.page(_Name, query, limit=limit, offset=0))
