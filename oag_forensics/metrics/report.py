"""The manager's page: one HTML file of figures, which holds no payload or raw event."""

import json
import logging

from oag_forensics._util.files import StrPath
from oag_forensics.metrics.charts import chart_script
from oag_forensics.metrics.dashboard import Dashboard
from oag_forensics.metrics.queries import MetricQueries
from oag_forensics.rendering.html import render
from oag_forensics.rendering.output import checked_output, writing
from oag_forensics.verify.verified import VerifiedLedger
from oag_forensics.version import __version__

logger = logging.getLogger(__name__)

_MAX_WORKFLOW_VIEWS = 20
_MAX_BYTES_OF_WORKFLOW_VIEWS = 1_400_000  # this keeps the whole page under 3 MB


def write_page(ledger: VerifiedLedger, queries: MetricQueries, to: StrPath) -> None:
    path = checked_output(ledger.inputs, to, ".html")
    rows = sorted(queries.rows("runs"), key=lambda row: -row["runs"])
    workflows = [row["workflow"] for row in rows if row["workflow"] is not None and len(rows) > 1]
    workflow_views = _workflow_views(queries, workflows)
    views = [("All workflows", Dashboard(queries, is_for_export=True)), *workflow_views]
    specs: dict[str, int] = {}  # each distinct specification is stored once, to keep the page small
    charts = [
        [
            card.spec
            and {"spec": specs.setdefault(json.dumps(card.spec), len(specs)), "rows": card.points}
            for card in dashboard.cards
        ]
        for _, dashboard in views
    ]
    page = render(
        "dashboard.html",
        views=views,
        unlisted_workflows=len(workflows) - len(workflow_views),
        filter_names=queries.masked_filter_names(),
        specs=[json.loads(spec) for spec in specs],
        charts=charts,
        integrity=ledger.integrity,
        version=__version__,
        chart_script=chart_script().replace("</script", r"<\/script"),
    )
    with writing(path) as file:
        file.write(page.encode())
    logger.debug("Wrote %s, with views of %d workflows", path, len(workflow_views))


def _workflow_views(queries: MetricQueries, workflows: list[str]) -> list[tuple[str, Dashboard]]:
    """The name and dashboard of each workflow in turn, until the page would be too large."""
    views, size = [], 0
    for workflow in workflows[:_MAX_WORKFLOW_VIEWS]:
        dashboard = Dashboard(queries.with_filter(workflows=[workflow]), is_for_export=True)
        points = json.dumps([card.points for card in dashboard.cards])
        size += len(dashboard.as_html().encode()) + len(points)
        if size >= _MAX_BYTES_OF_WORKFLOW_VIEWS:
            break
        views.append((queries.masked_text(workflow), dashboard))
    return sorted(views, key=lambda view: view[0])
