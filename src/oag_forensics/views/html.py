"""Results as HTML. Templates escape every value, so ledger text stays text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from oag_forensics.database import Database
from oag_forensics.verify.integrity import Integrity
from oag_forensics.verify.statement import Statement
from oag_forensics.views.text import SHOWN_OF_EACH, first_findings
from oag_forensics.words import counted, printable, shortened, utc


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def integrity_html(
    database: Database, result: Integrity, with_findings: bool = True, is_brief: bool = False
) -> str:
    return render(
        "verdict.html",
        result=result,
        statement=Statement.of(result),
        findings=first_findings(database) if with_findings else [],
        is_brief=is_brief,
        shown_of_each=SHOWN_OF_EACH,
    )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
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
