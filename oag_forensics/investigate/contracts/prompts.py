"""Guesses which tools an English prompt tells the model to use.

Only the contract review uses this guess. It is never written to a ledger.
"""

import re
from collections.abc import Iterable

_USE = r"(?:call|invok|us|run)(?:e|ing|ning)?\b"
_SENTENCE_END = re.compile(r"[.!?;]\s|\n\s*\n")
# Matches "never call a.b", up to any ", but use c.d", and matches "a.b must not be used".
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
    text, tools = _without_prohibitions(prompt), set(known)
    words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", text)}
    # A name such as "search" is also an ordinary word, so a mere mention of it does not count.
    mentioned = {name for name in tools & words if re.search(r"[._]", name)}
    return mentioned | _found(_CALLED, text) | _found(_SAID_TO_BE_A_TOOL, text)


def _without_prohibitions(prompt: str) -> str:
    return ". ".join(_FORBIDDEN.sub(" ", sentence) for sentence in _SENTENCE_END.split(prompt))


def _found(pattern: re.Pattern[str], text: str) -> set[str]:
    return {"".join(groups) for groups in pattern.findall(text)}
