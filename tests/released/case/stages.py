from pydantic import BaseModel

import oag_forensics as oag
from oag_forensics.runtime import Agent, Call


class Plan(BaseModel):
    account: str
    cents: int


class Receipt(BaseModel):
    operation_id: str


@oag.tool("payments.refund", idempotent=True, destination=lambda plan: plan.account)
def pay(plan: Plan, call: Call) -> Receipt:
    return Receipt(operation_id=f"bank-{plan.account}-{plan.cents}")


@oag.gate("within_limit")
def within_limit(plan: Plan) -> bool:
    return 0 < plan.cents <= 50_000


def refund(run, complaint):
    plan = run.ask(Agent("planner", "Plan the refund.", Plan), complaint)
    run.deliver("plan", plan)
    return run.call(pay, plan)
