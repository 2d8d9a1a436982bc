"""Reading the policy file."""

import hashlib

import pytest

import oag_forensics as oag
from oag_forensics.policy import Policy
from tests.runtime.world import POLICY


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_attempts", "max_atempts", "workflows.flow.max_atempts; did you mean 'max_attempts'"),
        (
            'callers = ["clerk"]',
            'callers = ["clark"]',
            "tools.pay.callers: there is no role 'clark'; did you mean 'clerk'",
        ),
        (
            '["lookup"]',
            '["look_up"]',
            "states.drafted.tools: there is no tool 'look_up'; did you mean 'lookup'",
        ),
        ('finish = "done"', 'finish = "Done"', "no state 'Done'; did you mean 'done'"),
        ('initial = "open"', 'initial = "opn"', "flow.initial: there is no state"),
        ('"two_person"', '"two-person"', "tools.rotate.gate: Input should be"),
        (', owners = ["ana"]', "", "needs a list of owners"),
        (
            'notify = { gate = "automatic"',
            'notify = { gate = "automatic", owners = ["a"]',
            "no effect",
        ),
        ("mutates = false", 'mutates = "no"', "tools.lookup.mutates"),
    ],
)
def test_a_mistake_names_the_key_and_the_likely_name(old, new, message):
    with pytest.raises(oag.InputError) as error:
        Policy.parse(POLICY.replace(old, new), "p")
    assert message in str(error.value)


def test_the_digest_is_of_the_text_with_lf_line_ends(tmp_path):
    (tmp_path / "p.toml").write_bytes(POLICY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (
        Policy.load(tmp_path / "p.toml").digest
        == f"sha256:{hashlib.sha256(POLICY.encode()).hexdigest()}"
    )
