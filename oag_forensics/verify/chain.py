"""A run's hash chain, link by link, and one line of the ledger in full."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

import jiter
import orjson

from oag_forensics.errors import InputError
from oag_forensics.rendering.html import render
from oag_forensics.store.names import unmasked_name
from oag_forensics.store.tables import Tables
from oag_forensics.verify.findings import VERDICT_OF
from oag_forensics.verify.lists import Finding

_LINKS = """
select id as record, sequence, type, digest, previous_digest, status from chain where run_id = $1
union all
select id, sequence, 'not an event', null, null, status from parts
where run_id = $1 and is_rejected(status)
order by sequence, record
"""
_RUN_IDS = "select distinct run_id as name from parts"
_RECORD = """
select file, line, run_id, sequence, type, digest, signer, body, decode(raw) as raw,
       coalesce(corrected_statuses.status, parts.status) as status
from parts left join corrected_statuses using (id) where id = ?
"""
# These findings are about a gap before or after an event, so they are drawn beside it.
_GAP_BEFORE = {"broken_link": "link broken", "missing_events": "missing", "extract": "left out"}
_GAP_AFTER = {"truncated": "cut here", "open_run": "no ending"}
_MOST_LINKS_DRAWN = 200


class Link(NamedTuple):
    """One event of a chain, or a rejected line that names the run."""

    record: int  # pass it to `Case.record` to see the line
    sequence: int | None
    type: str
    digest: str | None
    previous_digest: str | None
    status: str  # `verified`, or else the code of what is wrong with the line or its signature
    findings: list[Finding]


class _Mark(NamedTuple):
    label: str
    verdict: str
    message: str = ""


@dataclass(frozen=True, repr=False)
class Chain:
    """The links of one run, in order. A notebook shows it as a picture."""

    links: list[Link]

    @classmethod
    def of(cls, tables: Tables, run_id: str) -> Self:
        run_id = unmasked_name(tables, run_id, _RUN_IDS)
        findings = defaultdict(list)
        for finding in _findings_with(tables, "run_id", run_id):
            findings[finding.record].append(finding)
        links = [
            Link(**row | {"type": tables.mask(row["type"])}, findings=findings[row["record"]])
            for row in tables.database.stream(_LINKS, [run_id])
        ]
        return cls(links)

    def as_html(self, start: int = 0, stop: int | None = None, selected: int | None = None) -> str:
        """Draw `links[start:stop]`, and highlight the link whose `record` is `selected`."""
        drawn = [
            (link, _gap(link, _GAP_BEFORE), _fault(link), _gap(link, _GAP_AFTER))
            for link in self.links[start:stop]
        ]
        return render("chain.html", drawn=drawn, total=len(self.links), selected=selected)

    def _repr_html_(self) -> str:
        return self.as_html(0, _MOST_LINKS_DRAWN)


def _gap(link: Link, labels: dict[str, str]) -> _Mark | None:
    for finding in link.findings:
        if finding.code in labels:
            return _Mark(labels[finding.code], finding.verdict, finding.message)
    return None


def _fault(link: Link) -> _Mark | None:
    for finding in link.findings:
        if finding.code not in _GAP_BEFORE | _GAP_AFTER:
            return _Mark(finding.code, finding.verdict)
    # A key's fault is reported only at the first event that it signed, but affects them all.
    return None if link.status == "verified" else _Mark(link.status, VERDICT_OF[link.status])


@dataclass(frozen=True)
class Record:
    """One line of the ledger, whether or not it is a valid event. Credentials are masked."""

    file: str
    line: int
    run_id: str | None
    sequence: int | None
    type: str | None
    digest: str | None
    signer: str | None
    raw: str | None  # the line as it is in its file, or None if it holds a credential
    status: str  # as in `Link`
    fields: dict[str, str]  # each value as text; empty for a rejected line
    findings: list[Finding]

    @classmethod
    def of(cls, tables: Tables, record: int) -> Self:
        if not (rows := tables.database.rows(_RECORD, [int(record)])):
            raise InputError(f"the ledger has no record {record}; take one from a finding or chain")
        event, raw = orjson.loads(rows[0].pop("body") or "{}"), rows[0].pop("raw")
        # JSON can escape the characters of a credential, so the line cannot be masked in place.
        holds_credential = any(tables.mask(each) != each for each in (event, raw, _readable(raw)))
        return cls(
            **tables.mask.row(rows[0]),
            raw=None if holds_credential else raw,
            fields=fields_of(orjson.dumps(tables.mask(event))),
            findings=_findings_with(tables, "record", int(record)),
        )

    def as_html(self) -> str:
        """The fields and the raw line, side by side."""
        return render("record.html", record=self)

    _repr_html_ = as_html


def raw_line(tables: Tables, run_id: str, sequence: int) -> str:
    query = "select decode(raw) as raw from chain where run_id = ? and sequence = ? order by id"
    exact_id = unmasked_name(tables, run_id, _RUN_IDS)
    if not (rows := tables.database.rows(query, [exact_id, int(sequence)])):
        raise InputError(f"the ledger has no event {sequence} in the run {run_id}")
    return "\n".join(row["raw"] for row in rows)


def _findings_with(tables: Tables, column: str, value: object) -> list[Finding]:
    query = f"from findings where {column} = ? order by rowid"
    return tables.page(Finding, query, [value], limit=None, offset=0).rows


def _readable(line: str) -> object:
    """As much of a line as can be parsed. A rejected line has no body, but may have a password."""
    try:
        return jiter.from_json(line.encode(), partial_mode="trailing-strings")
    except ValueError:
        return None


def fields_of(body: bytes | str) -> dict[str, str]:
    """Each field of an event's JSON body, as text to show."""
    return {
        name: value if isinstance(value, str) else orjson.dumps(value).decode()
        for name, value in orjson.loads(body).items()
    }
