"""Which kinds of facts each source of runs records: native ledgers, traces and receipts.

A missing approval is evidence only if the run's source would have recorded one. So a control names,
in its column `assumes`, the kind of fact that it relies on. If the run's source does not record
that kind, the audit counts the item as untestable. A run that falsely claims to come from traces
can therefore make an audit incomplete, but never clean.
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
