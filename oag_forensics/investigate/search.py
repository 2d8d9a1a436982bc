"""Finding runs from what an engineer has: an id, a digest, an error, an invoice number."""

import json
import re
from pathlib import Path

from oag_forensics.errors import InputError
from oag_forensics.ledger.payloads import PayloadStore, hashes_to
from oag_forensics.store.tables import Tables

_BLOCK = 2**22
_MATCHES = """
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
order by min(min(timestamp)) over (partition by run_id), run_id, sequence
"""


def matches(tables: Tables, store: PayloadStore | None, text: str) -> tuple[str, dict[str, object]]:
    """The query for every event that holds `text`, in any case, or whose payload does."""
    if not (text := text.strip()):
        raise InputError("give some text to search for")
    # In JSON the text may stand escaped.
    spellings = {text, *(json.dumps(text, ensure_ascii=ascii)[1:-1] for ascii in (False, True))}
    wanted = [spelling.casefold() for spelling in spellings]
    digests = [
        digest
        for digest, paths in (store.index() if store else {}).items()
        if _holds(paths[0], wanted) and hashes_to(paths[0], digest)
    ]
    pattern = "|".join(
        re.sub(r"[^\w\x80-\U0010ffff]", _escaped, spelling) for spelling in spellings
    )
    return _MATCHES, {"pattern": f"(?i){pattern}", "digests": digests}


def _escaped(match: re.Match[str]) -> str:
    return f"\\x{ord(match[0]):02x}"


def _holds(path: Path, wanted: list[str]) -> bool:
    overlap, tail = max(map(len, wanted)), ""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        while block := file.read(_BLOCK):
            text = tail + block.casefold()
            if any(each in text for each in wanted):
                return True
            tail = text[-overlap:]
    return False
