"""Refuses a single-value option that is given twice. Typer would silently keep the last value."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from oag_forensics.errors import InputError


class NoRepeatsGroup(TyperGroup):
    """The top command. It checks whichever command or sub-command the arguments name."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(self, ctx, args)
        return super().parse_args(ctx, args)


def _refuse_repeats(command: Any, context: Any, arguments: list[str]) -> None:
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        is_single = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
        if is_single and times > 1:
            names = " / ".join(option.opts)
            raise InputError(f"{names} takes one value, but was given {times} times; give it once")
    if rest and isinstance(command, TyperGroup) and (inner := command.commands.get(rest[0])):
        inner_context = inner.context_class(inner, context, rest[0], **inner.context_settings)
        _refuse_repeats(inner, inner_context, rest[1:])
