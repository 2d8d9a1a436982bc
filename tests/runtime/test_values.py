"""What is stored for an input is exactly what is approved and what runs."""

import asyncio
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr

import oag_forensics as oag
from oag_forensics.recording.values import to_bytes
from oag_forensics.runtime import Agent, Runtime


class Transfer(BaseModel):
    cents: Decimal = Field(serialization_alias="Cents")
    reference: UUID = Field(default_factory=uuid4)
    tags: set[str] = set()
    tenant: int | None = None


class Done(BaseModel):
    operation_id: int = Field(validation_alias="id")


def test_what_runs_is_what_the_approver_saw_with_defaults_filled_in(world):
    ran = []

    @oag.tool("pay", destination=lambda transfer: transfer.reference)
    async def pay(transfer: Transfer) -> Done:
        await asyncio.sleep(0)
        ran.append(transfer)
        return Done(id=2**60 + 1)

    def flow(run, request: Transfer):
        answer = run.ask(Agent("a", "Pay.", Transfer), request)
        return run.call(
            pay,
            {
                "cents": answer.cents,
                "tags": {str(answer.reference), str(request.reference)},
                "tenant": 7,
            },
        )

    world.script(['{"cents": 12345678901234567.89}'])
    runtime = Runtime(
        world.writer, policy=world.policy, payloads=world.payloads, tools=[pay], **world.options
    )
    runtime.start(flow, {"cents": 1}, actor="gus", tenant="7", run_id="r")
    with world.approver("ana") as ana:
        ana.approve(shown := ana.pending()[0])
    assert runtime.resume(flow, "r").result.operation_id == 2**60 + 1
    assert [(str(each.reference), str(each.cents)) for each in ran] == [
        (shown.values["reference"], "12345678901234567.89")
    ]


def test_a_set_is_stored_in_one_order():
    assert to_bytes([Transfer(cents=1, tags=set("fedcba"))]).endswith(
        b'"tags":["a","b","c","d","e","f"],"tenant":null}]'
    )


def test_an_input_that_storing_would_change_is_refused(world):
    class Login(BaseModel):
        word: SecretStr

    def flow(run, login: Login):
        pass

    with pytest.raises(oag.InputError, match="SecretStr"):
        world.runtime.start(flow, Login(word="x"), actor="gus")
