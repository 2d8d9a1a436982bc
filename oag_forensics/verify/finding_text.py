"""The first few findings of each code as lines of text. The audit uses this for exceptions too."""

from collections.abc import Iterator

from oag_forensics._util.text import counted, shortened
from oag_forensics.store.database import Database, Row
from oag_forensics.verify.causes import by_cause

SHOWN_OF_EACH = 5


def first_findings(database: Database, table: str = "findings") -> list[Row]:
    """The first few findings of each code, with `of_kind`, the number that have that code.

    Findings that share a cause count as one row, which lists the first few of its `runs`.
    """
    return database.rows(
        f"""
        with causes as ({by_cause(table)}),
        kinds as (select code, count(*) as of_kind, min(position, {SHOWN_OF_EACH}) as shown
                  from causes group by code)
        select causes.* replace (runs[:{SHOWN_OF_EACH}] as runs), of_kind
        from causes join kinds using (code)
        where list_contains(shown, position) order by shown[1], position
        """
    )


def finding_lines(findings: list[Row]) -> Iterator[str]:
    for number, finding in enumerate(findings, 1):
        runs = finding.get("runs") or []
        where = counted(finding["run_count"], "run") if runs else place_of(finding)
        yield f"  {finding['code']}  {where}".rstrip()
        yield f"      {finding['message']}"
        yield from (f"        {run}" for run in runs)
        if runs and (others := finding["run_count"] - len(runs)) > 0:
            yield f"        … and {counted(others, 'more run')}; --json lists them all"
        is_last_of_kind = number == len(findings) or findings[number]["code"] != finding["code"]
        if is_last_of_kind and (more := finding["of_kind"] - SHOWN_OF_EACH) > 0:
            yield f"  … and {more:,} more {finding['code']}; --json lists them all"


def place_of(finding: Row) -> str:
    run, sequence, file, line = (finding[name] for name in ("run_id", "sequence", "file", "line"))
    event = "" if sequence is None else f" event {sequence}"
    parts = (
        None if run is None else shortened(run, 80) + event,
        file and (file if line is None else f"{file}:{line}"),
    )
    return "  ".join(part for part in parts if part)
