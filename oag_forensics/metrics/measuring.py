"""The names that `Case.metrics` imports. Delete this file once it calls `Metrics.of`."""

from oag_forensics.metrics.queries import MetricQueries as Measures
from oag_forensics.metrics.queries import RunFilter as Filter
from oag_forensics.metrics.queries import TimeBucket as Bucket

__all__ = ["Bucket", "Filter", "Measures"]
