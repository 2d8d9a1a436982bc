"""Sealing a verified ledger."""

from typing import cast

from oag_forensics._util.text import utc
from oag_forensics.errors import InputError
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.seals import Head, make_seal
from oag_forensics.store.database import Database
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.integrity import Integrity

_LAST_EVENTS = """
select run_id, sequence, arg_max(digest, (status = 'verified', digest)) as digest
from chain semi join run_bounds on run_bounds.run_id = chain.run_id and last_sequence = sequence
group by all order by run_id
"""
_FIRST_EVENT_LATER_THAN = """
select run_id, sequence, timestamp from chain
where is_later(as_time(timestamp), ?::timestamptz) order by id limit 1
"""


def seal_ledger(database: Database, result: Integrity, key: SigningKey, keyring: Keyring) -> bytes:
    """The content of a seal file that lists the last event of every run."""
    if result.verdict is Verdict.BROKEN:
        raise InputError("the ledger cannot be sealed, because it is broken")
    for late in database.rows(_FIRST_EVENT_LATER_THAN, [result.checked_at]):
        raise InputError(
            f"the ledger cannot be sealed: event {late['sequence']} of the run {late['run_id']} is"
            f" dated {late['timestamp']}, later than the seal would be"
            f" ({utc(result.checked_at)}), and such a seal proves nothing. Check this computer's"
            " clock and the writer's. If the ledger grew while it was read, seal a copy of it."
        )
    heads = cast(list[Head], database.rows(_LAST_EVENTS))
    # The seal is dated when reading began, so that events written since do not look backdated.
    # The time is not rounded down, since the seal would then cover events that are later than it.
    return make_seal(heads, result.checked_at, key, keyring)
