"""Recognising a mistake in the inputs, so that it is not taken for tampering.

The user may have named the wrong key, a ledger in another format, or a file that is not a ledger.
"""

from oag_forensics.errors import InputError
from oag_forensics.ledger.formats.detect_profile import suggest_profile
from oag_forensics.ledger.keyring import TrustedKey
from oag_forensics.ledger.reader import FileReader
from oag_forensics.ledger.records import Records
from oag_forensics.ledger.seals import Seal
from oag_forensics.store.database import Database
from oag_forensics.verify.snapshot import Snapshot

_SAMPLE_SIZE = 20  # files to try, and lines to take from the first one that has any
# A wrong public key fails every signature, just as a forgery would. But if nobody changed an event,
# the next one still links to it. This lists the key ids of such unchanged, failing events. It gives
# a null for those that were tried against several keys.
_KEYS_OF_UNCHANGED_FAILURES = """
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
    database: Database, keys: list[TrustedKey], seals: list[Seal], signers: set[str]
) -> list[str]:
    """The keys that were tried and verified nothing. `signers` are those that verified an event."""
    failed = {row["failed_key"] for row in database.rows(_KEYS_OF_UNCHANGED_FAILURES)}
    if None in failed:
        failed |= {key.name for key in keys if key.role != "sealer"}
    failed |= {seal.failed_key for seal in seals}
    verifying = signers | {seal.signer for seal in seals}
    return [key.name for key in keys if key.name in failed and key.name not in verifying]


def find_fitting_profile(snapshot: Snapshot) -> str | None:
    """The TOML of a profile under which the ledger's first lines would verify, if there is one."""
    for file in snapshot.ledger.files[:_SAMPLE_SIZE]:
        piece = next(FileReader(file).records(), None)
        if isinstance(piece, Records) and piece.texts:
            return suggest_profile(piece.texts[:_SAMPLE_SIZE], snapshot.keyring)
    return None


def not_a_ledger(database: Database, fitting_profile: str | None) -> InputError:
    """The error for a source that has lines, none of which is an event."""
    [first] = database.rows("select file, line, problem from parts order by id limit 1")
    problem = (
        "no line of the source is an event, so there is no verdict."
        f" {first['file']}:{first['line']}: {first['problem']}"
    )
    if not fitting_profile:
        return InputError(
            f"{problem} The source may not be a ledger. A ledger in another format needs its keys"
            " and a --profile, and OpenTelemetry traces need `oag-forensics import otel` first."
        )
    error = InputError(
        f"{problem} The ledger seems to be signed in another format. Save the profile below to a"
        " file, and name that file with --profile."
    )
    error.add_note(fitting_profile)  # a message must be one line, and TOML cannot be
    return error
