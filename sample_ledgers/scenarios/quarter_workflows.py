"""Four workflows, as a team would write them. `quarter.py` supplies their tools and models."""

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


def gate_rejecting(name, flaw, message):
    @oag.gate(name)
    def check(draft: Draft) -> bool:
        if flaw in draft.text:
            raise ValueError(f"{message} in {draft.reference}")
        return True

    return check


GATES = [
    gate_rejecting("lint", "import *", "wildcard import"),
    gate_rejecting("tests", "float(amount)", "test_refund_rounding failed"),
    gate_rejecting("schema_compatibility", "drop field", "a consumer's field is dropped"),
    gate_rejecting("rollback_present", "no rollback", "a cut-over step has no rollback"),
    gate_rejecting("totals_match", "total: 0", "line items do not add up to the total"),
]


def draft_until_valid(run, agent, artifact_type, source):
    feedback = {}
    for _ in range(3):
        draft = run.ask(agent, {"source": source, "feedback": feedback})
        if run.validate(artifact_type, draft):
            return draft
        feedback = run.problems(draft)
    raise GateFailedError(f"no {artifact_type} passed its gates in 3 drafts")


def make_change(run, ticket, *, read_tools, agent, artifact_type, write_tool):
    """Read the sources, draft until the gates pass, apply the draft once approved, and deliver."""
    sources = [run.call(tool, ticket) for tool in read_tools]
    draft = draft_until_valid(run, agent, artifact_type, sources)
    run.advance("propose", draft=draft)
    run.call(write_tool, draft)
    run.deliver(artifact_type, draft)
    run.advance("finish")


def payment_patch(run, ticket: Ticket):
    agent = Agent("engineer", "Patch the payment integration.", Draft, prompt_version="v4")
    make_change(
        run,
        ticket,
        read_tools=["docs.search", "repository.read"],
        agent=agent,
        artifact_type="patch",
        write_tool="repository.apply_patch",
    )


def pipeline_change(run, ticket: Ticket):
    agent = Agent("engineer", "Change the event pipeline.", Draft, prompt_version="v2")
    make_change(
        run,
        ticket,
        read_tools=["docs.search"],
        agent=agent,
        artifact_type="pipeline_config",
        write_tool="pipeline.deploy",
    )


def as400_migration(run, ticket: Ticket):
    agent = Agent("architect", "Plan this AS/400 program's migration.", Draft, prompt_version="v1")
    make_change(
        run,
        ticket,
        read_tools=["docs.search"],
        agent=agent,
        artifact_type="migration_plan",
        write_tool="wiki.publish",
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
