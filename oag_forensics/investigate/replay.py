"""Running a run's gates and safe tools again on its recorded payloads."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from oag_forensics.investigate.differences import Difference, field_differences
from oag_forensics.investigate.record import RAN, Entry, RunRecord, payload_of
from oag_forensics.investigate.stages import Stages
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.credentials import redact, redact_certain
from oag_forensics.recording.values import from_bytes, to_bytes
from oag_forensics.runtime.failures import Failure, error_type_in
from oag_forensics.runtime.stages import Call, Gate, Tool

Result = Literal["same", "diverged", "refused", "no_payload", "no_stage"]


@dataclass(frozen=True)
class Recorded:
    """A stage's input and what came of it. `output` is None for a gate, or if it is withheld.

    `error_type` names the exception that it failed with, which is then no crash.
    """

    sequence: int
    kind: Literal["gate", "tool"]
    name: str
    input: bytes
    succeeded: bool
    output_digest: str | None = None
    output: bytes | None = None
    error_type: str | None = None


@dataclass(frozen=True)
class Outcome:
    """`recorded` is there if the stage ran, and `succeeded` and `output` are what it did now."""

    sequence: int
    kind: Literal["gate", "tool"]
    name: str
    result: Result
    detail: str | None = None
    differences: list[Difference] = field(default_factory=list)
    recorded: Recorded | None = None
    succeeded: bool = False
    output: bytes | None = None


@dataclass(frozen=True)
class ReplayResults:
    run: RunRecord
    outcomes: list[Outcome]

    @property
    def counts(self) -> Counter[str]:
        return Counter(outcome.result for outcome in self.outcomes)

    @property
    def conclusion(self) -> Literal["same", "diverged", "unproven"]:
        """`same` needs every gate and payload, and speaks only for the tools that ran."""
        if self.counts["diverged"]:
            return "diverged"
        lacks_a_gate = any(
            (each.kind, each.result) == ("gate", "no_stage") for each in self.outcomes
        )
        is_complete = self.counts["same"] and not (self.counts["no_payload"] or lacks_a_gate)
        is_shown = is_complete and self.run.summary["trusted"]
        return "same" if is_shown else "unproven"


def replay(run: RunRecord, stages: Stages) -> ReplayResults:
    run.check_not_broken()
    verdicts = (e for e in run.entries if e.type in ("validation.passed", "validation.failed"))
    outcomes = [replay_gate(run, stages, verdict) for verdict in verdicts]
    outcomes += (_tool(run, stages, *each) for each in _last_results(run))
    return ReplayResults(run, sorted(outcomes, key=lambda outcome: outcome.sequence))


def check_gate(gate: Gate, recorded: Recorded) -> Outcome:
    failure = gate.failure(recorded.input)
    verdicts = ["passed" if passed else "failed" for passed in (recorded.succeeded, not failure)]
    found = field_differences(*({"verdict": v} for v in verdicts))
    return _compared(recorded, found or _new_crash(recorded, failure), failure)


def _new_crash(recorded: Recorded, failure: Failure | None) -> list[Difference]:
    """A stage that is broken fails too, but that is not the failure that was recorded."""
    if failure is None or failure.crash in (None, recorded.error_type):
        return []
    return [Difference("failure", recorded.error_type or "a refusal", failure.crash)]


def check_tool(tool: Tool[Any], recorded: Recorded, call: Call) -> Outcome:
    try:
        returned = tool.run(from_bytes(recorded.input, tool.input_type), call, tool.timeout)
        output = to_bytes(returned)
    except Exception as error:
        failure = Failure.raised(error, tool.function)
        if recorded.succeeded:
            return _compared(recorded, [Difference("outcome", "completed", "failed")], failure)
        return _compared(recorded, _new_crash(recorded, failure), failure)
    if not recorded.succeeded:
        return _compared(recorded, [Difference("outcome", "failed", "completed")], None, output)
    if recorded.output_digest in {digest_of(form) for form in _stored_forms(tool, output)}:
        return _compared(recorded, [], None, output)
    if recorded.output is None:
        found = [Difference("(digest only: withheld)", recorded.output_digest, digest_of(output))]
    else:
        actual = from_bytes(output)
        expected = from_bytes(recorded.output)
        is_same_text = isinstance(actual, str) and actual.encode() == recorded.output
        found = [] if is_same_text else field_differences(expected, actual)
    return _compared(recorded, found, None, output)


def _stored_forms(tool: Tool[Any], output: bytes) -> Iterator[bytes]:
    """A runtime may have stored the output as its type reads it, and with credentials redacted."""
    forms = [output]
    with suppress(Exception):  # the user's own validators
        forms.append(to_bytes(tool.read_output(output)))
    for form in forms:
        yield form
        yield from (to_bytes(hide(from_bytes(form))) for hide in (redact_certain, redact))


def _compared(
    recorded: Recorded,
    found: list[Difference],
    failure: Failure | None,
    output: bytes | None = None,
) -> Outcome:
    result: Result = "diverged" if found else "same"
    return Outcome(
        recorded.sequence,
        recorded.kind,
        recorded.name,
        result,
        str(failure) if failure else None,
        found,
        recorded,
        not failure,
        output,
    )


def replay_gate(run: RunRecord, stages: Stages, verdict: Entry) -> Outcome:
    name, sequence = verdict.get("gate") or "unnamed", verdict.sequence
    if name not in stages.gates:
        return Outcome(sequence, "gate", name, "no_stage", "no gate of this name was given")
    if (payload := payload_of(run.store, verdict.get("artifact_digest"))).data is None:
        return Outcome(sequence, "gate", name, "no_payload", payload.problem)
    passed = verdict.type == "validation.passed"
    error_type = None if passed else error_type_in(verdict.get("reason"))
    recorded = Recorded(sequence, "gate", name, payload.data, passed, error_type=error_type)
    return check_gate(stages.gates[name], recorded)


def _last_results(run: RunRecord) -> Iterator[tuple[Entry, str, str | None]]:
    """Each completion, or the last failure of an action with none. A retry is no divergence."""
    for events in run.actions.values():
        name, digest, results = "unnamed", None, []
        for entry in events:
            name, digest = entry.get("tool") or name, entry.get("input_digest") or digest
            if entry.type in RAN[1:]:
                results.append((entry, name, digest))
        yield from [each for each in results if each[0].type == "tool.completed"] or results[-1:]


def _why_unsafe(run: RunRecord, name: str, tool: Tool[Any] | None) -> str | None:
    policy = run.policy
    if tool and tool.mutates:
        return "it is declared to mutate"
    if any(name in each.tools and each.tools[name].mutates for each in run.tables.policies):
        return "the policy says that it mutates"
    if policy and name not in policy.tools:
        return "the policy does not know it"
    if tool and not policy and tool.mutates is not False:
        return "with no policy, only a tool declared with mutates=False is run"
    return None


def _tool(run: RunRecord, stages: Stages, entry: Entry, name: str, digest: str | None) -> Outcome:
    def skipped(result: Result, why: str | None) -> Outcome:
        return Outcome(entry.sequence, "tool", name, result, why)

    tool, completed = stages.tools.get(name), entry.type == "tool.completed"
    if why := _why_unsafe(run, name, tool):
        return skipped("refused", why)
    if tool is None:
        return skipped("no_stage", "no tool of this name was given")
    if (given := payload_of(run.store, digest)).data is None:
        return skipped("no_payload", given.problem)
    output_digest = entry.get("output_digest")
    if completed and output_digest is None:
        return skipped("no_payload", "the event names no output to compare with")
    output = payload_of(run.store, output_digest).data
    recorded = Recorded(
        entry.sequence,
        "tool",
        name,
        given.data,
        completed,
        output_digest,
        output,
        error_type_in(entry.get("error")),
    )
    return check_tool(
        tool, recorded, Call(run.id, entry.fields["actor"], run.summary["tenant"], None)
    )
