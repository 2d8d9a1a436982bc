import pytest

from tests.forge import chain
from tests.runtime.world import POLICY

START = {
    "type": "run.started",
    "workflow": "flow",
    "tenant": "acme",
    "tools": ["lookup", "notify", "pay", "rotate"],
}
PAY = {"action_id": "a", "tool": "pay", "input_digest": "sha256:1"}


def asked(**more):
    return {"type": "approval.requested", **PAY} | more


def granted(who="ana", **more):
    return {"type": "approval.granted", "actor": who, "by": who, **PAY} | more


def started(**more):
    return {"type": "tool.started", "tenant": "acme", "idempotency_key": "k", **PAY} | more


def completed(**more):
    return started(type="tool.completed", operation_id="op") | more


def story(*steps, run_id="r", at=0, **start):
    return chain(run_id, [START | start, *steps, {"type": "run.completed"}], at)


def exceptions(audit):
    return sorted((each.code, each.sequence) for each in audit.list_exceptions(limit=None))


def result_of(audit, code):
    return audit.controls.set_index("code").result[code]


@pytest.fixture
def case_of(forge):
    def load(events, policy=POLICY):
        (forge.folder / "policy.toml").write_text(policy or "")
        return forge.load(events, policy=policy and forge.folder / "policy.toml")

    return load
