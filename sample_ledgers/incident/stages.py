"""The gates and the safe tool of the synthetic `incident` sample, as they ran."""

from pydantic import BaseModel

import oag_forensics as oag

USD_PER = {"USD": 1.0, "EUR": 1.08, "GBP": 1.27}


class RefundPlan(BaseModel):
    invoice: str
    account: str
    currency: str
    paid_cents: int
    refund_cents: int
    idempotency_key: str


@oag.tool("rates.convert", mutates=False)
def convert(request):
    return {"usd_cents": round(request["cents"] * USD_PER[request["currency"]])}


@oag.gate("schema")
def schema(plan: RefundPlan) -> bool:
    return plan.currency in USD_PER


@oag.gate("business_rules")
def business_rules(plan: RefundPlan) -> bool:
    return plan.refund_cents > 0
