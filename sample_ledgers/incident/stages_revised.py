"""The revised gate of the synthetic `incident` sample: never refund more than was paid."""

import oag_forensics as oag


@oag.gate("business_rules")
def business_rules(plan) -> bool:
    return 0 < plan["refund_cents"] <= plan["paid_cents"]
