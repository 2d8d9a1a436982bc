"""`load` and `Case`, the starting point for everything that reads a ledger."""

# Each feature is imported by the method that needs it, so that `verify` starts without them.
# ruff: noqa: PLC0415

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from oag_forensics._util.files import StrPath, new_file
from oag_forensics.ledger.inputs import Inputs, OneOrMore
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.store.database import Parameters
from oag_forensics.store.filters import Names, When
from oag_forensics.store.names import NameKind, most_frequent_names
from oag_forensics.store.pages import PAGE_SIZE, Page
from oag_forensics.store.user_sql import UserSql
from oag_forensics.verify.chain import Chain, Record, raw_line
from oag_forensics.verify.display import (
    ALL_FINDINGS,
    integrity_data,
    integrity_html,
    integrity_text,
)
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.lists import Finding, RunVerdict, list_findings, list_verdicts
from oag_forensics.verify.options import VerifyOptions
from oag_forensics.verify.sealing import seal_ledger
from oag_forensics.verify.verified import VerifiedLedger

if TYPE_CHECKING:
    import pandas as pd

    from oag_forensics.audit import Audit, AuditPlan
    from oag_forensics.investigate import Backtest, RecordedRun, Review, StageSource
    from oag_forensics.investigate.run_audits import RunAudits
    from oag_forensics.investigate.search import ListedRun, SearchMatch
    from oag_forensics.metrics import Metrics, TimeBucket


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
) -> Case:
    """Verify a ledger and load it, damaged or not.

    Args:
        source: A case file (`.toml`), a bundle (`.zip`), or a ledger. A ledger is a file, a folder,
            a glob, a URL, or a list of these.
        keys: The keyring that you trust, or a PEM public key. Without it no signature is checked.
        seals: Seal files, in addition to those of the case file.
        policy: Policy files, in addition to those of the case file.
        payloads: The folder that holds the inputs and outputs that events name by digest.
        extract: True if runs were left out of the ledger on purpose.
        profile: A file that describes the ledger format of another runtime.
        fresh: Check every line again, even if the cache holds a result for it.
        executor: A Dask client or a `concurrent.futures` executor to check the lines on.
        progress: Show a progress bar for a large ledger.

    Raises:
        InputError: A file is missing, cannot be read, or is not what it should be. A damaged
            ledger raises nothing; its verdict is `broken`.
        LimitError: A file exceeds a documented limit.
    """
    inputs = Inputs.gather(source, keys, seals, policy, payloads, extract, profile)
    return Case(inputs, VerifyOptions(reuse=not fresh, executor=executor, progress=progress))


