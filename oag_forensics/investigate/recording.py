"""Writing a replay down as a new signed run."""

from oag_forensics.investigate.replay import Outcome, ReplayResults
from oag_forensics.ledger.canonical import digest_of
from oag_forensics.ledger.signed import Fields
from oag_forensics.ledger.writer import Writer


def record_replay(results: ReplayResults, writer: Writer, actor: str) -> str:
    """It holds the stages that ran. It names no workflow, as it took none of a workflow's steps."""
    ran = [outcome for outcome in results.outcomes if outcome.recorded]
    tools = sorted({outcome.name for outcome in ran if outcome.kind == "tool"})
    tenant = results.run.summary["tenant"]
    run_id = writer.start_run(actor=actor, replay_of=results.run.id, tenant=tenant, tools=tools)
    for outcome in ran:
        own: Fields = {"replays_event": outcome.sequence, "replay_result": outcome.result}
        writer.append(run_id, actor=actor, **_event(outcome, tenant), **own)
    tally = ", ".join(f"{count} {result}" for result, count in sorted(results.counts.items()))
    ending = {"same": "run.completed", "diverged": "run.failed", "unproven": "run.abandoned"}
    writer.append(run_id, ending[results.conclusion], actor=actor, reason=f"replay: {tally}")
    return run_id


def _event(outcome: Outcome, tenant: str | None) -> Fields:
    assert outcome.recorded is not None
    given = digest_of(outcome.recorded.input)
    why = outcome.detail and outcome.detail.partition(":")[0]  # the rest may quote a payload
    if outcome.kind == "gate":
        kind = "validation.passed" if outcome.succeeded else "validation.failed"
        return {"type": kind, "gate": outcome.name, "artifact_digest": given, "reason": why}
    return {
        "type": "tool.completed" if outcome.succeeded else "tool.failed",
        "action_id": str(outcome.sequence),
        "tool": outcome.name,
        "tenant": tenant,
        "input_digest": given,
        "output_digest": None if outcome.output is None else digest_of(outcome.output),
        "error": why,
    }
