"""Gives each failure a `signature`: a short text that is the same for similar failures."""

from oag_forensics.ledger.credentials import HINT_PATTERN, redact
from oag_forensics.store.database import Database

_FAILURES = """
create or replace table failures as
select run_id, sequence, timestamp, coalesce(error, reason, 'no message') as message,
       case type when 'tool.failed' then 'tool ' || coalesce(tool, '?')
                 when 'model.failed' then 'model ' || coalesce(model, '?')
                 when 'validation.failed' then 'gate ' || coalesce(gate, '?') else 'run' end as part
from events where type in ('tool.failed', 'model.failed', 'validation.failed', 'run.failed')
"""
# A signature is a message without the parts that vary: ids, numbers and times. Each word that has a
# digit or is long hex becomes "#". Only whole words are replaced, because the mask would not
# recognise what was left of a credential.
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


def create_failures(database: Database) -> None:
    database.run(_FAILURES)
    # Credentials are redacted first, while their patterns can still be recognised.
    candidates = "select distinct message from failures where regexp_matches(message, ?)"
    rows = [
        row | {"redacted": redact(row["message"])}
        for row in database.rows(candidates, [HINT_PATTERN])
    ]
    database.create("redactions", {"message": "text", "redacted": "text"}, rows)
    database.run(_SIGNATURES)
