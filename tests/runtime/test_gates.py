"""Gates, deliveries and transitions."""

import sys

import pytest

import oag_forensics as oag
from oag_forensics.runtime import command_gate
from tests.runtime.world import TEN, Order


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
        ([python_gate("raise SystemExit('E501 too long')")], "exited with 1"),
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
def test_a_refused_delivery_or_transition_fails_the_run(world, steps, reason):
    outcome = world.start(steps)
    assert (outcome.status, world.events("artifact.")) == ("failed", [])
    assert reason in outcome.reason


def test_a_resumed_run_repeats_no_gate_delivery_or_transition(world):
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


def test_a_commands_output_reaches_the_caller_but_not_the_ledger(world):
    def steps(run):
        run.validate("plan", plan)
        heard.append(run.problems(plan)["positive"])
        run.call("pay", TEN)
        run.deliver("plan", plan)

    plan, heard = Order(amount=1, note="Jane Roe"), []
    world.options["gates"] = [python_gate("import sys; sys.exit(open(sys.argv[1]).read())")]
    world.start(steps)
    world.approve("ana")
    outcome = world.resume()
    assert heard[0] == heard[1]
    assert ("Jane Roe" in heard[0], "Jane Roe" in str(outcome.error)) == (True, True)
    assert "Jane Roe" not in world.writer.path.read_text()
    [verdict] = world.events("validation.")
    assert b"Jane Roe" in oag.PayloadStore(world.payloads).get(verdict["output_digest"])


def test_a_declared_secret_in_a_commands_output_is_fully_redacted(world):
    world.options["secrets"] = [secret := "Tr0ub4dor;" + "horse-battery"]
    world.options["gates"] = [python_gate(f"raise SystemExit('password={secret}')")]
    outcome = world.start(lambda run: run.deliver("plan", TEN))
    assert outcome.error.output == "password=[REDACTED]"


def test_a_transition_is_not_resumed_with_other_inputs(world):
    def steps(run, plan=TEN):
        run.advance("draft", plan=plan)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        world.start(steps)
    with pytest.raises(oag.InputError, match="differs in `inputs`"):
        world.resume(lambda run: steps(run, Order(amount=99)))
