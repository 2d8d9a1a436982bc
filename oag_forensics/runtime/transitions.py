"""Checks whether a run may leave its state, by a transition or by completing.

`verdicts` says for each gate whether it passed the last artifact that it checked.
"""

from collections.abc import Mapping

from oag_forensics._util.text import did_you_mean
from oag_forensics.policy import WorkflowRule
from oag_forensics.runtime.errors import RefusedError


def target_of(
    workflow: WorkflowRule,
    state: str,
    transition: str,
    inputs: Mapping[str, object],
    verdicts: Mapping[str, bool],
) -> str:
    """The state that the transition leads to. Raises RefusedError if it may not be taken."""
    transitions = workflow.states[state].transitions
    if (target := transitions.get(transition)) is None:
        hint = did_you_mean(transition, transitions)
        raise RefusedError(f"the state {state} has no transition {transition!r}{hint}")
    _check_done(workflow, state, verdicts)
    if lacking := [name for name in workflow.states[target].needs if inputs.get(name) is None]:
        raise RefusedError(f"the state {target} needs {', '.join(lacking)}")
    return target


def check_can_complete(workflow: WorkflowRule, state: str, verdicts: Mapping[str, bool]) -> None:
    if not workflow.states[state].final:
        raise RefusedError(f"the workflow returned in {state}: not a final state")
    _check_done(workflow, state, verdicts)


def _check_done(workflow: WorkflowRule, state: str, verdicts: Mapping[str, bool]) -> None:
    if unmet := [gate for gate in workflow.states[state].done_when if not verdicts.get(gate)]:
        raise RefusedError(f"the state {state} is not done: {', '.join(unmet)} must pass")
