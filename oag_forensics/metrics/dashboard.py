"""The dashboard's content under one filter. The notebook and the manager's page both show it."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from oag_forensics._util.text import printable, shortened
from oag_forensics.metrics.cards import Card, Cards
from oag_forensics.metrics.comparison import ATTRIBUTION
from oag_forensics.metrics.display import left_out
from oag_forensics.metrics.insights import change_in, dates_of, headlines, sentences, whole_period
from oag_forensics.metrics.measuring import Bucket, Measures, keys_of
from oag_forensics.rendering.formatting import days
from oag_forensics.store.database import Row
from oag_forensics.store.filters import Period
from oag_forensics.store.masking import Mask

_NO_COST = "No cost is recorded and none could be estimated, or nothing was accepted."
_NO_WAITS = "No approval with a timed request is recorded."
_INTERVAL = "A black line is the 95% interval."
_FAILURES = "count(*) filter (failed)"
_OUTCOMES = ("completed", "failed", "abandoned", "open")


@dataclass(frozen=True)
class Topic:
    title: str
    about: str
    cards: list[Card]


class Dashboard:
    def __init__(self, measures: Measures, mask: Mask, is_for_sending: bool = False) -> None:
        self.measures, self.make = measures, Cards(measures, mask)
        period, change = whole_period(measures), change_in(measures)

        def table(name: str, by: Bucket | None = None) -> list[Row]:
            return self.make.rows(name, keys_of(name, by))

        self.period = _period_line(measures, period)
        self.left_out = left_out(measures)
        self.headlines = headlines(measures, change)
        self.compared_with = (
            change.description if change else "There is no earlier period to compare."
        )
        self.sentences = [
            printable(shortened(mask(s), 500)) for s in sentences(measures, change, table)
        ]
        self.topics = [
            _cost(self.make),
            _choices(self.make),
            _work(self.make),
            _waits(self.make, is_for_sending),
            _failures(self.make),
        ]

    @property
    def cards(self) -> list[Card]:
        return [card for topic in self.topics for card in topic.cards]

    @property
    def charts(self) -> list[dict[str, Any] | None]:
        return [card.chart for card in self.cards]


def _period_line(measures: Measures, period: Period | None) -> str:
    if period is None:
        return "No run with a date is in this selection"
    assert measures.span
    chosen, covered = dates_of(period), days(*measures.span)
    return chosen if chosen == covered else f"{chosen}; its runs date from {covered}"


def _cost(make: Cards) -> Topic:
    split = {
        "delivered": lambda row: (
            row["cost_usd"]
            and row["cost_usd"] - row["undelivered_cost_usd"] - row["ungraded_cost_usd"]
        ),
        "delivered nothing": lambda row: row["undelivered_cost_usd"],
    }
    if any(row["ungraded_cost_usd"] for row in make.rows("cost", {})):
        split["outcome not known"] = lambda row: row["ungraded_cost_usd"]
    axis = "Dollars per accepted outcome"
    return Topic(
        "What does a usable result cost?",
        "All that was spent, on failed runs too, divided by the results that passed every gate."
        " An unpriced call has no known price or token count, as is common for one that failed.",
        [
            make.bars("Cost per accepted outcome", "cost", "cost_per_accepted", axis, _NO_COST),
            make.lines(
                "Cost per accepted outcome over time",
                "cost",
                "cost_per_accepted",
                "Dollars",
                _NO_COST,
            ),
            make.stacks(
                "Spending, and the share that delivered nothing",
                "cost",
                split,
                "undelivered_share",
                "Dollars spent",
                "No cost is recorded.",
            ),
            make.bars(
                "Tokens per accepted outcome",
                "cost",
                "tokens_per_accepted",
                "Tokens",
                "No tokens are recorded, or nothing was accepted.",
            ),
        ],
    )


def _choices(make: Cards) -> Topic:
    return Topic(
        "Is the cheaper model really cheaper?",
        f"Within one workflow. {_INTERVAL} {ATTRIBUTION}",
        [
            make.comparison(
                "By model", "model_comparison", "No workflow has costs and results for two models."
            ),
            make.comparison(
                "By prompt version",
                "prompt_comparison",
                "No workflow has costs and results for two prompt versions.",
            ),
        ],
    )


def _work(make: Cards) -> Topic:
    outcomes = {name: itemgetter(name) for name in _OUTCOMES}
    return Topic(
        "Does the work get done?",
        _INTERVAL,
        [
            make.stacks(
                "How runs ended, and the share completed",
                "runs",
                outcomes,
                "completion_rate",
                "Runs",
                "There are no runs.",
            ),
            make.lines(
                "Runs completed over time",
                "runs",
                "completion_rate",
                "Share of runs",
                "No run completed.",
            ),
            make.bars(
                "Artifacts that failed a gate",
                "validations",
                "failure_rate",
                "Share of checks",
                "No failed check is recorded.",
                _FAILURES,
            ),
            make.bars(
                "Runs that were replayed",
                "replays",
                "replay_rate",
                "Share of runs",
                "No run was replayed.",
            ),
        ],
    )


def _waits(make: Cards, is_for_sending: bool) -> Topic:
    pending = {"tool": "Action", "requested_at": "Requested", "age_s": "Age at the ledger's end"}
    return Topic(
        "Where does work wait?",
        "From the request to the decision.",
        [
            make.bars(
                "Typical wait, by approver",
                "approvers",
                "wait_median_s",
                "Median wait",
                _NO_WAITS,
                "sum(wait_s)",
            ),
            make.bars(
                "Typical wait, by action",
                "approvals",
                "wait_median_s",
                "Median wait",
                _NO_WAITS,
                "sum(wait_s)",
            ),
            make.bars(
                "Why requests were rejected",
                "rejection_reasons",
                "rejections",
                "Rejections",
                "No rejection is recorded.",
                # Free text that was written for one run may name a person.
                fewest_runs=2 if is_for_sending else 1,
            ),
            make.listing(
                "Requests still waiting", "pending", pending, "age_s", 0, "No request is waiting."
            ),
        ],
    )


def _failures(make: Cards) -> Topic:
    no_tool, no_model = "No failed tool call is recorded.", "No failed model call is recorded."
    incidents = {"signature": "Failure", "runs": "Runs", "last_seen": "Last seen"}
    return Topic(
        "What fails?",
        f"{_INTERVAL} In a failure's text, # stands for an id, a number or a time.",
        [
            make.lines(
                "Tool failures over time",
                "tools",
                "failure_rate",
                "Share of attempts",
                no_tool,
                _FAILURES,
            ),
            make.lines(
                "Model failures over time",
                "models",
                "failure_rate",
                "Share of calls",
                no_model,
                _FAILURES,
            ),
            make.bars(
                "Tool failures", "tools", "failure_rate", "Share of attempts", no_tool, _FAILURES
            ),
            make.bars(
                "Tool attempts that were retries",
                "tools",
                "retry_rate",
                "Share of attempts",
                "No retry is recorded.",
                _FAILURES,
            ),
            make.bars(
                "Calls that stood in for a failed one",
                "models",
                "fallbacks",
                "Calls",
                "No fallback is recorded.",
            ),
            make.listing(
                "Failures that repeat",
                "incidents",
                incidents,
                "runs",
                2,
                "No failure occurs in more than one run.",
            ),
        ],
    )
