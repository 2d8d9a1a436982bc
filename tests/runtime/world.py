"""A small bank, its policy and its tools. Tests assert on what reached the tools."""

from datetime import timedelta

from pydantic import BaseModel

import oag_forensics as oag
from oag_forensics.runtime import Approver, Call, Runtime, ScriptedProvider
from tests.forge import START, private

POLICY = """
personal_approval_keys = true
grants = [
    { actor = "gus", roles = ["clerk", "reviewer"] },
    { actor = "ana", roles = ["reviewer"] },
    { actor = "lee", roles = ["reviewer"] },
]
[tools]
lookup = { gate = "automatic", mutates = false }
notify = { gate = "automatic" }
pay = { gate = "peer_review", callers = ["clerk"], approvers = ["reviewer"] }
close = { gate = "owner", owners = ["ana"] }
rotate = { gate = "two_person", approvers = ["reviewer"] }

[artifacts]
plan.gates = ["positive"]

[workflows.flow]
initial = "open"
max_tool_calls = 4
max_attempts = 3
max_seconds = 200000

[workflows.flow.states]
open = { tools = ["lookup", "notify", "pay", "close", "rotate"], final = true, transitions = { draft = "drafted" } }
drafted = { tools = ["lookup"], needs = ["plan"], done_when = ["positive"], transitions = { finish = "done" } }
done = { final = true }
"""  # noqa: E501


class Order(BaseModel):
    amount: int
    note: str = ""


class Receipt(BaseModel):
    operation_id: str
    note: str = ""


TEN = Order(amount=10)


def calling(tool, order=TEN):
    """The steps of a workflow that makes one tool call."""
    return lambda run: run.call(tool, order)


def raising(error):
    def behaviour(*_):
        raise error

    return behaviour


@oag.gate("positive")
def positive(order: Order) -> bool:
    return order.amount > 0


class World:
    """A ledger, a policy, a clock that the test moves, and tools that note each call."""

    def __init__(self, forge):
        self.forge, self.now = forge, START
        self.policy, self.payloads = forge.folder / "policy.toml", forge.folder / "payloads"
        self.policy.write_text(POLICY)
        self.shared = {"keys": forge.keys, "fsync": False, "clock": lambda: self.now}
        self.writer = oag.Writer(forge.ledger, oag.SigningKey(private("runtime")), **self.shared)
        self.reached = []  # (tool, order, call) for each call that reached a tool
        self.behaviour = {}  # by tool name, a function to run inside that tool
        self.tool_options, self.options = {}, {"gates": [positive]}

    def sleep(self, seconds):
        self.now += timedelta(seconds=seconds)

    def change_policy(self, old, new):
        assert old in self.policy.read_text()
        self.policy.write_text(self.policy.read_text().replace(old, new))

    def script(self, *scripts):
        providers = [ScriptedProvider(each, f"p{n}") for n, each in enumerate(scripts, 1)]
        self.options["providers"] = providers

    def tool(self, name):
        @oag.tool(name, **self.tool_options)
        def function(order: Order, call: Call) -> Receipt:
            self.reached.append((name, order, call))
            answer = self.behaviour.get(name, lambda call: None)(call)
            return answer or Receipt(operation_id=f"op-{call.idempotency_key}")

        return function

    @property
    def runtime(self):
        """A new runtime each time, as after a restart."""
        tools = map(self.tool, ("lookup", "notify", "pay", "close", "rotate"))
        paths = {"policy": self.policy, "payloads": self.payloads}
        return Runtime(self.writer, **paths, tools=tools, sleep=self.sleep, **self.options)

    def start(self, steps, request=None, **options):
        self.flow = lambda run, _: steps(run)
        options = {"actor": "gus", "tenant": "acme", "run_id": "r", "name": "flow"} | options
        return self.runtime.start(self.flow, request or {}, **options)

    def resume(self, steps=None, run_id="r"):
        return self.runtime.resume((lambda run, _: steps(run)) if steps else self.flow, run_id)

    def approver(self, name):
        key = oag.SigningKey(private(name))
        return Approver(
            self.forge.ledger, key, payloads=self.payloads, policy=self.policy, **self.shared
        )

    def approve(self, name, reject=None):
        with self.approver(name) as approver:
            request = approver.pending("r")[0]
            approver.reject(request, reject) if reject else approver.approve(request)

    def events(self, prefix=""):
        return [event for event in self.writer.history("r") if event["type"].startswith(prefix)]

    @property
    def tools_reached(self):
        return [name for name, _, _ in self.reached]
