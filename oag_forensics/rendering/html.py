"""Results as HTML. Templates escape every value, so ledger text stays text."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oag_forensics._util.text import counted, printable, shortened, utc

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    """Fill in a template from the `templates` folder of any feature."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> "Environment":
    # Imported late because it is slow to import, and most commands print only text.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # noqa: PLC0415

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
