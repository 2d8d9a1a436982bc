"""Running a run's gates and safe tools again on its recorded payloads."""

import getpass
import logging
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oag_forensics._util.files import StrPath
from oag_forensics.investigate.loaded_run import GATE_VERDICTS, TOOL_RESULTS, LoadedRun, RunEvent
from oag_forensics.investigate.stage_checks import Recorded, StageResult, check_gate, check_tool
from oag_forensics.investigate.stages import Stages
from oag_forensics.investigate.summary import ResultSummary, ShownResult, as_frame, pick, with_json
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.keys import SigningKey
from oag_forensics.ledger.locations import ledger_file_for
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.writer import Writer
from oag_forensics.runtime.failures import error_type_in
from oag_forensics.runtime.stages import Call, Tool
from oag_forensics.store.database import Row

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_COLUMNS = ("sequence", "kind", "name", "result", "detail")
_ENDING_FOR = {"same": "run.completed", "diverged": "run.failed", "unproven": "run.abandoned"}


class Replay(ShownResult):
    """The result of `RecordedRun.replay`.

    Attributes:
        conclusion: `diverged` if any stage diverged. `same` if the run is trusted, some stage ran,
            and no gate or payload was missing. Otherwise `unproven`. Skipped tools do not count.
    """

    def __init__(self, run: LoadedRun, stages: Stages) -> None:
        self._run = run
        self._results = results = replay_stages(run, stages)
        self._counts = counts = Counter(each.result for each in results)
        lacks_a_gate = any(each.kind == "gate" and each.result == "no_stage" for each in results)
        is_proven = run.trusted and counts["same"] and not (counts["no_payload"] or lacks_a_gate)
        self.conclusion = "diverged" if counts["diverged"] else "same" if is_proven else "unproven"

    @property
    def stages(self) -> "pd.DataFrame":
        """One row for each gate verdict and tool result of the run, with what the replay found."""
        return as_frame(self._rows(), (*_COLUMNS, "differences"))

    def as_data(self) -> dict[str, Any]:
        """The result as `replay --json` prints it."""
        return {"conclusion": self.conclusion, "stages": self._rows()}

    def record(
        self,
        ledger: StrPath,
        key: SigningKey | StrPath,
        *,
        keys: StrPath | None = None,
        actor: str | None = None,
    ) -> str:
        """Write the stages that ran as a new signed run, whose `replay_of` names the original.

        Args:
            ledger: The ledger to write to. It cannot be the one that is being read.
            key: The signing key, or its file.
            keys: The keyring of that ledger, if it holds events that other keys signed.
            actor: Who replayed the run. The default is your login name.

        Returns:
            The id of the new run.

        Raises:
            InputError: `ledger` is inside the ledger being read, or the key cannot be read.
            WriteError: The events could not be written.
        """
        path = self._run.ledger.inputs.output_path(ledger_file_for(ledger))
        actor, tenant = actor or getpass.getuser(), self._run.summary["tenant"]
        ran = [each for each in self._results if each.recorded]
        tools = sorted({each.name for each in ran if each.kind == "tool"})
        tally = ", ".join(f"{count} {result}" for result, count in sorted(self._counts.items()))
        with Writer(path, key, keys=keys) as writer:
            # The new run names no workflow, because it took none of a workflow's steps.
            run_id = writer.start_run(
                actor=actor, replay_of=self._run.id, tenant=tenant, tools=tools
            )
            for each in ran:
                link: Fields = {"replays_event": each.sequence, "replay_result": each.result}
                writer.append(run_id, actor=actor, **_event_for(each, tenant), **link)
            ending = _ENDING_FOR[self.conclusion]
            writer.append(run_id, ending, actor=actor, reason=f"replay: {tally}")
        return run_id

    def _rows(self) -> list[Row]:
        return [
            pick(vars(each), *_COLUMNS)
            | self._run.mask.row(pick(vars(each), "name", "detail"))
            | {"differences": [difference._asdict() for difference in each.differences]}
            for each in self._results
        ]

    def _summary(self) -> ResultSummary:
        rows = self._rows()
        differences = [
            pick(row, "sequence", "name") | with_json(difference, "expected", "actual")
            for row in rows
            for difference in row.pop("differences")
        ]
        tally = ", ".join(f"{count:,} {result}" for result, count in self._counts.items())
        sentence = f"{self._run.masked_id}: {tally or 'no stages'}."
        sentence += " Only the stages marked same or diverged were run."
        if not self._run.trusted:
            sentence += " The recorded run is not trusted, so it cannot be shown to be the same."
        tables = {"Differences": differences, "Stages": rows}
        return ResultSummary(self.conclusion, sentence, tables)


