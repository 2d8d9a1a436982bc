"""Running a workflow of our runtime again, to compare it with its record. No tool is called."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from oag_forensics.errors import InputError, WriteError
from oag_forensics.investigate.differences import Difference, field_differences
from oag_forensics.investigate.loaded_run import LoadedRun
from oag_forensics.investigate.replay import replay_gate
from oag_forensics.investigate.stages import Stages
from oag_forensics.investigate.summary import ResultSummary, ShownResult, with_json
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.writer import Writer
from oag_forensics.policy import Policy
from oag_forensics.runtime.errors import Diverged
from oag_forensics.runtime.failures import error_type_in
from oag_forensics.runtime.runtime import Outcome, Runtime, Workflow

_COMPARED_TYPES = ("validation.", "artifact.", "state.")
_FIELDS = ("type", "gate", "artifact_type", "artifact_digest", "transition", "to_state", "inputs")


@dataclass(frozen=True, repr=False)
class WorkflowReplay(ShownResult):
    """The result of `RecordedRun.replay_workflow`.

    Attributes:
        detail: The reason for the conclusion.
        sequence: The first event that differs, if any does. `differences` says how it differs.
    """

    conclusion: Literal["same", "diverged", "unproven"]
    detail: str
    sequence: int | None = None
    differences: list[Difference] = field(default_factory=list)

    def as_data(self) -> dict[str, Any]:
        """The result as `replay --workflow --json` prints it."""
        return vars(self) | {"differences": [each._asdict() for each in self.differences]}

    def _summary(self) -> ResultSummary:
        rows = [
            {"sequence": self.sequence} | with_json(each._asdict(), "expected", "actual")
            for each in self.differences
        ]
        sentence = f"{self.detail[0].upper()}{self.detail[1:]}."
        return ResultSummary(self.conclusion, sentence, {"Differences": rows})


def replay_workflow(run: LoadedRun, workflow: Workflow, stages: Stages) -> WorkflowReplay:
    if run.policy is None:
        raise InputError("replaying a workflow needs its policy; give the policy file")
    if not any("step" in event.fields for event in run.events):
        raise InputError(f"our runtime did not write {run.masked_id}; replay its stages instead")
    result = _replay(run, run.policy, workflow, stages)
    return replace(result, detail=run.mask(result.detail))


def _replay(run: LoadedRun, policy: Policy, workflow: Workflow, stages: Stages) -> WorkflowReplay:
    gates = {event.get("gate") for event in run.events if event.get("gate")}
    if missing := sorted(gates - stages.gates.keys()):
        return WorkflowReplay("unproven", f"no gate was given for {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            outcome, events = _execute(run, policy, workflow, stages, Path(scratch))
        except WriteError as error:
            return WorkflowReplay("unproven", str(error))
    if isinstance(outcome.error, Diverged):
        return _changed_step(run, outcome.error)
    if found := _changed_event(run, events) or _crashed_gate(run, stages):
        return found
    was = run.summary["outcome"]
    if was == "open" or not run.trusted:
        return WorkflowReplay("unproven", "no step differs, but the run is open or not trusted")
    if outcome.status != was:
        now = f"{outcome.status} ({outcome.reason})" if outcome.reason else outcome.status
        return WorkflowReplay("diverged", f"the run's outcome was {was}, and is now {now}")
    if was == "failed" and (found := _changed_failure(run, outcome.reason or "")):
        return found
    return WorkflowReplay("same", f"every step is as recorded, and the outcome is {was} again")


def _execute(
    run: LoadedRun, policy: Policy, workflow: Workflow, stages: Stages, scratch: Path
) -> tuple[Outcome, list[Fields]]:
    """Run the workflow on a copy of the payloads, writing to a ledger that is thrown away."""
    store = PayloadStore(scratch / "payloads", fsync=False)
    for event in run.events:
        for _, digest in event.digests():
            if (payload := run.payload(digest)).data is None:
                raise WriteError(f"event {event.sequence}: {payload.problem}")
            store.put(payload.data)
    (scratch / "policy.toml").write_bytes(policy.text.encode())
    with Writer(scratch / "ledger", SigningKey.generate(), fsync=False) as writer:
        runtime = Runtime(
            writer,
            policy=scratch / "policy.toml",
            payloads=store.folder,
            tools=stages.tools.values(),
            gates=stages.gates.values(),
        )
        outcome = runtime.replay_events(workflow, [event.fields for event in run.events])
        return outcome, writer.history(outcome.run_id)


def _changed_step(run: LoadedRun, error: Diverged) -> WorkflowReplay:
    if not (error.recorded and error.called):
        return WorkflowReplay("diverged", str(error))
    recorded_input = run.payload(error.recorded["input_digest"]).value
    was = {"tool": error.recorded["tool"], "input": recorded_input}
    differences = field_differences(was, error.called, run.mask)
    return WorkflowReplay("diverged", str(error), error.recorded["sequence"], differences)


def _changed_event(run: LoadedRun, replayed: list[Fields]) -> WorkflowReplay | None:
    """The first gate verdict, delivery or change of state that differs from the record."""
    was = [event.fields for event in run.events if event.type.startswith(_COMPARED_TYPES)]
    now = [event for event in replayed if event["type"].startswith(_COMPARED_TYPES)]
    for pair in zip(was, now, strict=False):
        one, other = ({name: event.get(name) for name in _FIELDS} for event in pair)
        if differences := field_differences(one, other, run.mask):
            sequence = pair[0]["sequence"]
            detail = f"event {sequence} ({one['type']}) is not as recorded"
            return WorkflowReplay("diverged", detail, sequence, differences)
    ends_alike = run.summary["outcome"] != "open" and run.events[-1].type == replayed[-1]["type"]
    if ends_alike and len(was) != len(now):
        counts = f"{len(was)} gate verdicts, deliveries and changes of state"
        return WorkflowReplay("diverged", f"the run had {counts}, and now has {len(now)}")
    return None


def _crashed_gate(run: LoadedRun, stages: Stages) -> WorkflowReplay | None:
    """The replayed events show that a gate failed again, but not whether it refused or crashed."""
    for verdict in (event for event in run.events if event.type == "validation.failed"):
        if (gate := replay_gate(run, stages, verdict)).result == "diverged":
            detail = f"the gate {gate.name} does not fail as recorded: {gate.detail}"
            return WorkflowReplay("diverged", detail, gate.sequence, gate.differences)
    return None


def _changed_failure(run: LoadedRun, now: str) -> WorkflowReplay | None:
    was = run.events[-1].get("reason") or ""
    if error_type_in(now) != error_type_in(was):
        return WorkflowReplay("diverged", f"the run now fails with another type of error: {now}")
    # The message may differ because the failure does, or only because it quotes a time or a path.
    if now.partition("\n")[0] != was.partition("\n")[0]:
        return WorkflowReplay("unproven", f"the run fails again, but with another message: {now}")
    return None
