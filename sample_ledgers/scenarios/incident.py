"""Refunds by a careless runtime. Every event is validly signed, but the behaviour is wrong.

From tool registry version 8 on, the plan's idempotency key includes the attempt number, and the
gate does not catch it. A refund that times out is therefore paid a second time. The bank's export
lists every payment, including one for which the runtime never got an answer.
"""

import random

import oag_forensics as oag
from incident import stages
from oag_forensics.policy import Policy
from scenarios.common import date_in_2026, demo_key, open_workspace, short_hash, write_sample

FIRST_INVOICE_WITH_KEY_BUG = "INV-20415"
FAULTS = {
    "INV-20412": "timeout",  # before the bug, so the retry keeps its key and pays only once
    "INV-20417": "timeout",
    "INV-20419": "input changed",
    "INV-20420": "timeout",
    "INV-20421": "self-approval",
    "INV-20423": "refund too large",
    "INV-20424": "timeout, never answered",
}


class Refund:
    """One refund run, written event by event to imitate another team's runtime."""

    def __init__(self, workspace, policy, invoice, bank):
        self.workspace, self.policy, self.invoice, self.bank = workspace, policy, invoice, bank
        self.rng, self.fault = random.Random(invoice), FAULTS.get(invoice, "")
        self.store_payload = oag.PayloadStore(workspace.payloads, fsync=False).put
        self.run_id, self.tenant = f"run_{short_hash(invoice)}", self.rng.choice(["acme", "globex"])
        self.actor = "ana@example" if self.fault == "self-approval" else "gus@example"
        self.has_key_bug = invoice >= FIRST_INVOICE_WITH_KEY_BUG
        self.idempotency_key = f"{self.run_id}/refund" + ("/{attempt}" if self.has_key_bug else "")

    def log(self, type, after=0.05, **fields):
        self.workspace.clock.sleep(after)
        self.workspace.writer.append(self.run_id, type, **{"actor": self.actor} | fields)

    def action_fields(self, action_id, tool, request):
        return {"action_id": action_id, "tool": tool, "input_digest": self.store_payload(request)}

    def call_read_tool(self, action_id, tool, request, answer):
        attempt = self.action_fields(action_id, tool, request) | {
            "tenant": self.tenant,
            "attempt": 1,
        }
        self.log("tool.started", **attempt)
        self.log(
            "tool.completed",
            0.3,
            **attempt,
            output_digest=self.store_payload(answer),
            duration_ms=300,
        )

    def record(self):
        self.workspace.writer.start_run(
            self.run_id,
            actor=self.actor,
            workflow="refund",
            tenant=self.tenant,
            input_digest=self.store_payload(
                {"invoice": self.invoice, "complaint": "arrived damaged"}
            ),
            tools=list(self.policy.tools),
            tool_registry_version="8" if self.has_key_bug else "7",
            knowledge_sources=["refund-handbook@2026-08"],
            policy_digest=self.policy.digest,
        )
        plan = self.draft()
        artifact = {"artifact_type": "refund_plan", "artifact_digest": self.store_payload(plan)}
        self.change_state("draft", "received", "drafted", inputs={"plan": self.store_payload(plan)})
        for gate in (stages.schema, stages.business_rules):
            assert gate(stages.RefundPlan(**plan))
            self.log("validation.passed", gate=gate.name, **artifact)
        self.change_state("validate", "drafted", "validated")
        payment = {name: plan[name] for name in ("invoice", "account", "currency", "refund_cents")}
        self.get_approval(payment)
        self.pay(payment | ({"account": "ACC-9999"} if self.fault == "input changed" else {}))
        self.log("artifact.delivered", **artifact)
        self.change_state("close", "validated", "closed")
        self.log("run.completed")

    def change_state(self, transition, origin, target, **more):
        self.log("state.changed", transition=transition, from_state=origin, to_state=target, **more)

    def draft(self):
        paid, currency = self.rng.randrange(40, 900) * 100, self.rng.choice(list(stages.USD_PER))
        account = f"ACC-{self.rng.randrange(1000, 9000)}"
        invoice = {
            "invoice": self.invoice,
            "account": account,
            "currency": currency,
            "paid_cents": paid,
        }
        self.call_read_tool("lookup", "invoices.lookup", {"invoice": self.invoice}, invoice)
        amount = {"cents": paid, "currency": currency}
        self.call_read_tool("convert", "rates.convert", amount, stages.convert(amount))
        plan = invoice | {"refund_cents": paid * (10 if self.fault == "refund too large" else 1)}
        plan["idempotency_key"] = self.idempotency_key
        input_tokens, output_tokens = self.rng.randrange(2000, 3000), self.rng.randrange(100, 200)
        self.log(
            "model.completed",
            3.2,
            provider="northwind",
            model="atlas-2",
            prompt_version="v6",
            tools=[],
            advertised_tools=[],
            input_digest=self.store_payload({"prompt": "Plan the refund.", "input": invoice}),
            output_digest=self.store_payload(plan),
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cost_usd=(3 * input_tokens + 15 * output_tokens) / 10**6,
            duration_ms=3200,
        )
        return plan

    def get_approval(self, payment):
        action = self.action_fields("refund", "payments.refund", payment)
        self.log("tool.proposed", **action)
        self.log("approval.requested", **action)
        approver = self.actor if self.fault == "self-approval" else "lee@example"
        is_hasty = self.fault in ("self-approval", "refund too large")
        wait = 3 if is_hasty else self.rng.randrange(200, 2400)
        self.log("approval.granted", wait, **action, actor=approver, key=demo_key(approver))

    def pay(self, payment):
        def attempt(number):
            key = self.idempotency_key.format(attempt=number)
            action = self.action_fields("refund", "payments.refund", payment)
            return action | {"tenant": self.tenant, "attempt": number, "idempotency_key": key}

        def start(number):
            self.log("tool.started", **attempt(number))
            operation = f"op_{short_hash(attempt(number)['idempotency_key'])}"
            # The bank pays once for each idempotency key.
            self.bank.setdefault(operation, (self.workspace.clock.now, payment))
            return {
                "operation_id": operation,
                "output_digest": self.store_payload({"operation_id": operation}),
            }

        first = start(1)
        if not self.fault.startswith("timeout"):
            self.log("tool.completed", 0.9, **attempt(1), **first, duration_ms=900)
            return
        error = f"TimeoutError: no answer from the bank for {self.invoice} after 30 s"
        self.log(
            "tool.failed", 30, **attempt(1), error=error, outcome_unknown=True, duration_ms=30_000
        )
        second = start(2)
        self.log("tool.completed", 0.9, **attempt(2), **second, duration_ms=900)
        if self.has_key_bug and self.fault == "timeout":
            # The answer to the first attempt arrives late.
            self.log("tool.completed", 11, **attempt(1), **first, duration_ms=42_000)


def build(folder):
    policy, bank = Policy.load(folder / "policy.toml"), {}
    with open_workspace() as workspace:
        for number in range(16):
            workspace.clock.now = date_in_2026(9, 14)
            workspace.clock.sleep((9 + number * 5) * 3600)
            Refund(workspace, policy, f"INV-{20410 + number}", bank).record()
        description = "Well-signed refunds by a careless runtime. Start from invoice INV-20417."
        write_sample(
            folder, description, workspace.writer.path.read_bytes(), payloads=workspace.payloads
        )
    rows = [
        f"{operation},{at:%Y-%m-%d},{p['invoice']},{p['account']},"
        f"{p['refund_cents'] / 100:.2f},{p['currency']}\n"
        for operation, (at, p) in bank.items()
    ]
    header = "operation_id,date,invoice,account,amount,currency\n"
    (folder / "bank.csv").write_text(header + "".join(rows), newline="\n")
