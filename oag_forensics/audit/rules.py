"""A control: its objective, its population and its SQL. Ours and the user's have one form."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import duckdb

from oag_forensics._util.files import StrPath, read_text
from oag_forensics.errors import InputError
from oag_forensics.store.database import script

FAMILIES = ("1_approvals", "2_permissions", "3_workflow", "4_effects", "5_models", "6_record")
OWN = "own"  # the family of a user's controls
_HEADER = re.compile(
    r"^[ \t]*--[ \t]*(control|objective|population|unit|needs):[ \t]*(.*?)[ \t]*$\n?", re.M | re.I
)
# A control starts with its headers, in any order.
_START = re.compile(
    r"^(?:[ \t]*--[ \t]*(?:objective|population|unit|needs):.*\n\s*)*[ \t]*--[ \t]*control:",
    re.M | re.I,
)


@dataclass(frozen=True)
class Control:
    code: str
    family: str
    objective: str
    population: str
    unit: str  # what one item is called
    sql: str
    needs_policy: bool


@cache
def built_in(*families: str) -> list[Control]:
    return [
        control
        for family in families
        for control in _parse(script(__package__, family), family.rpartition("_")[2], family)
    ]


def read_controls(path: StrPath) -> list[Control]:
    path = Path(path).expanduser()
    try:
        controls = _parse(read_text(path, "control"), OWN, path.stem)
    except (duckdb.Error, ValueError) as error:
        raise InputError(f"the control {path}: {str(error).splitlines()[0]}") from None
    if not controls:
        raise InputError(f"the control {path} holds no query")
    return controls


def _parse(text: str, family: str, default_code: str) -> list[Control]:
    controls = []
    starts = [found.start() for found in _START.finditer(text)]
    for start, end in pairwise([0, *starts, len(text)]):
        block = text[start:end]
        said = {name.lower(): value for name, value in _HEADER.findall(block)}
        sql = _HEADER.sub("", block).strip()
        kinds = [statement.type for statement in duckdb.extract_statements(sql)]
        if not kinds and not said:
            continue
        if kinds != [duckdb.StatementType.SELECT]:
            raise ValueError("a control is one SELECT query")
        control = Control(
            code=said.get("control", default_code),
            family=family,
            objective=said.get("objective", "No objective is stated."),
            population=said.get("population", "The rows of the query."),
            unit=said.get("unit") or "item",
            sql=sql,
            needs_policy=said.get("needs") == "policy",
        )
        controls.append(control)
    return controls
