"""Diffs, replays and reviews as a headline over tables, which text and HTML both print."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from oag_forensics._util.text import counted, printable, shortened
from oag_forensics.investigate.differences import RunDiff
from oag_forensics.investigate.replay import ReplayResults
from oag_forensics.investigate.workflows import WorkflowReplay
from oag_forensics.rendering.html import render
from oag_forensics.rendering.terminal import aligned, as_text, section
from oag_forensics.store.database import Row

if TYPE_CHECKING:  # it imports jsonschema, which is slow to load
    from oag_forensics.investigate.contracts.review import ReviewResults

_MOST_ROWS = 200
_TONES = {"same": "passed", "diverged": "broken", "defects": "broken", "unproven": "unproven"}


@dataclass(frozen=True)
class Sheet:
    word: str
    sentence: str
    tables: dict[str, list[Row]] = field(default_factory=dict)

    def _cells(self) -> Iterator[tuple[str, list[str], list[list[str]], int]]:
        for title, rows in self.tables.items():
            if rows:
                cells = [[cell_text(value) for value in row.values()] for row in rows[:_MOST_ROWS]]
                yield (
                    title,
                    [name.replace("_", " ") for name in rows[0]],
                    cells,
                    len(rows) - len(cells),
                )

    def text(self) -> str:
        lines = [f"{self.word.upper()}  {self.sentence}"]
        for title, columns, cells, more in self._cells():
            table = [columns, *([shortened(cell, 160) for cell in row] for row in cells)]
            lines += section(title, (f"  {line}" for line in aligned(table)))
            lines += [f"  … and {more:,} more"] * bool(more)
        return as_text(lines)

    def html(self) -> str:
        return render(
            "sheet.html", sheet=self, tone=_TONES.get(self.word, ""), tables=list(self._cells())
        )


def cell_text(value: Any) -> str:
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else printable(shortened(str(value), 600))


def _typed(row: Row, *names: str) -> Row:
    """As JSON, so that "1" and 1, or null and nothing, can be told apart."""
    return row | {name: json.dumps(row[name], ensure_ascii=False, default=str) for name in names}


def divergence_of(diff: RunDiff) -> str:
    other = "other" if diff.other_verdict == "intact" else f"other, which is {diff.other_verdict}"
    runs = f"{diff.run_id} (this) against {diff.other_id} ({other})."
    if (first := diff.first_divergence) is None:
        return f"{runs} They take the same steps."
    at = (
        "after this run's last event"
        if first["sequence"] is None
        else f"at event {first['sequence']}"
    )
    return f"{runs} Their steps first part {at}: {first['this']}, against {first['other']}."


def diff_sheet(diff: RunDiff) -> Sheet:
    title = "Payloads" + (", of the first events only" if diff.is_partial else "")
    payloads = [_typed(row, "this", "other") for row in diff.payloads]
    return Sheet(
        "compared", divergence_of(diff), {"Versions that differ": diff.versions, title: payloads}
    )


def related_rows(related: list[Row]) -> list[Row]:
    names = ("run_id", "tenant", "related_by", "outcome", "verdict", "exceptions")
    return [_only(row, *names) for row in related]


def relations_text(related: list[Row], good_run: str | None) -> str:
    table = [[cell_text(value) for value in row.values()] for row in related_rows(related)]
    lines = [*section("Related runs", (f"  {line}" for line in aligned(table) if table))]
    if related and (more := related[0]["_total"] - len(related)):
        lines.append(f"  … and {more:,} more")
    if good_run:
        lines += ["", f"To compare it with a run that has no finding, add --diff {good_run}"]
    return as_text(lines)


def approvals_sheet(rows: list[Row]) -> Sheet:
    if not rows:
        return Sheet("unproven", "No action that ran is known to need an approval.")
    if all(row["same"] for row in rows):
        return Sheet("same", "What ran is what was approved.")
    place = ("tool", "approval", "ran_at")
    changed = [_typed(row, "approved", "ran") for row in rows if row["field"]]
    audited = [row for row in rows if not (row["same"] or row["field"])]
    tables = {
        "Differences": [_only(row, *place, "field", "approved", "ran") for row in changed],
        "From the audit": [_only(row, *place, "why") for row in audited],
    }
    if any(row["result"] == "diverged" for row in rows):
        summary = "What ran differs from what was approved, or the audit found an exception."
        return Sheet("diverged", summary, tables)
    return Sheet("unproven", "The evidence does not show that what ran was approved.", tables)


def _only(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}


def stage_rows(results: ReplayResults) -> list[Row]:
    names = ("sequence", "kind", "name", "result", "detail")
    return [
        {name: getattr(each, name) for name in names}
        | {"differences": [d._asdict() for d in each.differences]}
        for each in results.outcomes
    ]


def replay_sheet(results: ReplayResults) -> Sheet:
    rows = stage_rows(results)
    differences = [
        {"sequence": row["sequence"], "name": row["name"], **_typed(found, "expected", "actual")}
        for row in rows
        for found in row.pop("differences")
    ]
    tally = (
        ", ".join(f"{count:,} {result}" for result, count in results.counts.items()) or "no stages"
    )
    doubt = "" if results.run.summary["trusted"] else " The run's own signatures are not verified."
    sentence = f"{results.run.id}: {tally}. Only stages marked same or diverged ran.{doubt}"
    return Sheet(results.conclusion, sentence, {"Differences": differences, "Stages": rows})


def workflow_sheet(result: WorkflowReplay) -> Sheet:
    rows = [
        {"sequence": result.sequence, **_typed(d._asdict(), "expected", "actual")}
        for d in result.differences
    ]
    return Sheet(
        result.conclusion, f"{result.detail[0].upper()}{result.detail[1:]}.", {"Differences": rows}
    )


def backtest_sheet(rows: list[Row]) -> Sheet:
    counts = Counter(row["change"] for row in rows)
    stopped, passed = (
        counted(counts["would_stop"], "delivery", "deliveries"),
        counted(counts["would_pass"], "rejection"),
    )
    withheld = f" {counts['no_payload']:,} could not be tested." if counts["no_payload"] else ""
    withheld += f" The gate crashed on {counts['crashed']:,}." if counts["crashed"] else ""
    changes = [
        {name: row[name] for name in ("change", "gate", "run_id", "sequence", "reason")}
        for row in rows
        if row["change"] != "unchanged"
    ]
    sentence = f"It would have stopped {stopped}, and would now pass {passed}."
    return Sheet(
        "back-test", f"{counted(len(rows), 'check')}. {sentence}{withheld}", {"Changes": changes}
    )


def review_sheet(review: "ReviewResults") -> Sheet:
    gaps = [f" {counted(review.withheld, 'output')} withheld."] * bool(review.withheld)
    gaps += [" With no policy, roles were not checked."] * (not review.has_policy)
    sentence = (
        f"{counted(len(review.defects), 'defect')}, against"
        f" {counted(review.outputs, 'recorded output')} of this shape."
        f" The contract would refuse {len(review.refused):,} of them.{''.join(gaps)}"
    )
    defects = [
        {
            "defect": d.code,
            "field": d.field,
            "what_is_wrong": d.message,
            "seen_in": ", ".join(d.seen_in[:5]),
        }
        | {"rule": "heuristic" if d.heuristic else "exact"}
        for d in review.defects
    ]
    word = "defects" if defects else "none found" if review.outputs else "unproven"
    return Sheet(
        word, sentence, {"Defects": defects, "Outputs that it would refuse": review.refused}
    )
