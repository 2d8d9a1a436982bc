"""Whether one model, or one prompt version, really is cheaper than another."""

import math
from collections import defaultdict

from oag_forensics.store.database import Row

FEWEST_RUNS, FEWEST_ACCEPTED = 30, 5
MOST_UNDERPRICED = 0.1
ATTRIBUTION = (
    "A run counts, with all its cost, for the model and prompt version of its first call, even if"
    " others took over. Open runs are left out."
)
TOO_FEW, UNPRICED, ALONE = (
    "too few runs to tell",
    "too many unpriced calls to tell",
    "nothing to compare with",
)
CHEAPEST, DEARER, UNCLEAR = "cheapest", "dearer", "no clear difference"
_Z = 1.959964


def judged(rows: list[Row]) -> list[Row]:
    """Add the 95% interval of the cost per accepted outcome, and a verdict within each workflow."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.get("period"), row["workflow"]].append(row)
        has_interval = _obstacle(row) is None
        for end, side in (("low", -1), ("high", 1)):
            spread = math.exp(min(side * _Z * row["log_error"], 50)) if has_interval else None
            row[f"cost_per_accepted_{end}"] = spread and row["cost_per_accepted"] * spread
    for group in groups.values():
        _give_verdicts(group)
    return [{name: value for name, value in row.items() if name != "log_error"} for row in rows]


def _obstacle(row: Row) -> str | None:
    if row["runs"] < FEWEST_RUNS or row["accepted_runs"] < FEWEST_ACCEPTED:
        return TOO_FEW
    if row["cost_usd"] is None or row["underpriced_runs"] > MOST_UNDERPRICED * row["runs"]:
        return UNPRICED
    return None


def _give_verdicts(group: list[Row]) -> None:
    fit = sorted((row for row in group if not _obstacle(row)), key=lambda r: r["cost_per_accepted"])
    for row in group:
        obstacle = _obstacle(row) or (
            len(fit) == 1 and next(filter(None, map(_obstacle, group)), None)
        )
        row["verdict"] = ALONE if len(group) == 1 else obstacle or UNCLEAR
    if len(fit) > 1:
        best, *others = fit
        dearer = [row for row in others if _is_clearly_dearer(row, best)]
        for row in dearer:
            row["verdict"] = DEARER
        if len(dearer) == len(others):
            best["verdict"] = CHEAPEST


def _is_clearly_dearer(row: Row, best: Row) -> bool:
    margin = math.exp(min(_Z * math.hypot(row["log_error"], best["log_error"]), 50))
    return bool(row["cost_per_accepted"] > best["cost_per_accepted"] * margin * (1 + 1e-9))
