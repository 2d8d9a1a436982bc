"""Writing a run as a pytest file that holds its own fixtures."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oag_forensics._util.text import did_you_mean
from oag_forensics.errors import InputError
from oag_forensics.investigate.loaded_run import LoadedRun
from oag_forensics.investigate.replay import replay_stages
from oag_forensics.investigate.stage_checks import Recorded
from oag_forensics.investigate.stages import Stages
from oag_forensics.store.masking import Mask

# Text from the ledger is filled in only through repr(), so it cannot become code.
_TEMPLATE = '''\
"""A regression test made from a recorded run. It needs no ledger: its fixtures are below."""

import os
from pathlib import Path

import pytest

from oag_forensics.testing import Recorded, assert_stage

RUN = {run!r}
STAGES = [Path(__file__).parent / name for name in {files!r}]
if "OAG_STAGES" in os.environ:  # a file whose stages replace those of the same name
    STAGES.append(Path(os.environ["OAG_STAGES"]))

# `succeeded` is what must happen: whether the gate passes, or the tool completes.
EXPECTED = [
{cases}]
{left_out}

@pytest.mark.parametrize("expected", EXPECTED, ids=lambda each: f"{{each.sequence}}-{{each.name}}")
def test_stage(expected):
    assert_stage(STAGES, expected)
'''
_HOLDS_CREDENTIAL = "seems to hold a credential, so it cannot be written into a test"
_LEFT_OUT = """\
# These tools were replayed, but are not tested here: only the policy says that they do not mutate,
# and this file has no policy. Declare them with mutates=False, and export the test again.
NOT_TESTED = {!r}
"""


def regression_test(
    run: LoadedRun, stages: Stages, path: Path, must_fail: Sequence[str], must_pass: Sequence[str]
) -> str:
    ran = [result.recorded for result in replay_stages(run, stages) if result.recorded]
    # The test will run without a policy, so only a tool's own declaration makes it safe.
    tools = {case.name for case in ran if case.kind == "tool"}
    left_out = sorted(name for name in tools if stages.tools[name].mutates is not False)
    cases = [case for case in ran if case.kind == "gate" or case.name not in left_out]
    if both := sorted({*must_fail} & {*must_pass}):
        raise InputError(f"the gate {both[0]!r} cannot both fail and pass")
    names = [run.id, *([case.name, case.error_type] for case in ran)]
    if run.mask(names) != names:
        raise InputError(f"the run's id, a stage's name or an error {_HOLDS_CREDENTIAL}")
    if not stages.files:
        raise InputError("an exported test loads its stages from a file, so give a file's path")
    if left_out and not cases:
        raise InputError(f"to test {', '.join(left_out)}, declare it with mutates=False")
    if not cases:
        raise InputError("no stage of this run could be replayed, so there is nothing to test")
    gates = {case.name for case in cases if case.kind == "gate"}
    for name in (*must_fail, *must_pass):
        if name not in gates:
            raise InputError(
                f"no gate {name!r} was replayed in this run{did_you_mean(name, gates)}"
            )
    # If a gate gave several verdicts, `must_fail` and `must_pass` apply only to its last.
    last = {case.name: case.sequence for case in cases if case.kind == "gate"}
    wanted = {last[name]: name in must_pass for name in (*must_fail, *must_pass)}
    cases = [replace(case, succeeded=wanted.get(case.sequence, case.succeeded)) for case in cases]
    files = [Path(os.path.relpath(file, path.resolve().parent)).as_posix() for file in stages.files]
    return _TEMPLATE.format(
        run=run.id,
        files=files,
        cases="".join(_case_source(case, run.mask) for case in cases),
        left_out=_LEFT_OUT.format(left_out) if left_out else "",
    )


def _case_source(case: Recorded, mask: Mask) -> str:
    if any(map(mask.finds_credential_in, filter(None, (case.input, case.output)))):
        raise InputError(f"a payload of event {case.sequence} {_HOLDS_CREDENTIAL}")
    values = vars(case).items()
    lines = "".join(f"        {name}={value!r},\n" for name, value in values if value is not None)
    return f"    Recorded(\n{lines}    ),\n"
