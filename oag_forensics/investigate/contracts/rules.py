"""The review's rules. Those marked as heuristics guess from names and wording."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from oag_forensics.investigate.contracts.contract import EACH, Contract, Field

_BOGUS = "zz_no_such_value"
_TOKEN = r"""["'`]?[\w-]+["'`]?"""
_LISTED = re.compile(
    rf"(?:\b(?P<cue>one of|either|must be|allowed|valid values?|values|options|choices)\b"
    r"\W*(?:are\W+)?|^|[:(]\s*)"
    rf"(?P<list>{_TOKEN}(?:\s*(?:,\s*or\b|[,|/]|\bor\b)\s*{_TOKEN})+)\s*(?:[.;)\]]|$)",
    re.IGNORECASE,
)
_OPEN_ENDED = re.compile(r"\b(e\.g|for example|such as|etc)\b", re.IGNORECASE)
_IDENTIFYING = {"id", "ids", "uuid", "ref", "refs"}
_REFERRING = _IDENTIFYING | {"key", "keys", "name"}
_CHOOSING = {"chosen", "selected", "recommended", "best"}
_TO_A_PEER = {"parent", "depends", "dependencies"}
_UNITS = re.compile(
    r"[%$€£°]|\b(usd|eur|gbp|cents?|pence|dollars?|euros?|currency|percent(age)?|pct|bps|fraction|ratio"
    r"|probability|ms|(milli)?sec(ond)?s?|min(ute)?s|h(ou)?rs?|days?|weeks?|months?|years?|kg|grams?|lbs?"
    r"|tonnes?|tons?|mm|cm|km|met(er|re)s?|miles?|feet|lit(er|re)s?|celsius|kelvin|fahrenheit|degrees"
    r"|[kmg]i?b|bytes?|kwh?|mwh?|watts?|volts?|hz|rpm|tokens?|pixels?|px)\b",
    re.IGNORECASE,
)
_UNITLESS = {
    "count",
    "number",
    "num",
    "n",
    "index",
    "id",
    "year",
    "quantity",
    "qty",
    "rank",
    "priority",
}
_UNITLESS |= {"code", "zip", "latitude", "longitude", "lat", "lon"}
_UNITLESS |= {"page", "line", "attempts", "retries", "version", "port", "sequence", "step", "age"}
_MONEY = re.compile(
    r"\b(amount|price|(sub)?total|cost|fee|tax|vat|balance|value|refund|payment|paid|charge|discount"
    r"|budget|revenue|salary|credit|debit|gross|net|saving|sum|due)s?\b"
)
_MEASURES = {"value", "amount", "reading", "measurement", "size", "total", "min", "max"}
_SIGNED = {
    "impact",
    "delta",
    "change",
    "variance",
    "adjustment",
    "balance",
    "net",
    "diff",
    "offset",
}
_SIGNED |= {"difference", "gain", "loss", "shortfall", "deviation", "effect"}
_SIGN_WORDS = re.compile(
    r"\b(negative|positive|signed?|minus|below zero|absolute)\b", re.IGNORECASE
)


class Output(NamedTuple):
    value: Any
    provider: str = "unnamed"
    place: str = "an output"


class Defect(NamedTuple):
    code: str
    field: str
    message: str
    heuristic: bool
    seen_in: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """`outputs` are those that the contract accepts."""

    contract: Contract
    outputs: Sequence[Output]
    roles: Collection[str] | None

    def values(self, field: Field) -> list[tuple[Any, Output]]:
        return [
            (value, output) for output in self.outputs for value in field.values_in(output.value)
        ]

    def matches(self, field: Field, target: Field) -> list[tuple[bool, tuple[Any, Output]]]:
        """Each value of `field`, and whether the same output holds it as a `target`."""
        return [
            (repr(value) in held, (value, output))
            for output in self.outputs
            for held in [set(map(repr, target.values_in(output.value)))]
            for value in field.values_in(output.value)
        ]

    def is_open(self, field: Field, wrong: Any = _BOGUS) -> bool:
        samples = [output.value for output in self.outputs]
        return field.choices is None and self.contract.lets_through(field, wrong, samples)


def contract_defects(evidence: Evidence) -> Iterator[Defect]:
    for field in evidence.contract.fields:
        if field.is_of("string"):
            yield from (
                _roles(evidence, field)
                if _names_a_role(evidence, field)
                else _open_enum(evidence, field)
            )
        if field.is_of("string", "integer"):
            yield from _reference(evidence, field)
        if field.is_of("number", "integer") and field.choices is None:
            yield from _number(evidence, field)


def prompt_defects(
    named: Collection[str],
    allowed: Collection[str] | None,
    registry: Collection[str] | None,
    place: str,
) -> Iterator[Defect]:
    for tool in sorted(named):
        lists = (("the run's registry", registry), ("the agent's allow-list", allowed))
        if lacking := next(
            (what for what, names in lists if names is not None and tool not in names), None
        ):
            yield Defect(
                "phantom_tool",
                tool,
                f"The prompt names a tool that is not in {lacking}.",
                False,
                (place,),
            )


def _offending(seen: list[tuple[Any, Output]]) -> tuple[str, tuple[str, ...]]:
    values = ", ".join(list(dict.fromkeys(repr(value) for value, _ in seen))[:5])
    return values, tuple(dict.fromkeys(output.place for _, output in seen))


def _listed_values(said: str, recorded: list[Any]) -> list[str]:
    """The choices that a description lists. "Name, address" lists what a text holds instead."""
    if not (listed := _LISTED.search(said)) or _OPEN_ENDED.search(said):
        return []
    words = [word for word in re.findall(r"[\w-]+", listed["list"]) if word.lower() != "or"]
    if listed["cue"] or re.search(r"""["'`|/]|\bor\b""", listed["list"], re.IGNORECASE):
        return words
    if used := {value.casefold() for value in recorded if isinstance(value, str)}:
        return words if used & {word.casefold() for word in words} else []
    is_in_one_case = listed["list"].islower() or listed["list"].isupper()
    return words if len(words) > 2 and is_in_one_case else []


def _open_enum(evidence: Evidence, field: Field) -> Iterator[Defect]:
    if {"pattern", "format"} & field.schema.keys() or not evidence.is_open(field):
        return
    seen = evidence.values(field)
    if legal := _listed_values(field.said, [value for value, _ in seen]):
        values, places = _offending([each for each in seen if each[0] not in legal])
        message = f"Its legal values ({', '.join(legal)}) stand only in a comment or description."
        yield Defect(
            "open_enum",
            str(field),
            message + (f" Recorded: {values}." if values else ""),
            True,
            places,
        )
        return
    distinct = {value for value, _ in seen if isinstance(value, str)}
    is_wordlike = all(re.fullmatch(r"[A-Za-z][A-Za-z_-]{0,39}", value) for value in distinct)
    if (
        2 <= len(distinct) <= min(10, len(seen) / 3)
        and is_wordlike
        and not _IDENTIFYING & {*field.words}
    ):
        message = (
            f"Any text passes, but {len(seen):,} outputs use only {', '.join(sorted(distinct))}."
        )
        yield Defect("open_enum", str(field), message, True)


def _names_a_role(evidence: Evidence, field: Field) -> bool:
    """A bare `role` may be a chat message's, so it must show one of the policy's."""
    if evidence.roles is None or not {"role", "roles"} & {*field.words}:
        return False
    used = field.choices or [value for value, _ in evidence.values(field)]
    return len(field.words) > 1 or any(isinstance(v, str) and v in evidence.roles for v in used)


def _roles(evidence: Evidence, field: Field) -> Iterator[Defect]:
    roles = list(evidence.roles or ())
    if unknown := [choice for choice in field.choices or () if choice not in (*roles, None)]:
        message = f"It allows roles that the policy lacks: {', '.join(map(repr, unknown))}."
        yield Defect("unknown_role", str(field), message, True)
    elif evidence.is_open(field):
        values, places = _offending(
            [each for each in evidence.values(field) if each[0] not in roles]
        )
        recorded = f" Recorded, and not in the policy: {values}." if values else ""
        yield Defect(
            "unknown_role", str(field), f"Any text passes as a role.{recorded}", True, places
        )


def _reference(evidence: Evidence, field: Field) -> Iterator[Defect]:
    if len(field.words) < 2 and field.path[-1] != EACH:
        return
    for target in evidence.contract.fields:
        is_an_items_id = target.path[-2:-1] == (EACH,) and target.words[-1:] in (
            ["id"],
            ["key"],
            ["name"],
        )
        if target != field and is_an_items_id and _points_at(evidence, field, target):
            if evidence.is_open(field, _BOGUS if field.is_of("string") else 987_654_321):
                dangling = [seen for hit, seen in evidence.matches(field, target) if not hit]
                values, places = _offending(dangling)
                recorded = f" Recorded, matching none: {values}." if values else ""
                message = f"Nothing checks that it is one of {target}.{recorded}"
                yield Defect("unchecked_reference", str(field), message, True, places)
            return


def _points_at(evidence: Evidence, field: Field, target: Field) -> bool:
    """By its name (`option_id` beside `options`), or because most of its values do."""
    collection = Field(target.path[:-1], {}, "").words[-1:]
    stems = {stem for word in collection for stem in (word, word[:-1], word[:-2], f"{word[:-3]}y")}
    kinds = {word.removesuffix("s") for word in field.words[-1:]}
    if stems & {*field.words[:-1]} and (target.words[-1] in kinds or kinds == {"ref"}):
        return True
    is_a_peer = field.path[: len(target.path) - 1] == target.path[:-1]
    if is_a_peer and _TO_A_PEER & {*field.words} and target.words[-1] == "id":
        return True
    hits = [hit for hit, _ in evidence.matches(field, target)]
    is_plausible = field.is_of("string") or bool((_REFERRING | _CHOOSING) & {*field.words})
    return is_plausible and sum(hits) > len(hits) / 2


def _amount(value: Any) -> float:
    """A decimal travels as text."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return 0


def _has_a_unit_beside_it(contract: Contract, field: Field) -> bool:
    siblings = [each for each in contract.fields if each.path[:-1] == field.path[:-1]]
    is_the_only_number = sum(each.is_of("number", "integer") for each in siblings) == 1
    for sibling in siblings:
        kinds = {"unit", "units", "currency"} & {*sibling.words}
        subject = {*sibling.words} - kinds  # the `weight` of `weight_unit`
        if kinds and subject & {*field.words}:
            return True
        if "currency" in kinds:
            if _MONEY.search(" ".join(field.words)):
                return True
        elif kinds and not subject and (is_the_only_number or _MEASURES & {*field.words}):
            return True
    return False


def _number(evidence: Evidence, field: Field) -> Iterator[Defect]:
    words, schema = {*field.words}, field.schema
    lowest = schema.get("minimum", schema.get("exclusiveMinimum"))
    highest = schema.get("maximum", schema.get("exclusiveMaximum"))
    said = " ".join([*field.words, field.said])
    has_unit = _UNITS.search(said) or _has_a_unit_beside_it(evidence.contract, field)
    if not (has_unit or words & _UNITLESS or None not in (lowest, highest)):
        yield Defect(
            "unstated_unit", str(field), "Neither its name nor its description gives a unit.", True
        )
    if (lowest is not None and lowest >= 0) or (highest is not None and highest <= 0):
        return
    signs: dict[str, set[bool]] = defaultdict(set)
    seen = [(value, output) for value, output in evidence.values(field) if _amount(value)]
    for value, output in seen:
        signs[output.provider].add(_amount(value) > 0)
    only = {
        sign: sorted(name for name, used in signs.items() if used == {sign})
        for sign in (True, False)
    }
    if only[True] and only[False]:
        positive, negative = (", ".join(only[sign]) for sign in (True, False))
        message = f"It is always positive from {positive} and negative from {negative}."
        yield Defect("sign_differs", str(field), message, True, _offending(seen)[1])
    if words & _SIGNED and not _SIGN_WORDS.search(field.said):
        yield Defect("unstated_sign", str(field), "Nothing says which direction is negative.", True)
