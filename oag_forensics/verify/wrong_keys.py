"""Keys in the keyring that may not be the ones that signed the ledger.

A wrong public key fails every signature that it is tried on, just as a forgery would. The links
tell the two apart: the next event still names an event that nobody changed.
"""

from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.seals import Seal
from oag_forensics.store.database import Database

# One row for each key id that failed, and a null for the events that no key fits.
_FAILURES = """
with failed as (from parts where failed_key is not null or status = 'no_key_fits')
select distinct failed.failed_key
from failed left join (
    select run_id, sequence - 1 as sequence, previous_digest from loaded
    where run_id in (select run_id from failed)
) next using (run_id, sequence)
where links_to(next.previous_digest, failed.digest, failed.receipt_facts)
   or (next.previous_digest is null and failed.failed_key is not null)
"""


def possibly_wrong_keys(
    database: Database, keys: list[TrustedKey], seals: list[Seal], signed: dict[str, int]
) -> list[str]:
    """The keys that were tried and verify nothing. `signed` counts each key's events."""
    failed = {row["failed_key"] for row in database.rows(_FAILURES)}
    if None in failed:
        failed |= {key.name for key in keys if key.role != "sealer"}
    failed |= {seal.failed_key for seal in seals}
    verifying = signed.keys() | {seal.signer for seal in seals}
    return [key.name for key in keys if key.name in failed and key.name not in verifying]
