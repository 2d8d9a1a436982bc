"""`load` and `Case`: the one door to the evidence."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from oag_forensics._util.files import StrPath, new_file
from oag_forensics.errors import InputError
from oag_forensics.investigate import Backtest, RecordedRun, Review, StageSource
from oag_forensics.investigate.run_audits import RunAudits
from oag_forensics.investigate.search import ListedRun, SearchMatch, events_query, runs_query
from oag_forensics.ledger.inputs import Inputs, OneOrMore, as_paths
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.store.database import Parameters
from oag_forensics.store.filters import Names, Period, When, as_names
from oag_forensics.store.names import NameKind, most_frequent_names
from oag_forensics.store.pages import PAGE_SIZE, Page
from oag_forensics.store.user_sql import UserSql
from oag_forensics.verify.display import ALL_FINDINGS, integrity_html, integrity_text
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.options import VerifyOptions
from oag_forensics.verify.sealing import seal_of
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import pandas as pd

    from oag_forensics.audit.audit import Audit
    from oag_forensics.metrics.measuring import Bucket
    from oag_forensics.metrics.metrics import Metrics


def load(
    source: OneOrMore,
    *,
    keys: StrPath | None = None,
    seals: OneOrMore | None = None,
    policy: OneOrMore | None = None,
    payloads: StrPath | None = None,
    extract: bool = False,
    profile: StrPath | None = None,
    fresh: bool = False,
    executor: Any = None,
    progress: bool = True,
) -> "Case":
    """Verify a ledger and load it, damaged or not.

    `source` is a case file (`.toml`), or a ledger: a file, a folder, a glob, a URL, or a list of
    these. `keys` is the keyring that you trust; without it no signature is checked. `extract` says
    that runs were left out on purpose. Lines that are unchanged since an earlier load are not
    checked again, unless `fresh`. `executor` is a Dask client, or any other, to check them on.
    """
    inputs = Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    return Case(inputs, VerifyOptions(reuse=not fresh, executor=executor, progress=progress))


class Case:
    """A verified ledger, as it stood when it was read. Made by `load`."""

    def __init__(self, inputs: Inputs, options: VerifyOptions) -> None:
        self._ledger = ledger = VerifiedLedger(inputs, options)
        self.inputs, self.payloads = ledger.inputs, ledger.payloads
        self.integrity = ledger.integrity

    @property
    def verdict(self) -> Verdict:
        """`intact`, `unproven` or `broken`: the worst that the findings give."""
        return self.integrity.verdict

    @property
    def findings(self) -> "pd.DataFrame":
        """Every integrity finding, the worst first."""
        return self._ledger.database.frame(ALL_FINDINGS)

    @property
    def runs(self) -> "pd.DataFrame":
        """One row for each run, with its verdict."""
        return self._ledger.tables.events.frame("from runs")

    def sql(self, query: str, parameters: Parameters = None) -> "pd.DataFrame":
        """Run DuckDB SQL over `events`, `runs` and `findings`. Pass values as `?` parameters.

        Tables, views and macros that you create are seen only by your later queries.
        """
        return self._user_sql.frame(query, parameters)

    def raw(self, run_id: str, sequence: int) -> str:
        """An event as it stood in its file. At a fork, each event that claims the place."""
        rows = self._ledger.database.rows(
            "select decode(raw) as raw from chain where run_id = ? and sequence = ? order by id",
            [run_id, int(sequence)],
        )
        if not rows:
            raise InputError(f"the ledger has no event {sequence} in the run {run_id}")
        return "\n".join(row["raw"] for row in rows)

    def names(self, of: NameKind, *, limit: int = 500) -> list[str]:
        """The workflows, tenants or models that the ledger names, in alphabetical order.

        Args:
            of: `"workflow"`, `"tenant"` or `"model"`.
            limit: If there are more names than this, only the most frequent are returned.

        Raises:
            InputError: `of` is none of the three.
        """
        return most_frequent_names(self._ledger.tables, of, limit)

    def audit(
        self,
        *,
        since: When = None,
        until: When = None,
        workflow: Names = None,
        runs: Names = None,
        controls: OneOrMore | None = None,
        reconcile: OneOrMore | None = None,
        column: str = "operation_id",
        tools: Names = None,
        waive: Mapping[str, str] | None = None,
        confidence: float = 0.95,
        tolerable_rate: float = 0.05,
        seed: str | int = 1,
    ) -> "Audit":
        """Test every control over the trusted runs in scope.

        `controls` are SQL files of your own. `reconcile` names CSV exports of the outside system,
        with operation ids in `column`, and `tools` are those that they cover. `waive` maps a
        control's code to your reason for accepting its lack of evidence, and adds to the case
        file's waivers. The last three arguments size and draw the sample.
        """
        from oag_forensics.audit.audit import Audit
        from oag_forensics.audit.plan import AuditPlan
        from oag_forensics.audit.sampling import SamplePlan

        plan = AuditPlan(
            period=Period.of(since, until),
            workflows=as_names(workflow),
            runs=as_names(runs),
            controls=as_paths(controls),
            exports=list(dict.fromkeys(as_paths(reconcile))),
            export_column=column,
            export_tools=as_names(tools),
            waivers={**self.inputs.waive, **(waive or {})},
            sample=SamplePlan(confidence, tolerable_rate, str(seed)),
        )
        return Audit(self._ledger.without_cache(), plan)

    def metrics(
        self,
        *,
        since: When = None,
        until: When = None,
        workflow: Names = None,
        tenant: Names = None,
        model: Names = None,
        prices: StrPath | None = None,
        by: "Bucket | None" = None,
    ) -> "Metrics":
        """The tables over trusted runs. `by` a day, week, month, quarter or year splits them.

        `prices` is your own price table, for calls that recorded no cost.
        """
        from oag_forensics.metrics.measuring import Filter, Measures
        from oag_forensics.metrics.metrics import Metrics
        from oag_forensics.metrics.prices import read_prices

        chosen = Filter(
            Period.of(since, until), as_names(workflow), as_names(tenant), as_names(model)
        )
        return Metrics(
            self._ledger, Measures.of(self._ledger.tables, read_prices(prices), chosen), by
        )

    def run(self, run_id: str) -> RecordedRun:
        """Open one run, to read it, compare it or replay it.

        Raises:
            InputError: The ledger has no such run. The message suggests a similar id.
        """
        return RecordedRun(self._ledger, self._run_audits, run_id)

    def search(self, text: str) -> "pd.DataFrame":
        """All the rows of `list_matches(text)`, as a frame."""
        tables = self._ledger.tables
        return tables.mask.frame(tables.events.frame(*events_query(self.payloads, text)))

    def list_matches(
        self, text: str, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[SearchMatch]:
        """The events that contain some text, or whose payloads do, starting with the oldest run.

        Args:
            text: It is matched literally, but upper and lower case are treated alike.
            limit: The most rows to return, or None for all.
            offset: The number of rows to skip.

        Raises:
            InputError: `text` is empty.
        """
        query = events_query(self.payloads, text)
        return self._ledger.tables.page(SearchMatch, *query, limit=limit, offset=offset)

    def list_runs(
        self,
        text: str | None = None,
        *,
        audit: bool = False,
        limit: int | None = PAGE_SIZE,
        offset: int = 0,
    ) -> Page[ListedRun]:
        """The runs, newest first. Those with a finding or an exception come before the others.

        Args:
            text: List only the runs in which `list_matches` finds this text.
            audit: Whether to test the controls on the whole ledger, which is done only once.
                Without it, every run's `exceptions` is `"not tested"`.
            limit: The most rows to return, or None for all.
            offset: The number of rows to skip.

        Raises:
            InputError: `text` is empty.
        """
        results = self._run_audits.of_whole_ledger() if audit else None
        query = runs_query(self.payloads, text, results)
        return self._ledger.tables.page(ListedRun, *query, limit=limit, offset=offset)

    def backtest(self, gates: StageSource, *, artifact_type: str | None = None) -> Backtest:
        """Run revised gates over the recorded artifacts, to see which verdicts would change.

        Args:
            gates: Your gates, or Python files that define them. The files are run.
            artifact_type: The artifacts to test. The default is the types that each gate has
                judged or that the policy requires it for, so a new gate needs this argument.

        Raises:
            InputError: A file cannot be loaded, or there is no artifact to test.
        """
        return Backtest(self._ledger, gates, artifact_type)

    def review(self, contract: Any, *, agent: Names = None, prompt_version: Names = None) -> Review:
        """Look for rules that an output contract describes but does not enforce.

        Args:
            contract: A pydantic model or a JSON Schema. It is compared with the recorded model
                outputs that have its shape.
            agent: Use the outputs of these agents instead, whatever their shape.
            prompt_version: Use the outputs of these prompt versions instead.

        Raises:
            InputError: The contract is not valid, or the ledger has no such agent or version.
        """
        return Review(self._ledger, contract, agent, prompt_version)

    def bundle(
        self,
        runs: Names,
        to: StrPath,
        *,
        include_payloads: bool = False,
        include_secrets: bool = False,
    ) -> None:
        """Zip these runs' original lines with their workpaper. `load` reads it as an extract."""
        from oag_forensics.audit.bundle import write_bundle

        if not (runs := as_names(runs)):
            raise InputError("name at least one run to bundle")
        if include_payloads and self.payloads is None:
            raise InputError("there are no payloads to include: no payload folder was given")
        payloads = self.payloads if include_payloads else None
        write_bundle(self.audit(runs=runs)._results, to, payloads, include_secrets)

    def seal(self, key: SigningKey | StrPath, to: StrPath) -> None:
        """Write a new seal of every run as it was read. A broken ledger is refused."""
        key = key if isinstance(key, SigningKey) else SigningKey.load(key)
        ledger = self._ledger.without_cache()
        seal = seal_of(ledger.database, ledger.integrity, key, ledger.snapshot.keyring)
        with new_file(self.inputs.output_path(to)) as file:
            file.write(seal)

    def close(self) -> None:
        """Free the database and its scratch files now, rather than at exit."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _user_sql(self) -> UserSql:
        return UserSql(self._ledger.tables.events)

    @cached_property
    def _run_audits(self) -> RunAudits:
        return RunAudits(self._ledger)

    def __repr__(self) -> str:
        return integrity_text(self._ledger.database, self.integrity)

    def _repr_html_(self) -> str:
        return integrity_html(self._ledger.database, self.integrity)
