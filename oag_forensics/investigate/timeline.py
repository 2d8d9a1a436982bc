"""A run's timeline, and its context at one event."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from typing import Any

from oag_forensics._util.text import counted, printable, shortened, utc
from oag_forensics.investigate.context import Context
from oag_forensics.investigate.record import Entry, Payload, RunRecord
from oag_forensics.ledger.events import MODELS
from oag_forensics.ledger.times import parse_time
from oag_forensics.policy import State
from oag_forensics.rendering.formatting import dollars, duration
from oag_forensics.rendering.html import render
from oag_forensics.rendering.terminal import as_text, section
from oag_forensics.store.database import Row

LANES = ("run", "model", "tools", "approvals", "gates")
_LANE_OF = {
    "model": "model",
    "tool": "tools",
    "approval": "approvals",
    "validation": "gates",
    "artifact": "gates",
}
WINDOW, MOST_ACTIONS, LONGEST_PAYLOAD = 40, 12, 4000
_LONG_WAIT = 10


def timeline_rows(run: RunRecord, findings: list[Row], places: Iterable[int]) -> Iterator[Row]:
    found = defaultdict(list)
    for finding in findings:
        found[finding["sequence"]].append(finding)
    for place in places:
        entry = run.entries[place]
        moment = parse_time(entry.get("timestamp"))
        before = parse_time(run.entries[place - 1].get("timestamp")) if place else None
        kind, _, verb = entry.type.partition(".")
        yield {
            "place": place,
            "sequence": entry.sequence,
            "time": moment,
            "after_s": (moment - before).total_seconds() if moment and before else None,
            "lane": _LANE_OF.get(kind, "run") if entry.type in MODELS else "run",
            "type": entry.type,
            "subject": entry.subject,
            "details": list(_details(entry)),
            "went_wrong": verb in ("failed", "rejected", "abandoned"),
            "verified": entry.status == "verified",
            "findings": [finding["code"] for finding in found[entry.sequence]],
        }


def _details(entry: Entry) -> Iterator[str]:
    if (entry.get("attempt") or 0) > 1:
        yield f"retry: attempt {entry.get('attempt')}"
    if entry.type in ("approval.granted", "approval.rejected"):
        yield f"by {entry.fields['actor']}"
    yield from (
        word.replace("_", " ")
        for word in ("fallback", "fixture", "outcome_unknown")
        if entry.get(word)
    )
    yield from filter(None, map(entry.get, ("agent", "operation_id", "error", "reason")))


def wait_of(row: Row) -> str | None:
    return duration(row["after_s"]) if (row["after_s"] or 0) >= _LONG_WAIT else None


def headline_of(run: RunRecord) -> str:
    summary = run.summary
    parts = [
        summary["workflow"],
        summary["tenant"],
        summary["outcome"],
        counted(summary["events"], "event"),
    ]
    parts += [summary["started_at"] and f"started {utc(summary['started_at'])}"]
    parts += [summary["replay_of"] and f"a replay of {summary['replay_of']}"]
    imported = " Imported: custody begins at import." if summary["imported_from"] else ""
    return f"{', '.join(filter(None, parts))}.{imported}"


def timeline_text(run: RunRecord, findings: list[Row]) -> str:
    lines = [f"{run.summary['verdict'].upper()}  {run.id}: {headline_of(run)}"]
    lines += section(
        "Findings", (f"  {f['code']} at event {f['sequence']}: {f['message']}" for f in findings)
    )
    lines.append("")
    for row in timeline_rows(run, findings, range(len(run.entries))):
        if wait := wait_of(row):
            lines.append(f"{'':7}… {wait}")
        marks = "".join(f"  ✕ {code}" for code in row["findings"])
        what = shortened("  ".join(filter(None, [row["subject"], "; ".join(row["details"])])), 300)
        lines.append(
            f"{row['sequence']:>5}  {row['lane']:<10}{row['type']:<20}{what}{marks}".rstrip()
        )
    return as_text(lines)


def timeline_html(run: RunRecord, findings: list[Row], place: int | None = None) -> str:
    start = (place or 0) // WINDOW * WINDOW
    places = range(start, min(start + WINDOW, len(run.entries)))
    rows = list(timeline_rows(run, findings, places))
    return render(
        "timeline.html",
        rows=rows,
        lanes=LANES,
        chosen=place,
        wait_of=wait_of,
        total=len(run.entries),
    )


def payload_text(payload: Payload) -> str:
    if payload.data is None:
        return f"({payload.problem})"
    value = payload.value
    if isinstance(value, bytes):
        text = value[: 4 * LONGEST_PAYLOAD].decode(errors="replace")
        if "\0" in text or text.count("\ufffd") > 1:
            return f"({counted(len(value), 'byte')} that are not text)"
    else:
        text = (
            json.dumps(value, indent=2, ensure_ascii=False)
            .encode(errors="backslashreplace")
            .decode()
        )
    more = f"\n… of {counted(len(payload.data), 'byte')}" if len(text) > LONGEST_PAYLOAD else ""
    return text[:LONGEST_PAYLOAD] + more


def context_facts(context: Context) -> dict[str, str]:
    spend = "none recorded" if context.cost_usd is None else dollars(context.cost_usd)
    if context.calls_without_cost:
        spend += f", and {counted(context.calls_without_cost, 'call')} with no recorded cost"
    facts = {
        "actor": context.actor,
        "tenant": context.tenant,
        "state": context.state,
        "registry": context.registry,
    }
    facts |= context.versions | {"spend so far": f"{spend}; {counted(context.tokens, 'token')}"}
    return {name.replace("_", " "): _plain(value) for name, value in facts.items()}


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "not recorded" if value is None else str(value)


def context_data(context: Context) -> dict[str, object]:
    payloads = {
        part: {"text": None if p.data is None else payload_text(p), "problem": p.problem}
        for part, p in context.payloads.items()
    }
    return {each.name: getattr(context, each.name) for each in fields(context)} | {
        "actions": list(map(asdict, context.actions)),
        "payloads": payloads,
    }


def context_text(context: Context) -> str:
    lines = [f"{context.run_id}, event {context.sequence}: {context.event['type']}"]
    lines += section("Cannot be trusted", (f"  {doubt}" for doubt in context.doubts))
    lines += section(
        "Context", (f"  {name:22}{value}" for name, value in context_facts(context).items())
    )
    actions = (
        f"  {a.status:22}{a.tool}  {counted(a.attempts, 'attempt')}  "
        + " ".join(a.approvers + a.operation_ids)
        for a in context.actions
    )
    lines += section("Actions", actions)
    gates = (
        f"  {'passed' if v['passed'] else 'failed':22}{gate}  {v['reason'] or ''}"
        for gate, v in context.gates.items()
    )
    lines += section("Gates", gates)
    for part, payload in context.payloads.items():
        lines += section(
            f"Payload: {part}", (f"  {line}" for line in payload_text(payload).split("\n"))
        )
    return as_text(lines) + "\n\nRaw line\n  " + printable(context.raw)


def context_html(run: RunRecord, context: Context) -> str:
    latest = sorted(context.actions, key=lambda action: action.last_event)[-MOST_ACTIONS:]
    return render(
        "context.html",
        context=context,
        facts=context_facts(context),
        states=_states(run, context),
        actions=latest,
        payloads={part: payload_text(payload) for part, payload in context.payloads.items()},
    )


def _states(run: RunRecord, context: Context) -> dict[str, State]:
    """The workflow's states in the order in which they can be reached, or else those seen."""
    workflow = run.policy and run.policy.workflows.get(context.workflow or "")
    known = workflow.states if workflow else {}
    order = [workflow.initial] if workflow else []
    for name in order:
        order += [to for to in dict.fromkeys(known[name].transitions.values()) if to not in order]
    seen = filter(None, [*context.states_visited[-50:], context.state])
    return {name: known.get(name, State()) for name in dict.fromkeys([*order, *known, *seen])}
