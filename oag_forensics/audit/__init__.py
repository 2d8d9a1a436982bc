"""Testing what agents did against the policy. Each control is SQL that the auditor can read."""

from oag_forensics.audit.audit import Audit
from oag_forensics.audit.evidence import ItemEvidence
from oag_forensics.audit.items import (
    AuditItem,
    BlockedAttempt,
    ControlException,
    QuickApproval,
    SampledAction,
    UntestedItem,
)
from oag_forensics.audit.plan import DEFAULT_ID_COLUMN, AuditPlan, parse_waivers
from oag_forensics.audit.results import QUICK_APPROVAL_SECONDS
from oag_forensics.audit.workpaper import WORKPAPER_SUFFIXES

__all__ = [
    "DEFAULT_ID_COLUMN",
    "QUICK_APPROVAL_SECONDS",
    "WORKPAPER_SUFFIXES",
    "Audit",
    "AuditItem",
    "AuditPlan",
    "BlockedAttempt",
    "ControlException",
    "ItemEvidence",
    "QuickApproval",
    "SampledAction",
    "UntestedItem",
    "parse_waivers",
]
