"""Times the metrics tables, the dashboard panel and the manager's page on a loaded ledger."""

from functools import partial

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
        filters = {widget.description: widget for widget in panel.children[0].children}
        tenant, workflow = filters["Tenant"], filters["Workflow"]
        changes = [(tenant, ("acme",)), (workflow, ("payment_patch",)), (tenant, ())]
        slowest = max(timed(partial(setattr, widget, "value", value)) for widget, value in changes)
        report("dashboard notebook, slowest filter change", f"{slowest:.2f} s")
        page = subject.folder / "page.html"
        seconds = timed(lambda: case.metrics().export(page))
        report("dashboard page", f"{seconds:.1f} s", f"{page.stat().st_size / 1e6:.1f} MB")
