"""What the dashboard shows, section by section, in the notebook and on the manager's page."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from oag_forensics.metrics.cards import Card, CardBuilder
from oag_forensics.metrics.comparison import ATTRIBUTION
from oag_forensics.metrics.formatting import describe_left_out
from oag_forensics.metrics.headlines import build_headlines, describe_period, periods_to_compare
from oag_forensics.metrics.insights import find_insights
from oag_forensics.metrics.queries import MetricQueries
from oag_forensics.rendering.html import render
from oag_forensics.store.database import Row

logger = logging.getLogger(__name__)

_INTERVAL = "A black line shows the range in which the true value probably lies (95% confidence)."


@dataclass(frozen=True)
class DashboardSection:
    """A question that a manager asks, a few words on how to read the answer, and the cards."""

    title: str
    introduction: str
    cards: list[Card]


class Dashboard:
    """The content of the dashboard. `Metrics.dashboard` makes it. Credentials in it are masked.

    Attributes:
        period: The dates that the figures cover, as text.
        left_out: Text that says how many runs the figures leave out, and why.
        headlines: The figures at the top.
        compared_with: A sentence that names the period which the headlines are compared with.
        insights: The sentences under "What stands out".
        sections: The questions, each with its cards.
        cards: The cards of all the sections, in order.
    """

    def __init__(self, queries: MetricQueries, *, is_for_export: bool = False) -> None:
        self._builder = builder = CardBuilder(queries)
        periods = periods_to_compare(queries)
        self.period = describe_period(queries)
        self.left_out = describe_left_out(queries)
        self.headlines = build_headlines(queries, periods)
        self.compared_with = (
            periods.description if periods else "There is no earlier period to compare with."
        )
        self.insights = find_insights(queries, periods)
        self.sections = [
            _cost_section(builder, queries.total("cost")),
            _comparison_section(builder),
            _completion_section(builder),
            _waiting_section(builder, is_for_export),
            _failure_section(builder),
        ]
        self.cards = [card for section in self.sections for card in section.cards]
        logger.debug("Built a dashboard with %d insights", len(self.insights))

    def trend(self, table: str, column: str) -> Card:
        """A card that shows any column over time.

        Args:
            table: The name of a table, such as `"tools"`.
            column: A numeric column of that table. `Metrics.chart_columns` lists them.

        Raises:
            InputError: There is no such table or column.
        """
        return self._builder.any_column(table, column, over_time=True)

    def as_html(self) -> str:
        """A fragment of HTML, which shows tables until `chart_script` draws the charts."""
        return render("dashboard_fragment.html", dashboard=self)

    _repr_html_ = as_html


def _delivered_cost(row: Row) -> Any:
    cost = row["cost_usd"]
    return cost and cost - row["undelivered_cost_usd"] - row["ungraded_cost_usd"]


def _cost_section(builder: CardBuilder, total: Row) -> DashboardSection:
    parts: dict[str, Callable[[Row], Any]] = {
        "delivered": _delivered_cost,
        "delivered nothing": itemgetter("undelivered_cost_usd"),
    }
    if total["ungraded_cost_usd"]:
        parts["outcome not known"] = itemgetter("ungraded_cost_usd")
    return DashboardSection(
        "What does a usable result cost?",
        "This is everything that was spent, including on runs that failed, divided by the number"
        " of accepted outcomes. A model call that failed often has no known price. Any such calls"
        " are left out, and a note under the chart counts them.",
        [
            builder.bars("Cost per accepted outcome", "cost", "cost_per_accepted"),
            builder.total_line("Cost per accepted outcome over time", "cost", "cost_per_accepted"),
            builder.stacked_bars(
                "Spending, and the share that delivered nothing", "cost", "undelivered_share", parts
            ),
            builder.bars("Tokens per accepted outcome", "cost", "tokens_per_accepted"),
        ],
    )


def _comparison_section(builder: CardBuilder) -> DashboardSection:
    no_rivals = "No workflow has costs and results for two"
    return DashboardSection(
        "Is the cheaper model really cheaper?",
        f"Models and prompts are compared only within the same workflow. {_INTERVAL} {ATTRIBUTION}",
        [
            builder.comparison("By model", "model_comparison", f"{no_rivals} models."),
            builder.comparison("By prompt version", "prompt_comparison", f"{no_rivals} prompts."),
        ],
    )


def _completion_section(builder: CardBuilder) -> DashboardSection:
    outcomes = {name: itemgetter(name) for name in ("completed", "failed", "abandoned", "open")}
    return DashboardSection(
        "Does the work get done?",
        "An open run has not finished yet. A replay is a second execution of a recorded run."
        f" {_INTERVAL}",
        [
            builder.stacked_bars(
                "How runs ended, and the share that completed", "runs", "completion_rate", outcomes
            ),
            builder.total_line("Runs completed over time", "runs", "completion_rate"),
            builder.bars("How often results failed each check", "validations", "failure_rate"),
            builder.bars("Runs that were replayed", "replays", "replay_rate"),
        ],
    )


def _waiting_section(builder: CardBuilder, is_for_export: bool) -> DashboardSection:
    # A reason that was written for one run may name a person, so an exported page leaves it out.
    min_runs = 2 if is_for_export else 1
    headings = {"tool": "Action", "requested_at": "Requested", "age_s": "Wait when the ledger ends"}
    return DashboardSection(
        "Where does work wait?",
        "Some actions need a person's approval. A wait is the time from the request to the"
        " decision. Half of the decisions took less than the typical wait, and half took more.",
        [
            builder.bars("Typical wait, by approver", "approvers", "wait_median_s"),
            builder.bars("Typical wait, by action", "approvals", "wait_median_s"),
            builder.bars("Why requests were rejected", "rejection_reasons", "rejections", min_runs),
            builder.top_rows(
                "Requests still waiting", "pending", "age_s", "No request is waiting.", headings
            ),
        ],
    )


def _failure_section(builder: CardBuilder) -> DashboardSection:
    headings = {"signature": "Failure", "runs": "Runs", "last_seen": "Last seen"}
    if_empty = "No failure occurs in more than one run."
    return DashboardSection(
        "What fails?",
        f"A tool is an outside system that the agents use. {_INTERVAL} In the text of a failure,"
        " # stands for an id, a number or a time.",
        [
            builder.lines("Tool failures over time", "tools", "failure_rate"),
            builder.lines("Model failures over time", "models", "failure_rate"),
            builder.bars("Tool failures", "tools", "failure_rate"),
            builder.bars("Tool attempts that were retries", "tools", "retry_rate"),
            builder.bars("Calls to a backup model after a failure", "models", "fallbacks"),
            builder.top_rows(
                "Failures that repeat", "incidents", "runs", if_empty, headings, minimum=2
            ),
        ],
    )
