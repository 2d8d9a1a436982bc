"""Matches the different spellings of an actor's name to one person."""

from oag_forensics.ledger.people import person_key
from oag_forensics.store.database import Database

_COLUMNS = {"actor": "text", "person_key": "text", "person": "text"}


def create_people(database: Database) -> None:
    """Create `people`, which maps every spelling of a name (`actor`) to one of them (`person`).

    The keys are made in Python, because DuckDB's `lower` would disagree with the runtime on names
    such as Strauß.
    """
    rows = database.rows("select distinct actor from events order by actor desc")
    spellings: dict[str, str] = {}
    for row in rows:
        row["person_key"] = key = person_key(row["actor"])
        row["person"] = spellings.setdefault(key, row["actor"])
    database.create("people", _COLUMNS, rows)
