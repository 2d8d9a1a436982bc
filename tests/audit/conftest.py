"""Events to build runs from, and ways to read an audit."""

from functools import partial

import openpyxl
import pytest

from tests.conftest import SAMPLES
from tests.forge import ABSENT, Forge, chain
from tests.runtime.world import POLICY

DAY = 86_400
INCIDENT = SAMPLES / "incident"
START = {
    "type": "run.started",
    "workflow": "flow",
    "tenant": "acme",
    "tools": ["lookup", "notify", "pay", "rotate"],
}
PAY = {"action_id": "a", "tool": "pay", "input_digest": "sha256:1"}
FAILED = {"type": "tool.failed", "operation_id": ABSENT}


def asked(**more):
    return {"type": "approval.requested", **PAY} | more


def granted(who="ana", **more):
    return {"type": "approval.granted", "actor": who, "by": who, **PAY} | more


def started(**more):
    return {"type": "tool.started", "tenant": "acme", "idempotency_key": "k", **PAY} | more


def completed(**more):
    return started(type="tool.completed", operation_id="op") | more


def story(*steps, run_id="r", at=0, **start):
    """A signed, completed run with these events. `start` changes its first event."""
    return chain(run_id, [START | start, *steps, {"type": "run.completed"}], at)


def with_own_keys(steps, run_id):
    """The steps with idempotency keys that no other run in a shared ledger uses."""
    return [
        step | {"idempotency_key": f"{run_id}/{key}"} if key and isinstance(key, str) else step
        for step in steps
        for key in [step.get("idempotency_key")]
    ]


def exceptions(audit):
    return sorted((each.code, each.sequence) for each in audit.list_exceptions(limit=None))


def result_of(audit, code):
    return audit.controls.set_index("code").result[code]


def paid(run_id="r", at=0, **start):
    steps = [granted(), completed(idempotency_key=run_id, operation_id=run_id)]
    return story(*steps, run_id=run_id, at=at, **start)


def note_of(audit, code):
    return audit.controls.set_index("code").note[code]


def cells(path):
    return {
        sheet.title: [c for row in sheet.iter_rows() for c in row if c.value]
        for sheet in openpyxl.load_workbook(path)
    }


def text_of(path):
    if path.suffix == ".html":
        return path.read_text("utf-8")
    return "\n".join(str(cell.value) for sheet in cells(path).values() for cell in sheet)


def load_with_policy(forge, events, policy=POLICY):
    (forge.folder / "policy.toml").write_text(policy or "")
    return forge.load(events, policy=policy and forge.folder / "policy.toml")


def shared_case(tmp_path_factory, events):
    """A case for a fixture that several tests share. They must not change it."""
    return load_with_policy(Forge(tmp_path_factory.mktemp("shared")), events)


@pytest.fixture
def case_of(forge):
    return partial(load_with_policy, forge)


@pytest.fixture(scope="module")
def empty_run(tmp_path_factory):
    return shared_case(tmp_path_factory, story())
