"""Reading controls from SQL files. Built-in controls and the user's own have the same form."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import duckdb

from oag_forensics._util.files import StrPath, read_text
from oag_forensics.errors import InputError
from oag_forensics.store.database import script

# The files in sql/controls that every audit runs, in the order in which they are shown.
FAMILIES = ("approvals", "permissions", "workflow", "effects", "models", "record")
_OWN_FAMILY = "own"
_HEADER = re.compile(
    r"^[ \t]*--[ \t]*(control|objective|population|unit|needs):[ \t]*(.*?)[ \t]*$\n?", re.M | re.I
)
# Headers come in any order, so a control includes the headers just above its `-- control:` line.
_CONTROL_START = re.compile(
    r"^(?:[ \t]*--[ \t]*(?:objective|population|unit|needs):.*\n\s*)*[ \t]*--[ \t]*control:",
    re.M | re.I,
)


@dataclass(frozen=True)
class Control:
    code: str
    family: str
    objective: str
    population: str
    unit: str  # what one item is called in messages
    sql: str
    needs_policy: bool

    @property
    def is_own(self) -> bool:
        """Whether the user wrote it."""
        return self.family == _OWN_FAMILY


def built_in_controls(*families: str) -> list[Control]:
    return [control for family in families for control in _read_family(family)]


def read_controls(path: StrPath) -> list[Control]:
    """The user's own controls in one file."""
    path = Path(path).expanduser()
    try:
        controls = _parse(read_text(path, "control"), _OWN_FAMILY, default_code=path.stem)
    except (duckdb.Error, ValueError) as error:
        raise InputError(f"the control {path}: {str(error).splitlines()[0]}") from None
    if not controls:
        raise InputError(f"the control {path} holds no query")
    return controls


@cache
def _read_family(family: str) -> list[Control]:
    return _parse(script(__package__, f"controls/{family}"), family, default_code=family)


def _parse(text: str, family: str, default_code: str) -> list[Control]:
    controls = []
    starts = [found.start() for found in _CONTROL_START.finditer(text)]
    for start, end in pairwise([0, *starts, len(text)]):
        block = text[start:end]
        headers = {name.lower(): value for name, value in _HEADER.findall(block)}
        sql = _HEADER.sub("", block).strip()
        statements = [statement.type for statement in duckdb.extract_statements(sql)]
        if not statements and not headers:
            continue
        if statements != [duckdb.StatementType.SELECT]:
            raise ValueError("each control must be exactly one SELECT query")
        control = Control(
            code=headers.get("control", default_code),
            family=family,
            objective=headers.get("objective", "No objective is stated."),
            population=headers.get("population", "The rows of the query."),
            unit=headers.get("unit") or "item",
            sql=sql,
            needs_policy=headers.get("needs") == "policy",
        )
        controls.append(control)
    return controls
