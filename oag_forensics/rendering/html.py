"""Results as HTML. Templates escape each value, so text from a ledger cannot become markup."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oag_forensics._util.text import counted, printable, shortened, utc
from oag_forensics.rendering.formatting import table_cells

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    """Fill in a template from the `templates` folder of any feature."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> "Environment":
    import jinja2  # noqa: PLC0415 (slow to import)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(sorted(Path(__file__).parent.parent.glob("*/templates"))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters |= {
        "cells": table_cells,
        "counted": counted,
        "utc": utc,
        "commas": "{:,}".format,
        "short": lambda text, width=200: text and printable(shortened(text, width)),
    }
    return environment
