"""The widgets of the notebooks. A `Desk` opens a case, and each panel shows the open case."""

from oag_forensics.notebook.controls import ControlsPanel
from oag_forensics.notebook.dashboard import DashboardPanel
from oag_forensics.notebook.desk import Desk
from oag_forensics.notebook.integrity import IntegrityPanel
from oag_forensics.notebook.investigation import InvestigationPanel
from oag_forensics.notebook.result_panels import QueryPanel, ReviewPanel

__all__ = [
    "ControlsPanel",
    "DashboardPanel",
    "Desk",
    "IntegrityPanel",
    "InvestigationPanel",
    "QueryPanel",
    "ReviewPanel",
]
