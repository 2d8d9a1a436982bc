"""Metrics on a loaded ledger."""

from oag_forensics.metrics.definitions import TABLES
from oag_forensics.notebook import DashboardPanel
from timing import report, timed


def measure(subject):
    with subject.loaded() as case:
        seconds = timed(lambda: [getattr(case.metrics(), name) for name in TABLES])
        report(
            "all metrics tables, first time",
            f"{seconds:.2f} s",
            f"{seconds / subject.verify_seconds:.1%} of `verify`",
        )
        panel = DashboardPanel(subject.desk(case))
        changes = [
            (panel._tenant, ("acme",)),
            (panel._workflow, ("payment_patch",)),
            (panel._tenant, ()),
        ]
        slowest = max(
            timed(lambda change=change: setattr(change[0], "value", change[1]))
            for change in changes
        )
        report("dashboard notebook, slowest filter change", f"{slowest:.2f} s")
        seconds = timed(lambda: case.metrics().export(subject.folder / "page.html"))
        report(
            "dashboard page",
            f"{seconds:.1f} s",
            f"{(subject.folder / 'page.html').stat().st_size / 1e6:.1f} MB",
        )
