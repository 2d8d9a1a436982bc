import sys

import pytest

import oag_forensics as oag
from oag_forensics.runtime import command_gate
from tests.runtime.world import Order

TEN = Order(amount=10)


def python_gate(code, **options):
    return command_gate("positive", [sys.executable, "-c", code, "{artifact}"], **options)


@pytest.mark.parametrize(
    ("gates", "reason"),
    [
        ([oag.gate("positive")(lambda plan: False)], "returned False"),
        ([oag.gate("positive")(lambda plan: None)], "returned NoneType"),
        ([oag.gate("positive")(lambda plan: "too large")], "returned str"),
        ([oag.gate("positive")(lambda plan: 1 / 0)], "ZeroDivisionError"),
        ([oag.gate("positive")(lambda plan: sys.exit(0))], "exited"),
        ([], "no such gate"),
        ([python_gate("raise SystemExit('E501 too long')")], "exited with 1\nE501 too long"),
        ([python_gate("import time; time.sleep(600)", timeout=0.2)], "did not finish"),
        ([command_gate("positive", ["no-such-linter"])], "FileNotFoundError"),
    ],
)
def test_gates_fail_closed(world, gates, reason):
    world.options["gates"] = gates
    outcome = world.start(lambda run: run.deliver("plan", TEN))
    assert (outcome.status, world.events("artifact.")) == ("failed", [])
    assert reason in world.events("validation.failed")[0]["reason"]


def test_a_command_gets_the_artifact_as_a_file(world):
    code = "import sys; assert sys.argv[1].endswith('.py') and open(sys.argv[1]).read() == '$(x)'"
    world.options["gates"] = [python_gate(code, filename="patch.py", field="note")]
    assert (
        world.start(lambda run: run.deliver("plan", Order(amount=1, note="$(x)"))).status
        == "completed"
    )


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (lambda run: run.deliver("memo", TEN), "names no gate"),
        (
            lambda run: (run.validate("plan", TEN), run.deliver("plan", Order(amount=0))),
            "failed positive",
        ),
        (lambda run: run.deliver("plan", {"amount": 1, "password": "abc"}), "holds a credential"),
        (lambda run: run.advance("drafted"), "did you mean 'draft'"),
        (lambda run: run.advance("draft"), "needs plan"),
        (lambda run: run.advance("draft", plan=TEN), "not a final state"),
        (lambda run: (run.advance("draft", plan=TEN), run.advance("finish")), "positive must pass"),
    ],
)
def test_what_stops_a_run(world, steps, reason):
    outcome = world.start(steps)
    assert (outcome.status, world.events("artifact.")) == ("failed", [])
    assert reason in outcome.reason


def test_the_whole_path_runs_each_gate_once_across_a_resume(world):
    def steps(run):
        assert run.validate("plan", TEN)
        run.deliver("plan", TEN)
        run.call("pay", TEN)
        run.advance("draft", plan=TEN)
        run.advance("finish")

    world.start(steps)
    world.approve("ana")
    assert world.resume().status == "completed"
    assert [len(world.events(kind)) for kind in ("validation", "artifact", "state")] == [1, 1, 2]
