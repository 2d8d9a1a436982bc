"""The revised gate of the synthetic `incident` sample: pay once, and no more than was paid."""

import oag_forensics as oag


@oag.gate("business_rules")
def business_rules(plan) -> bool:
    keeps_its_key = "{attempt}" not in plan["idempotency_key"]
    return keeps_its_key and 0 < plan["refund_cents"] <= plan["paid_cents"]
