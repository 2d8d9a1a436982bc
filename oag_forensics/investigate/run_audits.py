"""Auditing only the runs that an investigation looks at."""

import logging
from collections.abc import Collection

from oag_forensics.audit.plan import AuditPlan
from oag_forensics.audit.results import AuditResults
from oag_forensics.verify.verified import VerifiedLedger

logger = logging.getLogger(__name__)

NOT_TESTED = "not tested"
# Every audit has a large fixed cost. Past these limits, one audit of the whole ledger is cheaper.
_MAX_PARTIAL_AUDITS, _MAX_RUNS_IN_PARTIAL_AUDIT = 3, 2000
_RUNS_WITH_SAME_KEY = """
select distinct run_id from events semi join (
    select idempotency_key from events
    where run_id in (select unnest(?::text[])) and idempotency_key <> ''
) using (idempotency_key)
"""


class RunAudits:
    """Audits runs when their exceptions are first needed, and keeps the results."""

    def __init__(self, ledger: VerifiedLedger) -> None:
        self._ledger = ledger
        self._partial: list[tuple[set[str], AuditResults]] = []
        self._whole: AuditResults | None = None

    def of_whole_ledger(self) -> AuditResults:
        if self._whole is None:
            logger.debug("Auditing the whole ledger")
            self._whole = AuditResults(self._ledger, AuditPlan())
        return self._whole

    def covering(self, run_ids: Collection[str]) -> AuditResults:
        """An audit that gives these runs the same exceptions as an audit of the whole ledger."""
        for covered, audit in self._partial:
            if covered.issuperset(run_ids):
                return audit
        if self._whole or len(self._partial) >= _MAX_PARTIAL_AUDITS:
            return self.of_whole_ledger()
        # An exception names the other run that used a key only if that run is in scope too.
        others = self._ledger.tables.events.rows(_RUNS_WITH_SAME_KEY, [list(run_ids)])
        scope = sorted({*run_ids, *(row["run_id"] for row in others)})
        if len(scope) > _MAX_RUNS_IN_PARTIAL_AUDIT:
            return self.of_whole_ledger()
        logger.debug("Auditing %d runs", len(scope))
        audit = AuditResults(self._ledger, AuditPlan(runs=scope))
        self._partial.append((set(run_ids), audit))
        return audit

    def exception_codes(self, run_ids: Collection[str]) -> dict[str, str]:
        """The codes of the exceptions, for each of these runs that has any."""
        if not run_ids:
            return {}
        audit = self.covering(run_ids)
        codes = codes_by_run(f"{audit.schema}.findings")
        query = f"from ({codes}) where run_id in (select unnest(?::text[]))"
        rows = self._ledger.database.rows(query, [list(run_ids)])
        return {row["run_id"]: row["codes"] for row in rows}


def codes_by_run(table: str) -> str:
    """A query that joins each run's codes in a table of findings or exceptions into one text."""
    codes = "string_agg(distinct code, ', ' order by code) as codes"
    return f"select run_id, {codes} from {table} group by run_id"
