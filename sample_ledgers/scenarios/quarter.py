"""Three months of honest runs, with things to discover."""

import gzip
import random
from datetime import timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

import oag_forensics as oag
from oag_forensics.runtime import Call, ModelReply, Runtime, ScriptedProvider, ToolError
from scenarios import quarter_workflows as flows
from scenarios.quarter_workflows import Draft, Excerpt, Receipt, Ticket
from scenarios.stagecraft import day, open_stage, publish, seal_of, short_hash

POLICY = Path(__file__).parent.parent / "quarter" / "policy.toml"
RUNS = 520
FLAKY_WEEK = (day(8, 10), day(8, 17))  # of docs.search
OUTAGE = (day(9, 8), day(9, 11))  # of the provider northwind
BETTER_PROMPT_FROM = day(8, 17)  # for document_intake
SLOW_APPROVER = "sam@example"

# Dollars for a million input and output tokens. swift-1 costs half, and needs far more drafts.
PRICES = {"atlas-2": (3, 15), "swift-1": (Decimal("1.5"), Decimal("7.5")), "harbor-3": (4, 16)}
# Share of the runs, typical input tokens, what a bad draft contains, and who may approve.
WORKFLOWS = {
    "payment_patch": (36, 24_000, ["float(amount)", "float(amount)", "import *"], "ana lee mia"),
    "pipeline_change": (20, 15_000, ["drop field"], "ana lee mia sam"),
    "as400_migration": (12, 60_000, ["no rollback"], "sam"),
    "document_intake": (32, 5_000, ["total: 0"], "lee mia"),
}
REJECTIONS = ["no change ticket", "scope too wide", "outside the release window"]


class World:
    """The tools, models and people of one run, by chance but from a seed."""

    def __init__(self, stage, number):
        self.stage, self.clock, self.rng = stage, stage.clock, random.Random(f"quarter {number}")
        self.workflow = self.rng.choices(list(WORKFLOWS), [w[0] for w in WORKFLOWS.values()])[0]
        self.ticket = Ticket(reference=f"TCK-{4000 + number}")
        self.is_cheap = self.workflow == "payment_patch" and self.rng.random() < 0.5
        self.version = "v2" if self.clock.now >= BETTER_PROMPT_FROM else "v1"

    def during(self, period):
        return period[0] <= self.clock.now < period[1]

    def reader(self, name):
        @oag.tool(name, mutates=False)
        def read(ticket: Ticket) -> Excerpt:
            self.clock.sleep(self.rng.uniform(0.2, 1.5))
            is_flaky = name == "docs.search" and self.during(FLAKY_WEEK)
            if self.rng.random() < (0.6 if is_flaky else 0.01):
                raise ToolError(f"502 from shard {self.rng.randrange(9)} of {name}", retry=True)
            return Excerpt(text=f"Background for {ticket.reference}.")

        return read

    def mutation(self, name):
        @oag.tool(name, idempotent=True, destination=f"production ({name.partition('.')[0]})")
        def apply(draft: Draft, call: Call) -> Receipt:
            self.clock.sleep(self.rng.uniform(0.5, 6))
            if call.attempt == 1 and self.rng.random() < 0.02:
                raise ConnectionError("connection reset by peer")
            return Receipt(operation_id=f"op_{short_hash(call.idempotency_key)}")

        return apply

    def provider(self, name, model):
        _, typical_tokens, flaws, _ = WORKFLOWS[self.workflow]
        good = 0.25 if model == "swift-1" else 0.85
        if self.workflow == "document_intake":
            good = {"v1": 0.6, "v2": 0.95}[self.version]

        def answer(request):
            if name == "northwind" and self.during(OUTAGE):
                self.clock.sleep(self.rng.uniform(0.3, 1))
                raise ConnectionError(f"529 overloaded (request {self.rng.randrange(16**8):08x})")
            self.clock.sleep(self.rng.uniform(4, 40))
            text = "ready" if self.rng.random() < good else self.rng.choice(flaws)
            read = round(typical_tokens * self.rng.uniform(0.7, 1.3))
            written = round(read * self.rng.uniform(0.05, 0.12))
            return ModelReply(
                Draft(reference=self.ticket.reference, text=f"Draft {request.step}: {text}"),
                input_tokens=read,
                output_tokens=written,
                cost_usd=Decimal(read * PRICES[model][0] + written * PRICES[model][1]) / 10**6,
            )

        return ScriptedProvider(answer, name, model)

    def runtime(self):
        reads = ("repository.read", "docs.search", "documents.fetch")
        writes = ("repository.apply_patch", "pipeline.deploy", "wiki.publish", "erp.post_invoice")
        return Runtime(
            self.stage.writer,
            policy=POLICY,
            payloads=self.stage.payloads,
            tools=[*map(self.reader, reads), *map(self.mutation, writes)],
            gates=flows.GATES,
            providers=[
                self.provider("northwind", "swift-1" if self.is_cheap else "atlas-2"),
                self.provider("southwind", "harbor-3"),
            ],
            approval_lasts=timedelta(days=3),
            sleep=self.clock.sleep,
        )

    def decide(self, run_id, name):
        if self.rng.random() < 0.02:  # nobody looks at it
            self.clock.sleep(3.1 * 86400)
            return
        minutes = self.rng.uniform(700, 2200) if name == SLOW_APPROVER else self.rng.uniform(4, 90)
        self.clock.sleep(self.rng.uniform(2, 6) if self.rng.random() < 0.015 else minutes * 60)
        approver = self.stage.approvers[name]
        [request] = approver.pending(run_id)
        if self.rng.random() < 0.05:
            approver.reject(request, self.rng.choice(REJECTIONS))
        else:
            approver.approve(request)

    def play(self):
        runtime, workflow = self.runtime(), getattr(flows, self.workflow)
        if self.workflow == "document_intake":
            workflow = partial(workflow, version=self.version)
        outcome = runtime.start(
            workflow,
            self.ticket,
            name=self.workflow,
            actor="gus@example",
            tenant=self.rng.choice(["acme", "acme", "globex"]),
            knowledge_sources=["handbook@2026-06"],
            run_id=f"run_{short_hash(self.ticket.reference)}",
        )
        people = WORKFLOWS[self.workflow][3].split()
        self.rng.shuffle(people)
        while outcome.status == "waiting":
            self.decide(outcome.run_id, f"{people.pop()}@example")
            outcome = runtime.resume(workflow, outcome.run_id)
        assert outcome.error is None or isinstance(outcome.error, oag.ForensicsError), outcome
        if self.rng.random() < (0.12 if outcome.status == "failed" else 0.005):
            self.clock.sleep(3600)
            runtime.replay(workflow, outcome.run_id, run_id=f"{outcome.run_id}_replay")


def play(stage, runs):
    spacing = (day(9, 30) - day(7, 1)).total_seconds() / RUNS
    for number in range(runs):
        stage.clock.now = day(7, 1)
        stage.clock.sleep((number + random.Random(number).random()) * spacing)
        World(stage, number).play()


def build(folder):
    with open_stage() as stage:
        play(stage, RUNS)
        packed = bytearray(gzip.compress(stage.writer.path.read_bytes(), mtime=0))
        packed[9] = 255  # the header's operating system, which differs between Python versions
        about = "Three months of honest runs, sealed. The payloads are withheld."
        publish(
            folder,
            about,
            packed,
            name="events.jsonl.gz",
            seal=seal_of(stage.writer.path, day(10, 5)),
        )
