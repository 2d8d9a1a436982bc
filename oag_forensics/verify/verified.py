"""A ledger that has been verified and loaded. The audit, metrics and investigations start here."""

from dataclasses import replace

from oag_forensics.errors import InputError
from oag_forensics.ledger.inputs import Inputs
from oag_forensics.rendering.progress import progress_bar
from oag_forensics.store.database import Database
from oag_forensics.store.tables import Tables
from oag_forensics.verify.cluster import dask_client
from oag_forensics.verify.integrity import Integrity
from oag_forensics.verify.options import VerifyOptions
from oag_forensics.verify.snapshot import Snapshot
from oag_forensics.verify.verifier import verify


class VerifiedLedger:
    """Verifies the evidence, and then owns the database that holds it.

    Attributes:
        inputs: The paths that the user gave.
        snapshot: The keyring, policies, seals and file lists, as they were when they were read.
        payloads: The payload store, if there is one.
        integrity: The result of the verification.
        database: Holds `chain`, `findings` and `run_verdicts`.
    """

    def __init__(self, source: Inputs | Snapshot, options: VerifyOptions) -> None:
        self._options = options
        self._verified_again: VerifiedLedger | None = None
        self.database = database = Database()
        try:
            self.snapshot = snapshot = (
                Snapshot.read(source, database.scratch) if isinstance(source, Inputs) else source
            )
            self.inputs, self.payloads = snapshot.inputs, snapshot.payloads
            self._tables = Tables(database, snapshot.policies)
            with dask_client(options.cluster) as client, progress_bar(options.progress) as advance:
                options = replace(options, executor=client) if client else options
                self.integrity = verify(database, snapshot, options, advance)
        except BaseException:
            self.close()
            raise

    @property
    def tables(self) -> Tables:
        """Builds the other shared tables on first use, and answers paged queries."""
        if self._options.keeps == "verdict":
            raise InputError('this case kept only its verdict; load it with keeps="lines"')
        return self._tables

    def with_lines(self) -> "VerifiedLedger":
        """This ledger. Raises `InputError` if the original bytes of its lines were not kept."""
        if self._options.keeps != "lines":
            raise InputError('this case did not keep its lines; load it with keeps="lines"')
        return self

    def without_cache(self) -> "VerifiedLedger":
        """This ledger, with every line checked and no result taken from the cache.

        Anyone who can write to the cache can forge its entries, so an audit, a seal or a bundle
        must not rest on them. Raises `InputError` if the loaded bytes have changed or are gone.
        """
        if not self.integrity.reused_lines:
            return self
        with self.database.exclusive():
            if self._verified_again is None:
                self._verified_again = self._verify_again()
            return self._verified_again

    def close(self) -> None:
        self.database.close()
        if self._verified_again:
            self._verified_again.close()

    def _verify_again(self) -> "VerifiedLedger":
        """Verify the same bytes as the first time, under the keys and seals that were read then."""
        try:
            snapshot = self.snapshot.as_loaded(self.integrity.files)
            again = VerifiedLedger(snapshot, replace(self._options, reuse=False))
            if change := _change_between(self.integrity, again.integrity):
                again.close()
                raise InputError(change)
        except InputError as error:
            raise InputError(
                f"the ledger can no longer be read as it was loaded ({error}); load it again"
            ) from None
        return again


def _change_between(loaded: Integrity, again: Integrity) -> str | None:
    for before, after in zip(loaded.files, again.files, strict=True):
        if before != after:
            return f"{before.file} has changed"
    return None if loaded.payloads == again.payloads else "a payload has changed"
