"""Refunds by a careless runtime. Everything is well signed; the behaviour is not well.

From registry version 8 on, the plan's idempotency key holds the attempt's number, and the gate lets
it through. So a refund that timed out is paid again.
The bank's export shows every payment, also the one that the runtime never heard back from.
"""

import random

import oag_forensics as oag
from incident import stages
from oag_forensics.policy import Policy
from scenarios.stagecraft import day, demo_key, open_stage, publish, short_hash

NEW_RETRIES_FROM = "INV-20415"
TWISTS = {
    "INV-20412": "timeout",  # before the change: the retry keeps its key, and no harm is done
    "INV-20417": "timeout",
    "INV-20419": "input changed",
    "INV-20420": "timeout",
    "INV-20421": "self-approval",
    "INV-20423": "refund too large",
    "INV-20424": "timeout, never answered",
}


class Refund:
    def __init__(self, stage, policy, invoice, bank):
        self.stage, self.policy, self.invoice, self.bank = stage, policy, invoice, bank
        self.rng, self.twist = random.Random(invoice), TWISTS.get(invoice, "")
        self.put = oag.PayloadStore(stage.payloads, fsync=False).put
        self.run_id, self.tenant = f"run_{short_hash(invoice)}", self.rng.choice(["acme", "globex"])
        self.actor = "ana@example" if self.twist == "self-approval" else "gus@example"
        self.has_new_retries = invoice >= NEW_RETRIES_FROM
        self.key = f"{self.run_id}/refund" + ("/{attempt}" if self.has_new_retries else "")

    def log(self, type, after=0.05, **fields):
        self.stage.clock.sleep(after)
        self.stage.writer.append(self.run_id, type, **{"actor": self.actor} | fields)

    def action(self, action_id, tool, request):
        return {"action_id": action_id, "tool": tool, "input_digest": self.put(request)}

    def read(self, action_id, tool, request, answer):
        attempt = self.action(action_id, tool, request) | {"tenant": self.tenant, "attempt": 1}
        self.log("tool.started", **attempt)
        self.log("tool.completed", 0.3, **attempt, output_digest=self.put(answer), duration_ms=300)

    def play(self):
        self.stage.writer.start_run(
            self.run_id,
            actor=self.actor,
            workflow="refund",
            tenant=self.tenant,
            input_digest=self.put({"invoice": self.invoice, "complaint": "arrived damaged"}),
            tools=list(self.policy.tools),
            tool_registry_version="8" if self.has_new_retries else "7",
            knowledge_sources=["refund-handbook@2026-08"],
            policy_digest=self.policy.digest,
        )
        plan = self.draft()
        artifact = {"artifact_type": "refund_plan", "artifact_digest": self.put(plan)}
        self.move("draft", "received", "drafted", inputs={"plan": self.put(plan)})
        for gate in (stages.schema, stages.business_rules):
            assert gate(stages.RefundPlan(**plan))
            self.log("validation.passed", gate=gate.name, **artifact)
        self.move("validate", "drafted", "validated")
        payment = {name: plan[name] for name in ("invoice", "account", "currency", "refund_cents")}
        self.get_approval(payment)
        self.pay(payment | ({"account": "ACC-9999"} if self.twist == "input changed" else {}))
        self.log("artifact.delivered", **artifact)
        self.move("close", "validated", "closed")
        self.log("run.completed")

    def move(self, transition, origin, target, **more):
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
        self.read("lookup", "invoices.lookup", {"invoice": self.invoice}, invoice)
        amount = {"cents": paid, "currency": currency}
        self.read("convert", "rates.convert", amount, stages.convert(amount))
        plan = invoice | {"refund_cents": paid * (10 if self.twist == "refund too large" else 1)}
        plan["idempotency_key"] = self.key
        read, written = self.rng.randrange(2000, 3000), self.rng.randrange(100, 200)
        self.log(
            "model.completed",
            3.2,
            provider="northwind",
            model="atlas-2",
            prompt_version="v6",
            tools=[],
            advertised_tools=[],
            input_digest=self.put({"prompt": "Plan the refund.", "input": invoice}),
            output_digest=self.put(plan),
            input_tokens=read,
            output_tokens=written,
            cost_usd=(3 * read + 15 * written) / 10**6,
            duration_ms=3200,
        )
        return plan

    def get_approval(self, payment):
        action = self.action("refund", "payments.refund", payment)
        self.log("tool.proposed", **action)
        self.log("approval.requested", **action)
        approver = self.actor if self.twist == "self-approval" else "lee@example"
        wait = (
            3
            if self.twist in ("self-approval", "refund too large")
            else self.rng.randrange(200, 2400)
        )
        self.log("approval.granted", wait, **action, actor=approver, key=demo_key(approver))

    def pay(self, payment):
        def attempt(number):
            key = self.key.format(attempt=number)
            action = self.action("refund", "payments.refund", payment)
            return action | {"tenant": self.tenant, "attempt": number, "idempotency_key": key}

        def start(number):
            self.log("tool.started", **attempt(number))
            operation = f"op_{short_hash(attempt(number)['idempotency_key'])}"
            self.bank.setdefault(operation, (self.stage.clock.now, payment))  # one payment a key
            return {
                "operation_id": operation,
                "output_digest": self.put({"operation_id": operation}),
            }

        first = start(1)
        if not self.twist.startswith("timeout"):
            self.log("tool.completed", 0.9, **attempt(1), **first, duration_ms=900)
            return
        error = f"TimeoutError: no answer from the bank for {self.invoice} after 30 s"
        self.log(
            "tool.failed", 30, **attempt(1), error=error, outcome_unknown=True, duration_ms=30_000
        )
        second = start(2)
        self.log("tool.completed", 0.9, **attempt(2), **second, duration_ms=900)
        if self.has_new_retries and self.twist == "timeout":  # the first answer arrives after all
            self.log("tool.completed", 11, **attempt(1), **first, duration_ms=42_000)


def build(folder):
    policy, bank = Policy.load(folder / "policy.toml"), {}
    with open_stage() as stage:
        for number in range(16):
            stage.clock.now = day(9, 14)
            stage.clock.sleep((9 + number * 5) * 3600)
            Refund(stage, policy, f"INV-{20410 + number}", bank).play()
        about = "Well-signed refunds by a careless runtime. Start from invoice INV-20417."
        publish(folder, about, stage.writer.path.read_bytes(), payloads=stage.payloads)
    rows = [
        f"{operation},{at:%Y-%m-%d},{p['invoice']},{p['account']},"
        f"{p['refund_cents'] / 100:.2f},{p['currency']}\n"
        for operation, (at, p) in bank.items()
    ]
    header = "operation_id,date,invoice,account,amount,currency\n"
    (folder / "bank.csv").write_text(header + "".join(rows), newline="\n")
