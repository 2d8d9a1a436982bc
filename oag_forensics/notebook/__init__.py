"""The widgets of the notebooks. A `Desk` holds the open case, and each panel follows it."""

from oag_forensics.notebook.controls import ControlsPanel
from oag_forensics.notebook.dashboard import DashboardPanel
from oag_forensics.notebook.desk import Desk
from oag_forensics.notebook.integrity import IntegrityPanel
from oag_forensics.notebook.investigation import InvestigationPanel
from oag_forensics.notebook.query import QueryPanel
from oag_forensics.notebook.review import ReviewPanel

__all__ = [
    "ControlsPanel",
    "DashboardPanel",
    "Desk",
    "IntegrityPanel",
    "InvestigationPanel",
    "QueryPanel",
    "ReviewPanel",
]
