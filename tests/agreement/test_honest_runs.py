"""Random workflows on the real runtime must never be accused by the audit."""

import random
import shutil
from contextlib import suppress
from datetime import timedelta

import oag_forensics as oag
from oag_forensics.runtime import Agent, RunError, ToolCall, ToolError
from tests.runtime.world import POLICY, Order, World


def random_workflow(seed):
    def workflow(run, _):
        rng = random.Random(seed)
        agent = Agent("a", "Act.", Order, ["lookup", "notify", "pay"])
        steps = [
            *[
                lambda order: run.call(
                    rng.choice(["lookup", "notify", "pay", "close", "rotate", "x"]), order
                )
            ]
            * 4,
            lambda order: run.ask(agent, order),
            lambda order: run.validate("plan", order),
            lambda order: run.deliver(rng.choice(["plan", "memo"]), order),
            lambda order: run.advance(
                rng.choice(["draft", "finish"]), plan=rng.choice([order, None])
            ),
        ]
        for _ in range(rng.randrange(10)):
            with suppress(RunError):
                rng.choice(steps)(Order(amount=rng.randrange(3)))

    return workflow


def test_whatever_the_runtime_permits_raises_no_exception(forge):
    world, rng = World(forge), random.Random(4)

    def unreliable(_):
        world.sleep(rng.choice([0, 0, 1, 70_000]))
        if error := rng.choice([None, None, None, OSError(), ToolError("busy", retry=True)]):
            raise error

    def erratic(_):
        return rng.choice(
            [
                Order(amount=1),
                OSError(),
                "?",
                ToolCall(rng.choice(["pay", "notify", "close"]), {"amount": 1}),
            ]
        )

    world.behaviour = dict.fromkeys(["lookup", "notify", "pay", "close", "rotate"], unreliable)
    world.script(erratic, erratic)
    policies = []
    for number in range(150):
        who = rng.choice(["gus", "ana", "lee"])
        last_day = world.now + rng.random() * timedelta(days=2)
        ends = f'actor = "{who}", not_after = {last_day.isoformat()},'
        world.policy.write_text(POLICY.replace(f'actor = "{who}",', ends))
        policies.append(shutil.copy(world.policy, forge.folder / f"{number}.toml"))
        world.tool_options, workflow = {"idempotent": rng.random() < 0.5}, random_workflow(number)
        options = {"actor": rng.choice(["gus", "gus", "ana"]), "read_only": rng.random() < 0.1}
        outcome = world.runtime.start(workflow, {}, name="flow", tenant="acme", **options)
        while outcome.status == "waiting":
            world.sleep(rng.choice([1, 1, 40_000]))
            with (
                world.approver(rng.choice(["gus", "ana", "lee"])) as person,
                suppress(oag.WriteError),
            ):
                for request in person.pending(outcome.run_id):
                    person.reject(request, "no") if rng.random() < 0.1 else person.approve(request)
            outcome = world.runtime.resume(workflow, outcome.run_id)
    audit = forge.load(policy=policies).audit()
    assert (audit.excluded_runs, set(audit.findings.code) - {"outcome_unknown"}) == (0, set())
    assert set(audit.controls.query("tested == 0").code) == {
        "mutation_in_replay",
        "unknown_event_type",
    }
    assert list(audit.untested.lacks.unique()) in ([], ["an event is dated in the future"])
