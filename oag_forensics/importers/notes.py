"""What an import left out or had to settle. Each name is a key of the report."""

from collections import Counter
from enum import Enum


class Note(Enum):
    REPEATED_SPANS = "spans that came more than once, counted once"
    OTHER_SPANS = "spans that are no model or tool call"
    SPANS_OF_CLOSED_RUNS = "spans of traces imported earlier that bear on no figure"
    WRAPPING_SPANS = "spans around another span of the same call, counted once"
    TRACES_WITHOUT_AGENTS = "traces with no agent, model or tool span"
    LOG_RECORDS = "log records that are no evaluation of a trace"
    ORPHANS = "spans whose parent is absent, kept"
    CYCLES = "loops of parents, cut"
    TOTALS_USED = "totals of an outer span, used because no call below it has usage"
    TOTALS_IN_DOUBT = "totals of an outer span, not used because orphaned calls may be part of them"
    COSTS_NOT_USED = "costs of an outer span, not used: the calls state others, or are unknown"
    CALLS_WITHOUT_USAGE = "model calls with no token counts"
    UNREADABLE_NUMBERS = "token counts or costs that are no usable number, left absent"
    UNDECIDED_EVALUATIONS = "traces whose evaluations say neither pass nor fail"
    PASSES_IN_FAILED_RUNS = "failed runs whose evaluations passed, which does not accept them"
    OVERRULED_EVALUATIONS = "traces whose evaluations the outcomes file overrules"
    BLANK_OUTCOMES = "rows of the outcomes file with no verdict"
    RUNS_WITHOUT_OUTCOME = "runs with no outcome, which the metrics count as ungraded"


Notes = Counter[Note]
