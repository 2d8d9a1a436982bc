"""Sealing a verified ledger."""

from oag_forensics.database import Database
from oag_forensics.errors import ForensicsError
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.seals import Head, make_seal
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.integrity import Integrity

_HEADS = """
select run_id, sequence, arg_max(digest, (status = 'verified', digest)) as digest
from chain semi join spans on spans.run_id = chain.run_id and last_sequence = sequence
group by all order by run_id
"""


def seal_of(database: Database, result: Integrity, key: SigningKey, keyring: Keyring) -> bytes:
    if result.verdict is Verdict.BROKEN:
        raise ForensicsError("a broken ledger is not sealed")
    heads = (
        Head(run_id=row["run_id"], sequence=row["sequence"], digest=row["digest"])
        for row in database.rows(_HEADS)
    )
    # Dated when reading began: what a writer added since must not look backdated. The fraction
    # is kept, since rounding down would let events slip in.
    return make_seal(heads, result.checked_at, key, keyring)
