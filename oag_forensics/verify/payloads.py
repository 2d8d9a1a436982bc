"""Checking that each payload file that an event names has the digest in its name."""

from concurrent.futures import ThreadPoolExecutor

from oag_forensics._util.text import printable
from oag_forensics.ledger.payloads import DIGEST_PATTERN, PayloadStore, hashes_to
from oag_forensics.store.database import Database
from oag_forensics.verify.integrity import PayloadCounts

# Any digest in a body may name a payload, even in a field that we do not know. Links are skipped.
# A contract's or a policy's file is checked if it is there, but is not counted as withheld if not.
_FIND_NAMED_PAYLOADS = f"""
create table named_payloads as
with named as (
    select id, run_id, sequence, unnest(regexp_extract_all(
        decode(body), '("(previous|contract|policy)_(digest|receipt_hash)":")?{DIGEST_PATTERN}'
    )) as mention
    from chain
)
select right(mention, 71) as digest, run_id, min(sequence) as sequence, arg_min(id, sequence) as id,
       bool_or(mention ^@ 'sha256:') as is_payload
from named where not mention ^@ '"previous' group by all
"""
_REPORT_MISMATCHES = """
insert into reported
select 'payload_mismatch', run_id, sequence, id,
       format('The payload file {} was changed: its content does not match the digest in its name.',
              path)
from named_payloads join mismatches using (digest)
"""


def check_payloads(database: Database, store: PayloadStore) -> PayloadCounts:
    files = store.index()
    database.run(_FIND_NAMED_PAYLOADS)
    database.create("stored", {"digest": "text"}, [{"digest": digest} for digest in files])
    named = "select distinct digest from named_payloads"
    present = [row["digest"] for row in database.stream(f"{named} semi join stored using (digest)")]

    def mismatches(digests: list[str]) -> list[dict[str, object]]:
        return [
            {"digest": digest, "path": printable(str(path))}
            for digest in digests
            for path in files[digest]
            if not hashes_to(path, digest)
        ]

    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(mismatches, (present[start::4] for start in range(4)))
        wrong = [mismatch for share in shares for mismatch in share]
    database.create("mismatches", {"digest": "text", "path": "text"}, wrong)
    database.run(_REPORT_MISMATCHES)
    changed = len({mismatch["digest"] for mismatch in wrong})
    withheld = database.value(
        f"select count(*) from ({named} anti join stored using (digest) where is_payload)"
    )
    database.run("drop table named_payloads; drop table stored; drop table mismatches")
    return PayloadCounts(len(present) - changed, changed, withheld)
