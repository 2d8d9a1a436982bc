"""A run's chain as a picture, and one record in full."""

from collections import defaultdict

import orjson

from oag_forensics.rendering.html import render
from oag_forensics.store.database import Database, Row
from oag_forensics.verify.findings import VERDICT_OF

PAGE = 60
_LONGEST_TEXT = 20_000
# These concern the link into an event, or what should follow it, rather than the event itself.
_BEFORE = {"broken_link": "link broken", "missing_events": "missing", "extract": "left out"}
_AFTER = {"truncated": "cut here", "open_run": "no ending"}


def chain_of(database: Database, run_id: str) -> list[Row]:
    """The run's records in order, each with its findings. Rejected lines that name it are there."""
    found = defaultdict(list)
    for finding in database.rows("from findings where run_id = ?", [run_id]):
        found[finding["record"]].append(finding)
    links = database.rows(
        """
        select id as record, sequence, type, digest, previous_digest, status
        from chain where run_id = $1
        union all
        select id, sequence, 'not an event', null, null, status from parts
        where run_id = $1 and is_rejected(status)
        order by sequence, record
        """,
        [run_id],
    )
    return [link | {"findings": found.get(link["record"], [])} for link in links]


def chain_html(links: list[Row], page: int, chosen: int | None) -> str:
    shown = [_marked(link) for link in links[page * PAGE : (page + 1) * PAGE]]
    return render("chain.html", links=shown, chosen=chosen)


def _marked(link: Row) -> Row:
    def mark(labels: dict[str, str]) -> Row | None:
        found = (each for each in link["findings"] if each["code"] in labels)
        return next((each | {"label": labels[each["code"]]} for each in found), None)

    own = (each for each in link["findings"] if each["code"] not in _BEFORE | _AFTER)
    # A key's fault is reported at its first event only, but the later ones are no more verified.
    status = link["status"]
    unverified = None if status == "verified" else {"code": status, "verdict": VERDICT_OF[status]}
    return link | {"before": mark(_BEFORE), "own": next(own, unverified), "after": mark(_AFTER)}


def record_html(database: Database, record: int) -> str:
    [row] = database.rows(
        """
        select file, line, run_id, sequence, type, digest, signer, body, decode(raw) as raw,
               coalesce(restated.status, parts.status) as status
        from parts left join restated using (id) where id = ?
        """,
        [record],
    )
    return render(
        "record.html",
        record=row,
        fields=fields_of(row["body"]) if row["body"] else {},
        findings=database.rows("from findings where record = ?", [record]),
        longest=_LONGEST_TEXT,
    )


def fields_of(body: bytes | str) -> dict[str, str]:
    """Each field of a body, as text to show."""
    return {
        name: value if isinstance(value, str) else orjson.dumps(value).decode()
        for name, value in orjson.loads(body).items()
    }
