"""A mutation has returned, and then its evidence cannot be written."""

import errno

import pytest

import oag_forensics as oag
from oag_forensics.runtime import InvalidOutputError
from tests.runtime.auditing import audit_exceptions
from tests.runtime.world import Order, Receipt

PAYLOADS = "oag_forensics.ledger.payloads.PayloadStore.put"
LEDGER = "oag_forensics.ledger.writing.shared_file.SharedFile.append"


def disk_is_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def pay_and_fill_the_disk(world, monkeypatch, idempotent, *failing):
    def pay(_):
        for writing in failing:
            patch.setattr(writing, disk_is_full)
        return Receipt(operation_id="bank-77")

    world.tool_options, world.behaviour = {"idempotent": idempotent}, {"notify": pay}
    with monkeypatch.context() as patch, pytest.raises(oag.WriteError, match="operation bank-77"):
        world.start(lambda run: run.call("notify", Order(amount=10)))


@pytest.mark.parametrize("idempotent", [True, False])
def test_the_ledger_gets_the_id_when_the_payload_cannot_be_stored(world, monkeypatch, idempotent):
    pay_and_fill_the_disk(world, monkeypatch, idempotent, PAYLOADS)
    assert world.events("tool.completed")[0]["operation_id"] == "bank-77"
    outcome = world.resume()
    assert (type(outcome.error), outcome.error.operation_id) == (InvalidOutputError, "bank-77")
    assert (world.tools_reached, outcome.unknown, audit_exceptions(world)) == (["notify"], (), [])


@pytest.mark.parametrize("idempotent", [True, False])
@pytest.mark.parametrize("failing", [[LEDGER], [LEDGER, PAYLOADS]])
def test_a_resume_records_the_result_that_could_not_be_written(
    world, monkeypatch, idempotent, failing
):
    pay_and_fill_the_disk(world, monkeypatch, idempotent, *failing)
    assert world.resume().result == Receipt(operation_id="bank-77")
    assert [event["operation_id"] for event in world.events("tool.completed")] == ["bank-77"]
    assert (world.tools_reached, audit_exceptions(world)) == (["notify"], [])


def test_a_result_that_comes_too_late_is_named_in_the_ending(world):
    world.behaviour = {"notify": lambda _: world.sleep(200_001)}
    world.start(lambda run: run.call("notify", Order(amount=10)))
    assert "operation op-r/1" in world.events("run.failed")[0]["reason"]