class Case:
    """A verified ledger, as it was when it was read. `load` is the usual way to get one.

    `findings`, `runs`, `sql` and `raw` return the evidence exactly. The `list_` methods mask
    credentials, and so does whatever `chain`, `record`, `audit`, `metrics` and `run` return.

    Attributes:
        inputs: The paths of the evidence.
        payloads: The payload store, or None if no payload folder was given.
        integrity: The counts behind the verdict, and the files, keys and seals that it rests on.
    """

    def __init__(self, inputs: Inputs, options: VerifyOptions) -> None:
        self._ledger = ledger = VerifiedLedger(inputs, options)
        self.inputs, self.payloads = ledger.inputs, ledger.payloads
        self.integrity = ledger.integrity

    @property
    def verdict(self) -> Verdict:
        """`intact`, `unproven` or `broken`: the worst verdict of any finding."""
        return self.integrity.verdict

    @property
    def findings(self) -> pd.DataFrame:
        """Every integrity finding, the worst first."""
        return self._ledger.database.frame(ALL_FINDINGS)

    @property
    def runs(self) -> pd.DataFrame:
        """One row for each run, with its verdict."""
        return self._ledger.tables.events.frame("from runs")

    def sql(self, query: str, parameters: Parameters = None) -> pd.DataFrame:
        """Run DuckDB SQL over `events`, `runs` and `findings`.

        Args:
            query: One or more statements. Tables, views and macros that they create are visible
                only to your later queries.
            parameters: The values for the `?` or `$name` placeholders of the last statement.

        Raises:
            InputError: The query would change the evidence or write a file.
            duckdb.Error: The query is not valid.
        """
        return self._user_sql.frame(query, parameters)

    def raw(self, run_id: str, sequence: int) -> str:
        """An event's line, exactly as it was in its file.

        If several events claim that sequence number (a fork), each is returned on its own line.

        Raises:
            InputError: The ledger has no such event.
        """
        return raw_line(self._ledger.with_lines().tables, run_id, sequence)

    def list_findings(
        self, code: str | None = None, *, limit: int | None = PAGE_SIZE, offset: int = 0
    ) -> Page[Finding]:
        """One page of the integrity findings, the worst first.

        Args:
            code: List only the findings with this code.
            limit: The most rows to return, or None for all of them.
            offset: The number of rows to skip.

        Raises:
            InputError: `code` is not a finding code, or `limit` or `offset` is negative.
        """
        return list_findings(self._ledger.tables, code, limit, offset)

    def list_verdicts(self, *, limit: int | None = PAGE_SIZE, offset: int = 0) -> Page[RunVerdict]:
        """One page of the runs with their verdicts, the worst first. See `list_findings`."""
        return list_verdicts(self._ledger.tables, limit, offset)

    def chain(self, run_id: str) -> Chain:
        """The hash chain of a run. It has no links if the ledger has no event of that run."""
        return Chain.of(self._ledger.tables, run_id)

    def record(self, record: int) -> Record:
        """One line of the ledger in full.

        Args:
            record: The `record` of a finding, of a chain's link, or of a row of `events`.

        Raises:
            InputError: The ledger has no such record.
        """
        return Record.of(self._ledger.with_lines().tables, record)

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
    ) -> Audit:
        """Test every control over the trusted runs in scope.

        Args:
            since: The first day of the period in UTC, or the time at which it starts.
            until: The last day of the period in UTC, or the time at which it ends.
            workflow: Audit only the runs of these workflows.
            runs: Audit only the runs with these ids.
            controls: SQL files that hold controls of your own.
            reconcile: CSV exports of the outside system, such as a bank, to match actions against.
            column: The column of those exports that holds the operation ids.
            tools: The tools whose operations those exports list.
            waive: Maps a control's code to your reason for accepting that it lacks evidence. These
                waivers are added to those of the case file.
            confidence: The confidence level for which the sample is sized.
            tolerable_rate: The highest rate of faulty actions that the sample may fail to reveal.
            seed: The same seed draws the same sample.

        Raises:
            InputError: An argument is not valid, names a workflow or run that the ledger lacks, or
                names a file that cannot be used. Also if the loaded files have changed.
        """
        from oag_forensics.audit import AuditPlan

        plan = AuditPlan.of(
            self.inputs,
            since=since,
            until=until,
            workflow=workflow,
            runs=runs,
            controls=controls,
            reconcile=reconcile,
            column=column,
            tools=tools,
            waive=waive,
            confidence=confidence,
            tolerable_rate=tolerable_rate,
            seed=seed,
        )
        return self.perform_audit(plan)

    def perform_audit(self, plan: AuditPlan) -> Audit:
        """Like `audit`, for a plan that was made, and so checked, before the ledger was loaded."""
        from oag_forensics.audit import Audit

        return Audit(self._ledger, plan)

    def metrics(
        self,
        *,
        since: When = None,
        until: When = None,
        workflow: Names = None,
        tenant: Names = None,
        model: Names = None,
        prices: StrPath | None = None,
        by: TimeBucket | None = None,
    ) -> Metrics:
        """Measure cost, failures and waiting time over the trusted runs.

        Args:
            since: The first day of the period in UTC, or the time at which it starts.
            until: The last day of the period in UTC, or the time at which it ends.
            workflow: Measure only the runs of these workflows.
            tenant: Measure only the runs of these tenants.
            model: Measure only the runs that used one of these models.
            prices: Your own price table, for model calls that recorded no cost.
            by: Split each table by `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`.

        Raises:
            InputError: An argument is not valid, or names something that the ledger lacks.
        """
        from oag_forensics.metrics import Metrics, RunFilter

        run_filter = RunFilter.of(since, until, workflow, tenant, model)
        return Metrics.of(self._ledger, run_filter, prices, by)

    def run(self, run_id: str) -> RecordedRun:
        """Open one run, to read it, compare it or replay it.

        Raises:
            InputError: The ledger has no such run. The message suggests a similar id.
        """
        from oag_forensics.investigate import RecordedRun

        return RecordedRun(self._ledger, self._run_audits, run_id)

    def search(self, text: str) -> pd.DataFrame:
        """All the rows of `list_matches(text)`, as a frame."""
        from oag_forensics.investigate.search import events_query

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
        from oag_forensics.investigate.search import SearchMatch, events_query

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
        from oag_forensics.investigate.search import ListedRun, runs_query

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
        from oag_forensics.investigate import Backtest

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
        from oag_forensics.investigate import Review

        return Review(self._ledger, contract, agent, prompt_version)

    def bundle(
        self,
        runs: Names,
        to: StrPath,
        *,
        include_payloads: bool = False,
        include_secrets: bool = False,
    ) -> None:
        """Write a zip file of some runs' original lines and their workpaper.

        `load` opens the bundle as an extract, so that someone else can verify it.

        Args:
            runs: The ids of the runs.
            to: The `.zip` file to create.
            include_payloads: Add the payloads that these runs name.
            include_secrets: Write the bundle even if a run or payload holds a credential. Signed
                lines cannot be masked.

        Raises:
            InputError: A run is unknown or holds a credential, `to` exists or is inside the
                ledger, or the loaded files have changed.
        """
        from oag_forensics.audit.bundle import write_bundle

        write_bundle(self._ledger.with_lines(), runs, to, include_payloads, include_secrets)

    def seal(self, key: SigningKey | StrPath, to: StrPath) -> None:
        """Sign a list of each run's last event, so that a later removal or rewrite shows.

        Args:
            key: The sealer's private key, or its file.
            to: The seal file to create.

        Raises:
            InputError: The ledger is broken, `to` exists or is inside the ledger, or the loaded
                files have changed.
            WriteError: The keyring does not allow this key to sign seals.
        """
        key = key if isinstance(key, SigningKey) else SigningKey.load(key)
        path = self.inputs.output_path(to)
        ledger = self._ledger.without_cache()
        seal = seal_ledger(ledger.database, ledger.integrity, key, ledger.snapshot.keyring)
        with new_file(path) as file:
            file.write(seal)

    def as_data(self) -> dict[str, object]:
        """The verdict as `verify --json` prints it. `findings` is an iterator, to save memory."""
        return integrity_data(self._ledger.database, self.integrity)

    def as_html(self, *, findings: bool = True, details: bool = True) -> str:
        """The verdict as HTML for a notebook.

        Args:
            findings: List the first few findings of each kind.
            details: Say what was and was not proven, and list the files, keys and seals.
        """
        return integrity_html(self._ledger.database, self.integrity, findings, details)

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
        from oag_forensics.investigate.run_audits import RunAudits

        return RunAudits(self._ledger)

    def __repr__(self) -> str:
        return integrity_text(self._ledger.database, self.integrity)

    def _repr_html_(self) -> str:
        return self.as_html()
