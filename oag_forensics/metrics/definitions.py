"""The tables of `sql/tables.sql`."""

import re
from dataclasses import dataclass, replace

from oag_forensics.store.database import script

_SECTION = re.compile(r"^-- (\w+) by (.+?) from (\w+)(?: where (.+))?\n((?:.+\n)+)", re.MULTILINE)
_RATE = re.compile(r"RATE\((\w+), (\w+), (\w+)\)")
_WITH_INTERVAL = r"ratio(\2, \3) as \1, wilson(\2, \3, -1) as \1_low, wilson(\2, \3, 1) as \1_high"


@dataclass(frozen=True)
class Table:
    keys: dict[str, str]  # a column's name, and what it is in the fact
    fact: str
    where: str
    measures: str


def _read() -> dict[str, Table]:
    tables = {
        name: Table(
            {key: key for key in keys.split(", ")},
            fact,
            where or "true",
            _RATE.sub(_WITH_INTERVAL, sql),
        )
        for name, keys, fact, where, sql in _SECTION.findall(script(__package__, "tables"))
    }
    comparison = tables.pop("comparison")
    for name, subject in COMPARISONS.items():
        tables[name] = replace(
            comparison,
            keys=comparison.keys | {subject: f"first_{subject}"},
            where=comparison.where.replace("SUBJECT", subject),
            measures=comparison.measures.replace("SUBJECT", subject),
        )
    return tables


COMPARISONS = {"model_comparison": "model", "prompt_comparison": "prompt_version"}
TABLES = _read()
