"""The findings and the runs' verdicts, as paged lists."""

from dataclasses import dataclass

from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError
from oag_forensics.store.pages import Page
from oag_forensics.store.tables import Tables
from oag_forensics.verify.findings import VERDICT_OF

_RUN_VERDICTS = """
select run_id, verdict from run_verdicts
order by verdict = 'broken' desc, verdict = 'unproven' desc, run_id
"""


@dataclass(frozen=True)
class Finding:
    """A fault or a doubt that verification found. Pass `record` to `Case.record` for its line."""

    code: str
    verdict: str
    run_id: str | None
    sequence: int | None
    file: str | None
    line: int | None
    message: str
    record: int | None


@dataclass(frozen=True)
class RunVerdict:
    run_id: str
    verdict: str


def list_findings(
    tables: Tables, code: str | None, limit: int | None, offset: int
) -> Page[Finding]:
    # A misspelt code would otherwise give an empty list, which looks like a clean result.
    if code is not None and code not in VERDICT_OF:
        raise InputError(f"no finding has the code {code!r}{did_you_mean(code, VERDICT_OF)}")
    query = "from findings where $1 is null or code = $1 order by rowid"
    return tables.page(Finding, query, [code], limit=limit, offset=offset)


def list_verdicts(tables: Tables, limit: int | None, offset: int) -> Page[RunVerdict]:
    return tables.page(RunVerdict, _RUN_VERDICTS, limit=limit, offset=offset)
