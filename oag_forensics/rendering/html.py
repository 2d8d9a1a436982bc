"""Results as HTML. Templates escape every value, so ledger text stays text."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oag_forensics._util.text import counted, printable, shortened, utc

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # `verify` needs no HTML

    environment = Environment(
        loader=FileSystemLoader(sorted(Path(__file__).parent.parent.glob("*/templates"))),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters |= {
        "counted": counted,
        "utc": utc,
        "commas": "{:,}".format,
        "short": lambda text, width=200: text and printable(shortened(text, width)),
    }
    return environment
