"""The definition of every metrics table.

To add a column, add an entry to a table's `columns`. To add a table, add it to `TABLES` and give
`Metrics` a property of the same name. It then appears in the text and JSON, and can be charted.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Rate(NamedTuple):
    """The ratio of two columns defined before it. It adds `_low` and `_high`, a 95% interval."""

    part: str
    whole: str


@dataclass(frozen=True)
class MetricTable:
    """The parts of a GROUP BY query. Other keys can replace its own, to get totals or trends.

    Attributes:
        source: The table of `sql/facts.sql` to read. Its rows also have their run's columns.
        keys: The name and SQL of each column to group by.
        columns: The name of each other column, with its SQL aggregate or its `Rate`. A name that
            contains "cost" is in dollars; the suffix "_s" means seconds, and "_share" a percentage.
        where: The SQL condition that a row of the source must meet.
        includes_replays: Whether runs that replay another run are read too.
    """

    source: str
    keys: dict[str, str]
    columns: dict[str, str | Rate]
    where: str = "true"
    includes_replays: bool = False

    @property
    def rates(self) -> dict[str, Rate]:
        return {name: rate for name, rate in self.columns.items() if isinstance(rate, Rate)}


def _by(*columns: str) -> dict[str, str]:
    return {column: column for column in columns}


# The standard error of log(cost_usd / accepted), by the delta method.
_LOG_COST_ERROR = """sqrt(greatest(0, runs * (
    ratio(var_samp(coalesce(run_cost, 0)::double), cost_usd::double ^ 2)
    + ratio(var_samp(run_accepted), accepted ^ 2)
    - 2 * ratio(covar_samp(coalesce(run_cost, 0)::double, run_accepted),
                cost_usd::double * accepted)
)))"""


def _comparison_by(subject: str) -> MetricTable:
    return MetricTable(
        source="runs",
        where=f"outcome <> 'open' and not is_ungraded and first_{subject} is not null",
        keys={"workflow": "workflow", subject: f"first_{subject}"},
        columns={
            "runs": "count(*)",
            "mixed_runs": f"count(*) filter (mixes_{subject}s)",
            "accepted_runs": "count(*) filter (run_accepted > 0)",
            "first_pass_runs": "count(*) filter (run_accepted > 0 and never_failed_a_gate)",
            "acceptance": Rate("accepted_runs", "runs"),
            "first_pass_acceptance": Rate("first_pass_runs", "runs"),
            "accepted": "sum(run_accepted)::bigint",
            "cost_usd": "sum(run_cost)",
            "tokens": "sum(run_tokens)",
            "unpriced_calls": "coalesce(sum(run_unpriced), 0)::bigint",
            "underpriced_runs": "count(*) filter (run_unpriced > 0)",
            "cost_per_accepted": "ratio(cost_usd, accepted)",
            "log_error": _LOG_COST_ERROR,  # `comparison.py` turns this into an interval
        },
    )


# Each comparison table, and the column whose values it compares.
COMPARISONS = {"model_comparison": "model", "prompt_comparison": "prompt_version"}

_DECISION_STATISTICS: dict[str, str | Rate] = {
    "timed_decisions": "count(wait_s) filter (is_decision)",
    "wait_median_s": "quantile_cont(wait_s, 0.5) filter (is_decision)",
    "wait_p95_s": "quantile_cont(wait_s, 0.95) filter (is_decision)",
    "rejection_rate": Rate("rejections", "decisions"),
}

# `run_cost * 0` below is 0 for a known cost, and stays null for an unknown one.
TABLES = {
    "runs": MetricTable(
        source="runs",
        keys=_by("workflow"),
        columns={
            "runs": "count(*)",
            "completed": "count(*) filter (outcome = 'completed')",
            "failed": "count(*) filter (outcome = 'failed')",
            "abandoned": "count(*) filter (outcome = 'abandoned')",
            "open": "count(*) filter (outcome = 'open')",
            "completion_rate": Rate("completed", "runs"),
            "abandonment_rate": Rate("abandoned", "runs"),
        },
    ),
    "tools": MetricTable(
        source="calls",
        where="not is_model",
        keys=_by("tool"),
        columns={
            "attempts": "count(*)",
            "failures": "count(*) filter (failed)",
            "retries": "count(*) filter (attempt > 1)",
            "failure_rate": Rate("failures", "attempts"),
            "numbered_attempts": "count(*) filter (attempt is not null or not hides_retries)",
            "retry_rate": Rate("retries", "numbered_attempts"),
        },
    ),
    "approvals": MetricTable(
        source="approvals",
        keys=_by("tool"),
        columns={
            "decisions": "count(*) filter (is_decision)",
            "rejections": "count(*) filter (rejected)",
            "pending": "count(*) filter (not is_decision and outcome = 'open')",
            "lapsed": "count(*) filter (not is_decision and outcome <> 'open')",
            **_DECISION_STATISTICS,
        },
    ),
    "approvers": MetricTable(
        source="approvals",
        where="is_decision",
        keys=_by("actor"),
        columns={
            "decisions": "count(*)",
            "rejections": "count(*) filter (rejected)",
            **_DECISION_STATISTICS,
        },
    ),
    "pending": MetricTable(
        source="approvals",
        where="not is_decision and outcome = 'open'",
        keys=_by("run_id", "sequence", "tool"),
        columns={
            "requested_at": "min(timestamp)",
            "age_s": "epoch((select max(last_at) from trusted_runs)) - epoch(requested_at)",
        },
    ),
    "models": MetricTable(
        source="calls",
        where="is_model",
        keys=_by("provider", "model"),
        columns={
            "calls": "count(*)",
            "failures": "count(*) filter (failed)",
            "fallbacks": "count(*) filter (fallback)",
            "tokens": "sum(tokens)",
            "cost_usd": "sum(cost_usd)",
            "estimated_calls": "count(*) filter (estimated)",
            "unpriced_calls": "count(*) filter (unpriced)",
            "failure_rate": Rate("failures", "calls"),
            "fallback_rate": Rate("fallbacks", "calls"),
        },
    ),
    "rejection_reasons": MetricTable(
        source="approvals", where="rejected", keys=_by("reason"), columns={"rejections": "count(*)"}
    ),
    "validations": MetricTable(
        source="checks",
        keys=_by("gate", "artifact_type"),
        columns={
            "checks": "count(*)",
            "failures": "count(*) filter (failed)",
            "failure_rate": Rate("failures", "checks"),
        },
    ),
    "cost": MetricTable(
        source="runs",
        keys=_by("workflow"),
        columns={
            "cost_usd": "sum(run_cost)",
            "tokens": "sum(run_tokens)",
            "accepted": "sum(run_accepted)::bigint",
            "cost_per_accepted": "ratio(cost_usd, accepted)",
            "tokens_per_accepted": "ratio(tokens, accepted)",
            "estimated_calls": "coalesce(sum(run_estimated), 0)::bigint",
            "unpriced_calls": "coalesce(sum(run_unpriced), 0)::bigint",
            "ungraded_runs": "count(*) filter (is_ungraded)",
            "ungraded_cost_usd": "sum(if(is_ungraded, run_cost, run_cost * 0))",
            "undelivered_cost_usd": (
                "sum(if(run_accepted = 0 and not is_ungraded, run_cost, run_cost * 0))"
            ),
            "undelivered_share": (
                "ratio(undelivered_cost_usd, sum(run_cost) filter (not is_ungraded))"
            ),
        },
    ),
    "replays": MetricTable(
        source="runs",
        includes_replays=True,
        keys=_by("workflow"),
        columns={
            "runs": "count(*) filter (not is_replay)",
            "replayed": "count(*) filter (not is_replay and was_replayed)",
            "replay_rate": Rate("replayed", "runs"),
            "replay_cost_usd": "sum(if(is_replay, run_cost, run_cost * 0))",
            "unpriced_calls": "coalesce(sum(run_unpriced) filter (is_replay), 0)::bigint",
        },
    ),
    "incidents": MetricTable(
        source="failures",
        keys=_by("signature"),
        columns={
            "runs": "count(distinct run)",
            "first_seen": "min(timestamp)",
            "last_seen": "max(timestamp)",
            "example_run": "min(run_id)",
        },
    ),
    **{name: _comparison_by(subject) for name, subject in COMPARISONS.items()},
}
