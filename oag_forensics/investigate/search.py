"""Finding events and runs by any text, such as an id, a digest, an error or an invoice number."""

import json
import logging
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from oag_forensics.audit.results import AuditResults
from oag_forensics.errors import InputError
from oag_forensics.investigate.run_audits import NOT_TESTED, codes_by_run
from oag_forensics.ledger.payloads import PayloadStore, hashes_to

logger = logging.getLogger(__name__)

_BLOCK_CHARACTERS = 2**22
_MATCHING_EVENTS = """
with by_payload as (
    select record, part from (
        select record, unnest(['input', 'output', 'artifact']) as part,
               unnest([input_digest, output_digest, artifact_digest]) as digest
        from events where len($digests::text[]) > 0
        union all
        select record, 'input', unnest(map_values(inputs))
        from events where len($digests::text[]) > 0
    ) where digest in (select unnest($digests::text[]))
),
hits as (
    select record, 'the event' as found_in from events
    where regexp_matches(body, $pattern) or regexp_matches(digest, $pattern)
    union select record, 'its ' || part || ' payload' from by_payload
)
select run_id, sequence, type, string_agg(found_in, ', ' order by found_in) as found_in,
       any_value(coalesce(tool, gate, model, workflow)) as subject,
       any_value(coalesce(error, reason)) as message
from hits join events using (record) group by run_id, sequence, type, record
order by min(min(timestamp)) over (partition by run_id), run_id, sequence, record
"""
_RUNS = """
select run_id, started_at, workflow, outcome, verdict, found.codes as findings,
       case when not (trusted and {is_audited}) then '{not_tested}'
            when excepted.codes is not null then excepted.codes
            when not {has_policy} or run_id in ({partly_tested}) then 'not fully tested'
       end as exceptions,
       matches, first_match
from runs
left join ({findings}) found using (run_id)
left join ({exceptions}) excepted using (run_id)
join ({matches}) using (run_id)
order by coalesce(found.codes, excepted.codes) is null, started_at desc, run_id
"""
_MATCHES_BY_RUN = f"""
select run_id, count(*) as matches, min(sequence) as first_match from ({_MATCHING_EVENTS})
group by run_id
"""
_EVERY_RUN = "select run_id, null as matches, null as first_match from runs"
_NO_EXCEPTIONS = "select null::text as run_id, null::text as codes"

Query = tuple[str, dict[str, object]]


@dataclass(frozen=True)
class SearchMatch:
    """An event that matches a search. `found_in` says if the event or a payload has the text."""

    run_id: str
    sequence: int
    type: str
    found_in: str
    subject: str | None
    message: str | None


@dataclass(frozen=True)
class ListedRun:
    """A run in `Case.list_runs`.

    Attributes:
        findings: The codes of the run's integrity findings, or None.
        exceptions: The codes of its exceptions, None if every control passed, or else
            `"not tested"` or `"not fully tested"`.
        matches: In a search, the number of its events that match.
        first_match: In a search, the sequence number of the first of those events.
    """

    run_id: str
    started_at: datetime | None
    workflow: str | None
    outcome: str
    verdict: str
    findings: str | None
    exceptions: str | None
    matches: int | None
    first_match: int | None


def events_query(store: PayloadStore | None, text: str) -> Query:
    """The query for each `SearchMatch`. Upper and lower case are treated alike."""
    if not (text := text.strip()):
        raise InputError("give some text to search for")
    # Events and payloads are JSON, which may escape some of the text's characters.
    spellings = {text, *(json.dumps(text, ensure_ascii=ascii)[1:-1] for ascii in (False, True))}
    folded = [spelling.casefold() for spelling in spellings]
    digests = [
        digest
        for digest, paths in (store.index() if store else {}).items()
        if _file_contains(paths[0], folded) and hashes_to(paths[0], digest)
    ]
    logger.debug("The search matches %d payloads", len(digests))
    pattern = "|".join(map(_literal_pattern, spellings))
    return _MATCHING_EVENTS, {"pattern": f"(?i){pattern}", "digests": digests}


def runs_query(store: PayloadStore | None, text: str | None, audit: AuditResults | None) -> Query:
    """The query for each `ListedRun`. If there is an audit, it must cover the whole ledger."""
    query = _RUNS.format(
        is_audited=audit is not None,
        not_tested=NOT_TESTED,
        has_policy=bool(audit and audit.tables.policies),
        partly_tested=f"select run_id from {audit.schema}.untested" if audit else "null",
        findings=codes_by_run("findings"),
        exceptions=codes_by_run(f"{audit.schema}.findings") if audit else _NO_EXCEPTIONS,
        matches=_EVERY_RUN if text is None else _MATCHES_BY_RUN,
    )
    return query, {} if text is None else events_query(store, text)[1]


def _literal_pattern(text: str) -> str:
    """Like `re.escape`, but for DuckDB's dialect of regular expressions."""
    return re.sub(r"[^\w\x80-\U0010ffff]", lambda match: f"\\x{ord(match[0]):02x}", text)


def _file_contains(path: Path, folded: list[str]) -> bool:
    overlap, tail = max(map(len, folded)), ""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        while block := file.read(_BLOCK_CHARACTERS):
            text = tail + block.casefold()
            if any(each in text for each in folded):
                return True
            tail = text[-overlap:]
    return False
