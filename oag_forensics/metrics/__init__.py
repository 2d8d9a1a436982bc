"""Cost, failure and waiting-time metrics, and the dashboard that shows them.

To add a table or a column, start in `definitions.py`.
"""

from oag_forensics.metrics.cards import Card
from oag_forensics.metrics.charts import chart_script
from oag_forensics.metrics.dashboard import Dashboard
from oag_forensics.metrics.metrics import Metrics
from oag_forensics.metrics.queries import RunFilter, TimeBucket

__all__ = ["Card", "Dashboard", "Metrics", "RunFilter", "TimeBucket", "chart_script"]
