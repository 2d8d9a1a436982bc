"""Three months of honest runs, with patterns for the dashboard to find."""

import gzip
import random
from datetime import timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple

import oag_forensics as oag
from oag_forensics.runtime import Call, ModelReply, Runtime, ScriptedProvider, ToolError
from scenarios import quarter_workflows
from scenarios.common import date_in_2026, open_workspace, seal_ledger, short_hash, write_sample
from scenarios.quarter_workflows import Draft, Excerpt, Receipt, Ticket

POLICY = Path(__file__).parent.parent / "quarter" / "policy.toml"
RUNS = 520
FLAKY_SEARCH_WEEK = (date_in_2026(8, 10), date_in_2026(8, 17))
NORTHWIND_OUTAGE = (date_in_2026(9, 8), date_in_2026(9, 11))
BETTER_PROMPT_FROM = date_in_2026(8, 17)  # for document_intake
SLOW_APPROVER = "sam@example"

# Dollars per million input and output tokens. swift-1 costs half as much but needs more drafts.
PRICES = {"atlas-2": (3, 15), "swift-1": (Decimal("1.5"), Decimal("7.5")), "harbor-3": (4, 16)}
REJECTIONS = ["no change ticket", "scope too wide", "outside the release window"]


class WorkflowSettings(NamedTuple):
    percent_of_runs: int
    typical_input_tokens: int
    flaws: list[str]  # a bad draft contains one of these
    approvers: list[str]


WORKFLOWS = {
    "payment_patch": WorkflowSettings(
        36, 24_000, ["float(amount)", "float(amount)", "import *"], ["ana", "lee", "mia"]
    ),
    "pipeline_change": WorkflowSettings(20, 15_000, ["drop field"], ["ana", "lee", "mia", "sam"]),
    "as400_migration": WorkflowSettings(12, 60_000, ["no rollback"], ["sam"]),
    "document_intake": WorkflowSettings(32, 5_000, ["total: 0"], ["lee", "mia"]),
}


