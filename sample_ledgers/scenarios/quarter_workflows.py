"""Four workflows, as a team would write them. `quarter.py` supplies the world they run in."""

from pydantic import BaseModel

import oag_forensics as oag
from oag_forensics.runtime import Agent, GateFailedError


class Ticket(BaseModel):
    reference: str


class Excerpt(BaseModel):
    text: str


class Draft(BaseModel):
    reference: str
    text: str


class Receipt(BaseModel):
    operation_id: str


def gate_against(name, flaw, complaint):
    @oag.gate(name)
    def check(draft: Draft) -> bool:
        if flaw in draft.text:
            raise ValueError(f"{complaint} in {draft.reference}")
        return True

    return check


GATES = [
    gate_against("lint", "import *", "wildcard import"),
    gate_against("tests", "float(amount)", "test_refund_rounding failed"),
    gate_against("schema_compatibility", "drop field", "a consumer's field is dropped"),
    gate_against("rollback_present", "no rollback", "a cut-over step has no rollback"),
    gate_against("totals_match", "total: 0", "line items do not add up to the total"),
]


def draft_until_valid(run, agent, artifact_type, source):
    feedback = {}
    for _ in range(3):
        draft = run.ask(agent, {"source": source, "feedback": feedback})
        if run.validate(artifact_type, draft):
            return draft
        feedback = run.problems(draft)
    raise GateFailedError(f"no {artifact_type} passed its gates in 3 drafts")


def change(run, ticket, *, reads, agent, artifact_type, applies):
    """Read, draft until the gates pass, apply with approval, deliver."""
    sources = [run.call(tool, ticket) for tool in reads]
    draft = draft_until_valid(run, agent, artifact_type, sources)
    run.advance("propose", draft=draft)
    run.call(applies, draft)
    run.deliver(artifact_type, draft)
    run.advance("finish")


def payment_patch(run, ticket: Ticket):
    agent = Agent("engineer", "Patch the payment integration.", Draft, prompt_version="v4")
    change(
        run,
        ticket,
        reads=["docs.search", "repository.read"],
        agent=agent,
        artifact_type="patch",
        applies="repository.apply_patch",
    )


def pipeline_change(run, ticket: Ticket):
    agent = Agent("engineer", "Change the event pipeline.", Draft, prompt_version="v2")
    change(
        run,
        ticket,
        reads=["docs.search"],
        agent=agent,
        artifact_type="pipeline_config",
        applies="pipeline.deploy",
    )


def as400_migration(run, ticket: Ticket):
    agent = Agent("architect", "Plan this AS/400 program's migration.", Draft, prompt_version="v1")
    change(
        run,
        ticket,
        reads=["docs.search"],
        agent=agent,
        artifact_type="migration_plan",
        applies="wiki.publish",
    )


def document_intake(run, ticket: Ticket, version="v1"):
    agent = Agent("clerk", f"Extract the invoice ({version}).", Draft, prompt_version=version)
    scan = run.call("documents.fetch", ticket)
    run.advance("extract", scan=scan)
    record = draft_until_valid(run, agent, "invoice_record", scan)
    run.advance("validate", record=record)
    run.call("erp.post_invoice", record)
    run.advance("approve")
    run.deliver("invoice_record", record)
    run.advance("export")
