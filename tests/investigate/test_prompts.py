"""Which tools a prompt seems to name."""

import pytest

from oag_forensics.investigate.contracts.prompts import tools_named_in


@pytest.mark.parametrize(
    ("prompt", "named"),
    [
        ("Fill `order.amount`, then call the `bank.wire` tool.", {"bank.wire"}),
        ("Call `pay` and close the ticket.", {"pay"}),
        ("Write Python. Never call os.system.", set()),
        ("Do not use the `shell` tool, and never call `pay`.", set()),
        ("The `shell` tool must not be used.", set()),
        ("Never call `pay`, but use the `bank.wire` tool.", {"bank.wire"}),
        ("Do not forget to call `pay`.", {"pay"}),
    ],
)
def test_a_prompt_names_the_tools_that_it_says_to_use_and_not_those_it_forbids(prompt, named):
    assert tools_named_in(prompt, ["pay", "close"]) == named