def replay_stages(run: LoadedRun, stages: Stages) -> list[StageResult]:
    results = [replay_gate(run, stages, e) for e in run.events if e.type in GATE_VERDICTS]
    results += (_replay_tool(run, stages, *each) for each in _final_tool_results(run))
    logger.debug("Replayed stages: %s", dict(Counter(each.result for each in results)))
    return sorted(results, key=lambda each: each.sequence)


def replay_gate(run: LoadedRun, stages: Stages, verdict: RunEvent) -> StageResult:
    name, sequence = verdict.get("gate") or "unnamed", verdict.sequence
    if name not in stages.gates:
        return StageResult(sequence, "gate", name, "no_stage", "no gate of this name was given")
    if (payload := run.payload(verdict.get("artifact_digest"))).data is None:
        return StageResult(sequence, "gate", name, "no_payload", payload.problem)
    passed = verdict.type == "validation.passed"
    error_type = None if passed else error_type_in(verdict.get("reason"))
    recorded = Recorded(sequence, "gate", name, payload.data, passed, error_type=error_type)
    return check_gate(stages.gates[name], recorded, run.mask)


def _final_tool_results(run: LoadedRun) -> Iterator[tuple[RunEvent, str, str | None]]:
    """Each action's completions, or else its last failure, with its tool and input digest.

    A failure that was retried is left out, because a replay could not be expected to repeat it.
    """
    for events in run.actions.values():
        name, digest, results = "unnamed", None, []
        for event in events:
            name, digest = event.get("tool") or name, event.get("input_digest") or digest
            if event.type in TOOL_RESULTS:
                results.append((event, name, digest))
        yield from [each for each in results if each[0].type == "tool.completed"] or results[-1:]


def _why_unsafe(run: LoadedRun, name: str, tool: Tool[Any] | None) -> str | None:
    if tool and tool.mutates:
        return "the tool is declared with mutates=True"
    if any(name in each.tools and each.tools[name].mutates for each in run.tables.policies):
        return "the policy says that this tool mutates"
    if run.policy and name not in run.policy.tools:
        return "the policy does not list this tool"
    if tool and not run.policy and tool.mutates is not False:
        return "with no policy, only a tool declared with mutates=False is run"
    return None


def _replay_tool(
    run: LoadedRun, stages: Stages, event: RunEvent, name: str, input_digest: str | None
) -> StageResult:
    def skipped(result: str, why: str | None) -> StageResult:
        return StageResult(event.sequence, "tool", name, result, why)

    tool, completed = stages.tools.get(name), event.type == "tool.completed"
    if why := _why_unsafe(run, name, tool):
        return skipped("refused", why)
    if tool is None:
        return skipped("no_stage", "no tool of this name was given")
    if (payload := run.payload(input_digest)).data is None:
        return skipped("no_payload", payload.problem)
    digest = event.get("output_digest")
    if completed and digest is None:
        return skipped("no_payload", "the event names no output to compare with")
    output, error = run.payload(digest).data, error_type_in(event.get("error"))
    recorded = Recorded(
        event.sequence, "tool", name, payload.data, completed, digest, output, error
    )
    call = Call(run.id, event.fields["actor"], run.summary["tenant"], None)
    return check_tool(tool, recorded, call, run.mask)


def _event_for(stage: StageResult, tenant: str | None) -> Fields:
    assert stage.recorded is not None
    digest = digest_of(stage.recorded.input)
    why = stage.detail and stage.detail.partition(":")[0]  # the text after it may quote a payload
    if stage.kind == "gate":
        kind = "validation.passed" if stage.succeeded else "validation.failed"
        return {"type": kind, "gate": stage.name, "artifact_digest": digest, "reason": why}
    return {
        "type": "tool.completed" if stage.succeeded else "tool.failed",
        "action_id": str(stage.sequence),
        "tool": stage.name,
        "tenant": tenant,
        "input_digest": digest,
        "output_digest": None if stage.output is None else digest_of(stage.output),
        "error": why,
    }
