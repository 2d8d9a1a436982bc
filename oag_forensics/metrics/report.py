"""The manager's page: one file of figures, with no payload or raw event."""

import json

from oag_forensics._util.files import StrPath
from oag_forensics._util.text import counted, printable, shortened
from oag_forensics.ledger.inputs import Inputs
from oag_forensics.metrics.charts import vega_bundle
from oag_forensics.metrics.dashboard import Dashboard
from oag_forensics.metrics.measuring import Measures
from oag_forensics.rendering.html import render
from oag_forensics.rendering.output import checked_output, writing
from oag_forensics.store.masking import Mask
from oag_forensics.verify.findings import Verdict
from oag_forensics.verify.integrity import Integrity
from oag_forensics.version import __version__

MOST_WORKFLOWS = 20
_BYTES_FOR_WORKFLOWS = 1_400_000  # so that the page stays under 3 MB
_VERDICTS = {
    Verdict.INTACT: ("The record is intact.", "Every signature and link was checked."),
    Verdict.UNPROVEN: (
        "The record is unproven.",
        "It cannot be shown to be whole, so these figures may be incomplete.",
    ),
    Verdict.BROKEN: (
        "The record is broken.",
        "It was changed or damaged. Have it looked into before you rely on these figures.",
    ),
}


def write_dashboard(
    measures: Measures, integrity: Integrity, inputs: Inputs, mask: Mask, to: StrPath
) -> None:
    path = checked_output(inputs, to, ".html")
    busiest = sorted(measures.table("runs"), key=lambda row: -row["runs"])
    names = (
        [row["workflow"] for row in busiest if row["workflow"] is not None]
        if len(busiest) > 1
        else []
    )
    views = [
        ("All workflows", Dashboard(measures, mask, is_for_sending=True)),
        *_workflow_views(measures, mask, names),
    ]
    shapes = {id(card.spec): card.spec for _, view in views for card in view.cards if card.spec}
    places = {shape: place for place, shape in enumerate(shapes)}
    title, text = _VERDICTS[integrity.verdict]
    seal = f"A seal covers {integrity.sealed_runs:,} of {counted(integrity.run_count, 'run')}."
    page = render(
        "dashboard.html",
        views=views,
        unlisted=len(names) - len(views) + 1,
        filters=str(measures.filter.masked(mask)).split("; ")[1:],
        shapes=list(shapes.values()),
        charts=[
            [
                card.spec and {"shape": places[id(card.spec)], "rows": card.points}
                for card in view.cards
            ]
            for _, view in views
        ],
        verdict=integrity.verdict,
        verdict_title=title,
        verdict_text=" ".join(
            [
                text,
                seal if integrity.sealed_runs else "No seal shows that it is complete.",
                *integrity.caveats,
            ]
        ),
        made_at=integrity.checked_at,
        version=__version__,
        vega=vega_bundle().replace("</script", r"<\/script"),
    )
    with writing(path) as file:
        file.write(page.encode())


def _workflow_views(
    measures: Measures, mask: Mask, names: list[str]
) -> list[tuple[str, Dashboard]]:
    """Those of the first workflows that fit, by name."""
    views, room = [], _BYTES_FOR_WORKFLOWS
    for name in names[:MOST_WORKFLOWS]:
        view = Dashboard(measures.narrowed(workflows=[name]), mask, is_for_sending=True)
        room -= _bytes_in_page(view)
        if room <= 0:
            break
        views.append((printable(shortened(mask(name), 80)), view))
    return sorted(views, key=lambda each: each[0])


def _bytes_in_page(view: Dashboard) -> int:
    points = json.dumps([card.points for card in view.cards])
    return len(render("board.html", dashboard=view).encode()) + len(points)
