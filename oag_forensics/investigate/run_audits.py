"""Auditing only the runs that an investigation looks at."""

import logging
from collections.abc import Collection

from oag_forensics.audit.partial import PartialAudit, runs_read_by_controls
from oag_forensics.audit.plan import AuditPlan
from oag_forensics.audit.results import AuditResults
from oag_forensics.verify.verified import VerifiedLedger

logger = logging.getLogger(__name__)

NOT_TESTED = "not tested"
# The fixed cost of an audit, as the number of events that take as long to audit.
_FIXED_COST = 50_000


class RunAudits:
    """Audits runs when their exceptions are first needed, and keeps the results."""

    def __init__(self, ledger: VerifiedLedger) -> None:
        self._ledger = ledger
        self._partial: list[tuple[set[str], PartialAudit]] = []
        self._whole: AuditResults | None = None
        # Once partial audits have cost half as much as a whole one, the whole ledger is audited.
        # A loop over thousands of runs therefore costs little more than one whole audit.
        self._budget = ledger.integrity.lines.loaded // 2

    def of_whole_ledger(self) -> AuditResults:
        if self._whole is None:
            logger.debug("Auditing the whole ledger")
            self._whole = AuditResults(self._ledger, AuditPlan())
        return self._whole

    def covering(self, run_ids: Collection[str]) -> AuditResults | PartialAudit:
        """An audit that gives these runs the same exceptions as an audit of the whole ledger."""
        if self._whole:
            return self._whole
        for covered, audit in self._partial:
            if covered.issuperset(run_ids):
                return audit
        runs_read = runs_read_by_controls(self._ledger.tables, run_ids)
        events = sum(runs_read.values())
        if events > self._budget:
            return self.of_whole_ledger()
        logger.debug("Auditing %d runs, with %d events", len(runs_read), events)
        audit = PartialAudit(self._ledger.tables, runs_read)
        self._partial.append((set(run_ids), audit))
        self._budget -= events + _FIXED_COST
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
