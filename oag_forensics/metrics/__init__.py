"""Cost, failure and waiting-time metrics, and the dashboard that shows them.

To add a table or a column, start in `definitions.py`.
"""

from oag_forensics.metrics.cards import Card, CountedRun
from oag_forensics.metrics.charts import chart_script
from oag_forensics.metrics.dashboard import Dashboard, DashboardSection
from oag_forensics.metrics.headlines import Headline
from oag_forensics.metrics.metrics import (
    IncidentSignature,
    Metrics,
    RejectionReason,
    WaitingRequest,
)
from oag_forensics.metrics.queries import RunFilter, TimeBucket

__all__ = [
    "Card",
    "CountedRun",
    "Dashboard",
    "DashboardSection",
    "Headline",
    "IncidentSignature",
    "Metrics",
    "RejectionReason",
    "RunFilter",
    "TimeBucket",
    "WaitingRequest",
    "chart_script",
]
