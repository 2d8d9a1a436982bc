"""Guesses which tools an English prompt tells the model to use, and checks that it has them."""

import re
from collections.abc import Collection, Iterable, Iterator

from oag_forensics.investigate.contracts.rules import Defect

_USE = r"(?:call|invok|us|run)(?:e|ing|ning)?\b"
_SENTENCE_END = re.compile(r"[.!?;]\s|\n\s*\n")
# A prohibition: "a.b must not be used", or the first half of "never call a.b, but use c.d".
_FORBIDDEN = re.compile(
    rf"(?:\b(?:never|not|cannot|avoid|without)|n['\u2019]t)\s+(?:ever\s+)?{_USE}"
    rf".*?(?=(?:,|\bbut|\binstead|\n[-*\s]*+)\s*{_USE}|\Z)"
    r"|\A.*\b(?:never|not)\s+be\s+(?:called|invoked|used|run)\b",
    re.IGNORECASE | re.DOTALL,
)
_SAID_TO_BE_A_TOOL = re.compile(r"\btool\s+`([\w.-]+)[`(]|`([\w.-]+)`\s+tool\b", re.IGNORECASE)
_CALLED = re.compile(
    r"\b(?:call|invoke)\s+(?:`([\w.-]+)[`(]|([a-z]{2,}(?:[._][a-z][a-z0-9]+)+)\b)", re.IGNORECASE
)


def tools_named_in(prompt: str, known: Iterable[str]) -> set[str]:
    """The `known` tools that the prompt mentions, and any other name that it treats as a tool."""
    text = ". ".join(_FORBIDDEN.sub(" ", sentence) for sentence in _SENTENCE_END.split(prompt))
    words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", text)}
    # A name such as "search" is also an ordinary word, so a mere mention of it does not count.
    mentioned = {name for name in words.intersection(known) if re.search(r"[._]", name)}
    called = _CALLED.findall(text) + _SAID_TO_BE_A_TOOL.findall(text)
    return mentioned | {"".join(groups) for groups in called}


def prompt_defects(
    named: Collection[str], allowed: Collection[str] | None, registry: Collection[str] | None
) -> Iterator[Defect]:
    lists = {"the run's registry": registry, "the agent's allow-list": allowed}
    for tool in sorted(named):
        for list_name, tools in lists.items():
            if tools is not None and tool not in tools:
                message = f"The prompt names a tool that is not in {list_name}."
                yield Defect("phantom_tool", tool, message, heuristic=False)
                break
