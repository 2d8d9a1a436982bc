"""Decides whether one model, or one prompt version, is really cheaper than another."""

import math
from collections import defaultdict

from oag_forensics.store.database import Row

ATTRIBUTION = (
    "A run's whole cost counts towards the model and prompt version that it used first, even if it"
    " later switched to another. Runs that have not finished are left out."
)
CHEAPEST, DEARER, NO_CLEAR_DIFFERENCE = "cheapest", "dearer", "no clear difference"
TOO_FEW_RUNS = "too few runs to tell"
TOO_MANY_UNPRICED = "too many unpriced calls to tell"
NO_RIVAL = "nothing to compare with"

_MIN_RUNS, _MIN_ACCEPTED_RUNS = 30, 5
_MAX_UNDERPRICED_SHARE = 0.1  # a run is underpriced if it has a call with no known price
_Z_95 = 1.959964


def with_verdicts(rows: list[Row]) -> list[Row]:
    """Copies of the rows, with a 95% interval for the cost and a verdict within each workflow."""
    rows = [dict(row) for row in rows]
    groups = defaultdict(list)
    for row in rows:
        groups[row.get("period"), row["workflow"]].append(row)
        low = high = None
        if not _missing_evidence(row):
            cost, factor = row["cost_per_accepted"], _margin_factor(row["log_error"])
            low, high = cost / factor, cost * factor
        row["cost_per_accepted_low"], row["cost_per_accepted_high"] = low, high
    for group in groups.values():
        _set_verdicts(group)
    return [{name: value for name, value in row.items() if name != "log_error"} for row in rows]


def _missing_evidence(row: Row) -> str | None:
    if row["runs"] < _MIN_RUNS or row["accepted_runs"] < _MIN_ACCEPTED_RUNS:
        return TOO_FEW_RUNS
    if row["cost_usd"] is None or row["underpriced_runs"] > _MAX_UNDERPRICED_SHARE * row["runs"]:
        return TOO_MANY_UNPRICED
    return None


def _set_verdicts(group: list[Row]) -> None:
    if len(group) == 1:
        group[0]["verdict"] = NO_RIVAL
        return
    for row in group:
        row["verdict"] = _missing_evidence(row) or NO_CLEAR_DIFFERENCE
    comparable = [row for row in group if not _missing_evidence(row)]
    if len(comparable) == 1:  # no rival has enough evidence, so it gets a rival's verdict
        comparable[0]["verdict"] = next(filter(None, map(_missing_evidence, group)))
    elif comparable:
        cheapest, *others = sorted(comparable, key=lambda row: row["cost_per_accepted"])
        for row in others:
            if _clearly_costs_more(row, cheapest):
                row["verdict"] = DEARER
        if all(row["verdict"] == DEARER for row in others):
            cheapest["verdict"] = CHEAPEST


def _clearly_costs_more(row: Row, cheapest: Row) -> bool:
    factor = _margin_factor(math.hypot(row["log_error"], cheapest["log_error"]))
    # The last term keeps a rounding error from separating two equal costs.
    return bool(row["cost_per_accepted"] > cheapest["cost_per_accepted"] * factor * (1 + 1e-9))


def _margin_factor(log_error: float) -> float:
    return math.exp(min(_Z_95 * log_error, 50))  # capped so that it cannot overflow
