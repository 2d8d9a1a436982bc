"""Failures, grouped into incident signatures."""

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
# Ids, numbers and times are words with a digit, or long hex. A run of them becomes one "#". A word
# goes whole or stays whole, since an export could not recognise the rest of a credential.
_PARTICULAR = r"(?i)([^\s(]\S*)?\d(\S*[^\s).,:;])?|\b([a-z]+_)?[a-f]{8,}\b"
_SIGNATURES = rf"""
create or replace table failures as
with shapes as (
    select message, regexp_replace(regexp_replace(
        split_part(trim(coalesce(redacted, message), e' \n'), e'\n', 1),
        '{_PARTICULAR}', '#', 'g'), '#([ ,]+#)+', '#', 'g') as shape
    from (select distinct message from failures) left join redactions using (message)
)
select run_id, sequence, timestamp, part || ': ' || shape as signature
from failures join shapes using (message)
"""


def create_failures(database: Database) -> None:
    database.run(_FAILURES)
    # Redacted first: with its digits masked, the rest of a credential could not be recognised.
    suspects = "select distinct message from failures where regexp_matches(message, ?)"
    rows = [
        row | {"redacted": redact(row["message"])}
        for row in database.rows(suspects, [HINT_PATTERN])
    ]
    database.create("redactions", {"message": "text", "redacted": "text"}, rows)
    database.run(_SIGNATURES)
