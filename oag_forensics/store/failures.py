"""Gives each failure a `signature`: a short text that is the same for similar failures."""

from oag_forensics.ledger.credentials import HINT_PATTERN
from oag_forensics.store.database import Database
from oag_forensics.store.masking import Mask

_FAILURES = """
create or replace table failures as
select run_id, sequence, timestamp, coalesce(error, reason, 'no message') as message,
       case type when 'tool.failed' then 'tool ' || coalesce(tool, '?')
                 when 'model.failed' then 'model ' || coalesce(model, '?')
                 when 'validation.failed' then 'gate ' || coalesce(gate, '?') else 'run' end as part
from events where type in ('tool.failed', 'model.failed', 'validation.failed', 'run.failed')
"""
# A signature is a message without the parts that vary: ids, numbers and times. Each word that has a
# digit or is long hex becomes "#".
_VARYING_WORD = r"(?i)([^\s(]\S*)?\d(\S*[^\s).,:;])?|\b([a-z]+_)?[a-f]{8,}\b"
_SIGNATURES = rf"""
create or replace table failures as
with shapes as (
    select message, regexp_replace(regexp_replace(
        split_part(trim(coalesce(redacted, message), e' \n'), e'\n', 1),
        '{_VARYING_WORD}', '#', 'g'), '#([ ,]+#)+', '#', 'g') as shape
    from (select distinct message from failures) left join redactions using (message)
)
select run_id, sequence, timestamp, part || ': ' || shape as signature
from failures join shapes using (message)
"""


def create_failures(database: Database, mask: Mask) -> None:
    database.run(_FAILURES)
    # Credentials are masked first, because they cannot be recognised once words are replaced.
    candidates = "select distinct message from failures where $1 or regexp_matches(message, $2)"
    rows = [
        row | {"redacted": mask(row["message"])}
        for row in database.rows(candidates, [mask.knows_secrets, HINT_PATTERN])
    ]
    database.create("redactions", {"message": "text", "redacted": "text"}, rows)
    database.run(_SIGNATURES)
