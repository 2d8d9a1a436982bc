"""A whole workflow, written on our runtime, against its recording. No tool runs."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from oag_forensics.errors import InputError, WriteError
from oag_forensics.investigate.differences import Difference, field_differences
from oag_forensics.investigate.record import RunRecord, payload_of
from oag_forensics.investigate.replay import replay_gate
from oag_forensics.investigate.stages import Stages
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.writer import Writer
from oag_forensics.policy import Policy
from oag_forensics.runtime.errors import Diverged
from oag_forensics.runtime.failures import error_type_in
from oag_forensics.runtime.runtime import Outcome, Runtime, Workflow

_RESULTS = ("validation.", "artifact.", "state.")
_COMPARED = ("type", "gate", "artifact_type", "artifact_digest", "transition", "to_state", "inputs")


@dataclass(frozen=True)
class WorkflowReplay:
    """`sequence` and `differences` are those of the first event that differs, if one does."""

    conclusion: Literal["same", "diverged", "unproven"]
    detail: str
    sequence: int | None = None
    differences: list[Difference] = field(default_factory=list)


def replay_workflow(run: RunRecord, workflow: Workflow, stages: Stages) -> WorkflowReplay:
    run.check_not_broken()
    if run.policy is None:
        raise InputError("replaying a workflow needs its policy")
    if not any("step" in entry.fields for entry in run.entries):
        raise InputError(f"{run.id} was not written by this runtime; replay its stages instead")
    if absent := sorted(
        {e.get("gate") for e in run.entries if e.get("gate")} - stages.gates.keys()
    ):
        return WorkflowReplay("unproven", f"no gate was given for {', '.join(absent)}")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            outcome, events = _execute(run, run.policy, workflow, stages, Path(scratch))
        except WriteError as error:
            return WorkflowReplay("unproven", str(error))
    if isinstance(outcome.error, Diverged):
        return _divergence(run, outcome.error)
    is_open = run.summary["outcome"] == "open"
    if found := _other_result(run.events, events, is_open) or _crashed_gate(run, stages):
        return found
    if is_open or not run.summary["trusted"]:
        return WorkflowReplay("unproven", "no step differs, but the recording is open or unproven")
    if outcome.status != run.summary["outcome"]:
        now = f"{outcome.status}{f' ({outcome.reason})' if outcome.reason else ''}"
        return WorkflowReplay(
            "diverged", f"the run had {run.summary['outcome']}, and has now {now}"
        )
    if outcome.status == "failed" and (found := _other_failure(run, outcome.reason or "")):
        return found
    return WorkflowReplay(
        "same", f"every step is as recorded, and the run has {outcome.status} again"
    )


def _other_failure(run: RunRecord, now: str) -> WorkflowReplay | None:
    was = run.entries[-1].get("reason") or ""
    if error_type_in(now) != error_type_in(was):
        return WorkflowReplay("diverged", f"the run now fails in another way: {now}")
    # Other words may be another failure, or only another time or path in the same one.
    if now.partition("\n")[0] != was.partition("\n")[0]:
        return WorkflowReplay("unproven", f"the run fails again, but in other words: {now}")
    return None


def _execute(
    run: RunRecord, policy: Policy, workflow: Workflow, stages: Stages, folder: Path
) -> tuple[Outcome, list[Fields]]:
    """On a copy of the payloads, into a ledger that is thrown away."""
    store = PayloadStore(folder / "payloads", fsync=False)
    for entry in run.entries:
        for _, digest in entry.digests():
            if (payload := payload_of(run.store, digest)).data is None:
                raise WriteError(f"event {entry.sequence}: {payload.problem}")
            store.put(payload.data)
    (folder / "policy.toml").write_bytes(policy.text.encode())
    with Writer(folder / "ledger", SigningKey.generate(), fsync=False) as writer:
        runtime = Runtime(
            writer,
            policy=folder / "policy.toml",
            payloads=store.folder,
            tools=stages.tools.values(),
            gates=stages.gates.values(),
        )
        outcome = runtime.replay_events(workflow, run.events)
        return outcome, writer.history(outcome.run_id)


def _other_result(was: list[Fields], now: list[Fields], is_open: bool) -> WorkflowReplay | None:
    """The first verdict, delivery or change of state that differs, where both runs got that far."""
    recorded, replayed = (
        [e for e in events if e["type"].startswith(_RESULTS)] for events in (was, now)
    )
    for pair in zip(recorded, replayed, strict=False):
        one, other = ({name: event.get(name) for name in _COMPARED} for event in pair)
        if found := field_differences(one, other):
            sequence = pair[0]["sequence"]
            detail = f"event {sequence} ({one['type']}) is not as recorded"
            return WorkflowReplay("diverged", detail, sequence, found)
    if len(recorded) != len(replayed) and not is_open and was[-1]["type"] == now[-1]["type"]:
        counts = f"{len(recorded)} verdicts, deliveries and changes of state"
        return WorkflowReplay("diverged", f"the run had {counts}, and now has {len(replayed)}")
    return None


def _crashed_gate(run: RunRecord, stages: Stages) -> WorkflowReplay | None:
    """A replay's events show that a gate failed again, but not whether it refused or broke."""
    for verdict in (entry for entry in run.entries if entry.type == "validation.failed"):
        if (outcome := replay_gate(run, stages, verdict)).result == "diverged":
            detail = f"the gate {outcome.name} does not fail as recorded: {outcome.detail}"
            return WorkflowReplay("diverged", detail, outcome.sequence, outcome.differences)
    return None


def _divergence(run: RunRecord, stop: Diverged) -> WorkflowReplay:
    if not (stop.recorded and stop.called):
        return WorkflowReplay("diverged", str(stop))
    was = {
        "tool": stop.recorded["tool"],
        "input": payload_of(run.store, stop.recorded["input_digest"]).value,
    }
    return WorkflowReplay(
        "diverged", str(stop), stop.recorded["sequence"], field_differences(was, stop.called)
    )
