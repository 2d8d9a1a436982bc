"""Investigating an incident: finding a run, reading it, comparing it and replaying it."""

from oag_forensics.investigate.backtest import Backtest
from oag_forensics.investigate.contracts.review import Review
from oag_forensics.investigate.run import BrokenRunError, RecordedRun
from oag_forensics.investigate.stages import StageSource

__all__ = ["Backtest", "BrokenRunError", "RecordedRun", "Review", "StageSource"]
