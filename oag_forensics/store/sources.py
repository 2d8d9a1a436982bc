"""What each source of runs records.

That a run holds no approval means something only if its source records approvals. A control names
the record that its result `assumes`, and the audit counts the item as untestable where the run's
source lacks that record. So a run that claims to come from traces can make an audit incomplete,
but never clean.
"""

from oag_forensics.store.database import literal

KINDS_OF_RECORD = (
    "actors",
    "approvals",
    "deliveries",
    "fallbacks",
    "idempotency keys",
    "model calls",
    "operation ids",
    "prompt versions",
    "retries",
    "states",
    "tenants",
    "the order of events",
    "unknown outcomes",
    "workflows",
)
RECORDED_BY = {
    "native": KINDS_OF_RECORD,
    "traces": ("model calls",),
    "receipts": ("actors",),
}

_CASES = "".join(
    f"\n    when {literal(source)} then kind in ({', '.join(map(literal, kinds))})"
    for source, kinds in RECORDED_BY.items()
)
RECORDS_MACRO = f"create or replace macro records(source, kind) as case source{_CASES}\nend;"