class SimulatedRun:
    """One run with its tools, models and approvers, which act randomly from a fixed seed."""

    def __init__(self, workspace, number):
        self.workspace, self.clock = workspace, workspace.clock
        self.rng = random.Random(f"quarter {number}")
        shares = [settings.percent_of_runs for settings in WORKFLOWS.values()]
        [self.workflow] = self.rng.choices(list(WORKFLOWS), shares)
        self.settings = WORKFLOWS[self.workflow]
        self.ticket = Ticket(reference=f"TCK-{4000 + number}")
        self.uses_cheap_model = self.workflow == "payment_patch" and self.rng.random() < 0.5
        self.prompt_version = "v2" if self.clock.now >= BETTER_PROMPT_FROM else "v1"

    def during(self, period):
        return period[0] <= self.clock.now < period[1]

    def read_tool(self, name):
        @oag.tool(name, mutates=False)
        def read(ticket: Ticket) -> Excerpt:
            self.clock.sleep(self.rng.uniform(0.2, 1.5))
            is_flaky = name == "docs.search" and self.during(FLAKY_SEARCH_WEEK)
            if self.rng.random() < (0.6 if is_flaky else 0.01):
                raise ToolError(f"502 from shard {self.rng.randrange(9)} of {name}", retry=True)
            return Excerpt(text=f"Background for {ticket.reference}.")

        return read

    def write_tool(self, name):
        @oag.tool(name, idempotent=True, destination=f"production ({name.partition('.')[0]})")
        def apply(draft: Draft, call: Call) -> Receipt:
            self.clock.sleep(self.rng.uniform(0.5, 6))
            if call.attempt == 1 and self.rng.random() < 0.02:
                raise ConnectionError("connection reset by peer")
            return Receipt(operation_id=f"op_{short_hash(call.idempotency_key)}")

        return apply

    def provider(self, name, model):
        chance_of_good_draft = 0.25 if model == "swift-1" else 0.85
        if self.workflow == "document_intake":
            chance_of_good_draft = {"v1": 0.6, "v2": 0.95}[self.prompt_version]

        def answer(request):
            if name == "northwind" and self.during(NORTHWIND_OUTAGE):
                self.clock.sleep(self.rng.uniform(0.3, 1))
                raise ConnectionError(f"529 overloaded (request {self.rng.randrange(16**8):08x})")
            self.clock.sleep(self.rng.uniform(4, 40))
            is_good = self.rng.random() < chance_of_good_draft
            text = "ready" if is_good else self.rng.choice(self.settings.flaws)
            input_tokens = round(self.settings.typical_input_tokens * self.rng.uniform(0.7, 1.3))
            output_tokens = round(input_tokens * self.rng.uniform(0.05, 0.12))
            input_price, output_price = PRICES[model]
            return ModelReply(
                Draft(reference=self.ticket.reference, text=f"Draft {request.step}: {text}"),
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                cost_usd=Decimal(input_tokens * input_price + output_tokens * output_price) / 10**6,
            )

        return ScriptedProvider(answer, name, model)

    def runtime(self):
        reads = ("repository.read", "docs.search", "documents.fetch")
        writes = ("repository.apply_patch", "pipeline.deploy", "wiki.publish", "erp.post_invoice")
        return Runtime(
            self.workspace.writer,
            policy=POLICY,
            payloads=self.workspace.payloads,
            tools=[*map(self.read_tool, reads), *map(self.write_tool, writes)],
            gates=quarter_workflows.GATES,
            providers=[
                self.provider("northwind", "swift-1" if self.uses_cheap_model else "atlas-2"),
                self.provider("southwind", "harbor-3"),
            ],
            approval_lasts=timedelta(days=3),
            sleep=self.clock.sleep,
        )

    def decide(self, run_id, name):
        if self.rng.random() < 0.02:  # nobody answers, and the request expires
            self.clock.sleep(3.1 * 86400)
            return
        minutes = self.rng.uniform(700, 2200) if name == SLOW_APPROVER else self.rng.uniform(4, 90)
        self.clock.sleep(self.rng.uniform(2, 6) if self.rng.random() < 0.015 else minutes * 60)
        approver = self.workspace.approvers[name]
        [request] = approver.pending(run_id)
        if self.rng.random() < 0.05:
            approver.reject(request, self.rng.choice(REJECTIONS))
        else:
            approver.approve(request)

    def record(self):
        runtime, workflow = self.runtime(), getattr(quarter_workflows, self.workflow)
        if self.workflow == "document_intake":
            workflow = partial(workflow, version=self.prompt_version)
        outcome = runtime.start(
            workflow,
            self.ticket,
            name=self.workflow,
            actor="gus@example",
            tenant=self.rng.choice(["acme", "acme", "globex"]),
            knowledge_sources=["handbook@2026-06"],
            run_id=f"run_{short_hash(self.ticket.reference)}",
        )
        people = list(self.settings.approvers)
        self.rng.shuffle(people)
        while outcome.status == "waiting":
            self.decide(outcome.run_id, f"{people.pop()}@example")
            outcome = runtime.resume(workflow, outcome.run_id)
        assert outcome.error is None or isinstance(outcome.error, oag.ForensicsError), outcome
        if self.rng.random() < (0.12 if outcome.status == "failed" else 0.005):
            self.clock.sleep(3600)
            runtime.replay(workflow, outcome.run_id, run_id=f"{outcome.run_id}_replay")


def record_runs(workspace, runs):
    spacing = (date_in_2026(9, 30) - date_in_2026(7, 1)).total_seconds() / RUNS
    for number in range(runs):
        workspace.clock.now = date_in_2026(7, 1)
        workspace.clock.sleep((number + random.Random(number).random()) * spacing)
        SimulatedRun(workspace, number).record()


def build(folder):
    with open_workspace() as workspace:
        record_runs(workspace, RUNS)
        packed = bytearray(gzip.compress(workspace.writer.path.read_bytes(), mtime=0))
        packed[9] = 255  # this header byte names the OS, and differs between Python versions
        description = "Three months of honest runs, sealed. The payloads are withheld."
        write_sample(
            folder,
            description,
            packed,
            name="events.jsonl.gz",
            seal=seal_ledger(workspace.writer.path, date_in_2026(10, 5)),
        )
