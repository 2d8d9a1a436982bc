"""`load` and `Case`: the one door to the evidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from oag_forensics.database import Database, Parameters
from oag_forensics.errors import InputError
from oag_forensics.files import StrPath, new_file
from oag_forensics.inputs import Inputs, OneOrMore
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.tables import create_tables
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.scan import Progress
from oag_forensics.verify.sealing import seal_of
from oag_forensics.verify.verifier import verify
from oag_forensics.views.text import integrity_text

if TYPE_CHECKING:
    import pandas as pd


def load(
    source: OneOrMore,
    *,
    keys: StrPath | None = None,
    seals: OneOrMore | None = None,
    policy: OneOrMore | None = None,
    payloads: StrPath | None = None,
    extract: bool = False,
    progress: bool = True,
) -> "Case":
    """Verify a ledger and load it, damaged or not.

    `source` is a case file (`.toml`), or a ledger: a file, a folder, a glob, or a list of these.
    `keys` is the keyring that you trust; without it no signature is checked. `extract` says that
    runs were left out on purpose.
    """
    return Case(Inputs.gather(source, keys, seals, policy, payloads, extract), progress)


class Case:
    """A verified ledger, as it stood when it was read. Made by `load`."""

    def __init__(self, inputs: Inputs, progress: bool = True, verdict_only: bool = False) -> None:
        inputs.check_paths()
        self.inputs = inputs
        self._keyring = Keyring() if inputs.keys is None else Keyring.load(inputs.keys)
        self.payloads = None if inputs.payloads is None else PayloadStore(inputs.payloads)
        self._database = Database()
        self._has_tables = False
        try:
            with _progress_bar(progress) as advance:
                self.integrity = verify(
                    self._database, inputs, self._keyring, self.payloads, advance, not verdict_only
                )
        except BaseException:
            self.close()
            raise

    @property
    def verdict(self) -> Verdict:
        """`intact`, `unproven` or `broken`: the worst that the findings give."""
        return self.integrity.verdict

    @property
    def findings(self) -> "pd.DataFrame":
        """Every integrity finding, the worst first."""
        return self._database.frame("select * exclude (record) from findings")

    @property
    def runs(self) -> "pd.DataFrame":
        """One row for each run, with its verdict."""
        return self.sql("from runs")

    def sql(self, query: str, parameters: Parameters = None) -> "pd.DataFrame":
        """Run DuckDB SQL over `events`, `runs` and `findings`. Pass values as `?` parameters."""
        return self._tables.frame(query, parameters)

    def raw(self, run_id: str, sequence: int) -> str:
        """An event as it stood in its file. At a fork, each event that claims the place."""
        rows = self._database.rows(
            "select decode(raw) as raw from chain where run_id = ? and sequence = ? order by id",
            [run_id, int(sequence)],
        )
        if not rows:
            raise InputError(f"the ledger has no event {sequence} in the run {run_id}")
        return "\n".join(row["raw"] for row in rows)

    def seal(self, key: SigningKey | StrPath, to: StrPath) -> None:
        """Write a new seal of every run as it was read. A broken ledger is refused."""
        key = key if isinstance(key, SigningKey) else SigningKey.load(key)
        seal = seal_of(self._database, self.integrity, key, self._keyring)
        with new_file(self.inputs.output_path(to)) as file:
            file.write(seal)

    def close(self) -> None:
        """Free the database and its scratch files now, rather than at exit."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return integrity_text(self._database, self.integrity)

    def _repr_html_(self) -> str:
        from oag_forensics.views.html import integrity_html

        return integrity_html(self._database, self.integrity)

    @property
    def _tables(self) -> Database:
        """The database with its typed tables, which verifying alone does not need."""
        with self._database.exclusive():
            if not self._has_tables:
                create_tables(self._database)
                self._has_tables = True
        return self._database


@contextmanager
def _progress_bar(is_wanted: bool) -> Iterator[Progress]:
    """A bar on a terminal or in a notebook, once there is more than one chunk to wait for."""
    bar: Any = None

    def advance(done: int, total: int) -> None:
        nonlocal bar
        if bar is None and is_wanted and done < total:
            from tqdm.auto import tqdm

            bar = tqdm(
                desc="Verifying", total=total, unit="B", unit_scale=True, leave=False, disable=None
            )
        if bar is not None:
            bar.update(done - bar.n)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
