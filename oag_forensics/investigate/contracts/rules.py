"""The rules that review a contract's fields. They guess a field's meaning from English words."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from oag_forensics.investigate.contracts.contract import ANY_ITEM, Contract, ContractField, words_in
from oag_forensics.investigate.differences import MaskFunction
from oag_forensics.ledger.credentials import redact


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b", re.IGNORECASE)


_WRONG_TEXT, _WRONG_NUMBER = "zz_no_such_value", 987_654_321
_CHOICE = r"""["'`]?[\w-]+["'`]?"""
# A list of choices, such as "one of: low, medium or high".
_LISTED_CHOICES = re.compile(
    rf"(?:\b(?P<cue>one of|either|must be|allowed|valid values?|values|options|choices)\b"
    r"\W*(?:are\W+)?|^|[:(]\s*)"
    rf"(?P<list>{_CHOICE}(?:\s*(?:,\s*or\b|[,|/]|\bor\b)\s*{_CHOICE})+)\s*(?:[.;)\]]|$)",
    re.IGNORECASE,
)
_EXAMPLES_ONLY = _any_word(r"e\.g for\sexample such\sas etc")
_IDENTIFIER = _any_word("ids? uuid refs?")
_REFERENCE = _any_word("ids? uuid refs? keys? name chosen selected recommended best")
_REFERENCE_TO_PEER = _any_word("parent depends dependencies")
_UNIT_SYMBOL = re.compile("[%$€£°]")
_UNIT = _any_word(
    "usd eur gbp cents? pence dollars? euros? currency percent(age)? pct bps fraction ratio"
    " probability ms (milli)?sec(ond)?s? min(ute)?s h(ou)?rs? days? weeks? months? years? kg"
    " grams? lbs? tonnes? tons? mm cm km met(er|re)s? miles? feet lit(er|re)s? celsius kelvin"
    " fahrenheit degrees [kmg]i?b bytes? kwh? mwh? watts? volts? hz rpm tokens? pixels? px"
)
_NEEDS_NO_UNIT = _any_word(
    "count number num n index id year quantity qty rank priority code zip latitude longitude lat"
    " lon page line attempts retries version port sequence step age"
)
_MONEY = _any_word(
    "amounts? prices? (sub)?totals? costs? fees? tax vat balances? values? refunds? payments? paid"
    " charges? discounts? budgets? revenues? salary credits? debits? gross net savings? sums? dues?"
)
_MEASURE = _any_word("value amount reading measurement size total min max")
_CHANGE = _any_word(
    "impact delta change variance adjustment balance net diff offset difference gain loss"
    " shortfall deviation effect"
)
_SIGN = _any_word(r"negative positive signed? minus below\szero absolute")


class ModelOutput(NamedTuple):
    value: Any
    provider: str = "unnamed"
    source: str = "an output"


class Defect(NamedTuple):
    code: str
    field: str
    message: str
    heuristic: bool = True
    seen_in: tuple[str, ...] = ()


_ValueInOutput = tuple[Any, ModelOutput]


@dataclass(frozen=True)
class _UnderReview:
    """A contract, the outputs that it accepts, and the policy's roles if there is a policy."""

    contract: Contract
    outputs: list[ModelOutput]
    roles: Collection[str] | None
    mask: MaskFunction

    def values(self, field: ContractField) -> list[_ValueInOutput]:
        return [(value, out) for out in self.outputs for value in field.values_in(out.value)]

    def dangling(self, field: ContractField, target: ContractField) -> list[_ValueInOutput]:
        """The values of `field` that are not a value of `target` in the same output."""
        found = []
        for output in self.outputs:
            targets = set(map(repr, target.values_in(output.value)))
            found += [(v, output) for v in field.values_in(output.value) if repr(v) not in targets]
        return found

    def accepts_anything(self, field: ContractField, wrong: Any = _WRONG_TEXT) -> bool:
        examples = [output.value for output in self.outputs]
        return field.choices is None and self.contract.accepts_value(field, wrong, examples)

    def quote(self, field: ContractField, values: Iterable[Any]) -> list[Any]:
        """The distinct values, masked with the field's name, which can mark them as credentials."""
        distinct = {repr(value): value for value in values}
        [masked] = self.mask({str(field): list(distinct.values())}).values()
        return list(masked)

    def defect(
        self, code: str, field: ContractField, message: str, wrong: list[_ValueInOutput]
    ) -> Defect:
        """A defect that quotes the first wrong values that were recorded."""
        if values := self.quote(field, (value for value, _ in wrong))[:5]:
            message += f" These wrong values were recorded: {', '.join(map(repr, values))}."
        return Defect(code, str(field), message, seen_in=_sources(wrong))


def contract_defects(
    contract: Contract,
    outputs: Iterable[ModelOutput],
    roles: Collection[str] | None,
    mask: MaskFunction = redact,
) -> list[Defect]:
    accepted = [output for output in outputs if contract.refusal(output.value) is None]
    review = _UnderReview(contract, accepted, roles, mask)
    defects: list[Defect] = []
    for field in contract.fields:
        if field.has_type("string"):
            defects += (_unknown_role if _is_a_role(review, field) else _open_enum)(review, field)
        if field.has_type("string", "integer"):
            defects += _unchecked_reference(review, field)
        if field.has_type("number", "integer") and field.choices is None:
            defects += _unclear_number(review, field)
    return list(dict.fromkeys(defects))


def _sources(values: list[_ValueInOutput]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(output.source for _, output in values))


def _listed_choices(description: str, recorded: set[str]) -> list[str]:
    """The choices that a description lists. A list such as "Name, address" is not a choice."""
    if not (listed := _LISTED_CHOICES.search(description)) or _EXAMPLES_ONLY.search(description):
        return []
    words = [word for word in re.findall(r"[\w-]+", listed["list"]) if word.lower() != "or"]
    if listed["cue"] or re.search(r"""["'`|/]|\bor\b""", listed["list"], re.IGNORECASE):
        return words
    if recorded:
        is_used = {value.casefold() for value in recorded} & {word.casefold() for word in words}
        return words if is_used else []
    is_in_one_case = listed["list"].islower() or listed["list"].isupper()
    return words if len(words) > 2 and is_in_one_case else []


def _open_enum(review: _UnderReview, field: ContractField) -> Iterator[Defect]:
    if {"pattern", "format"} & field.schema.keys() or not review.accepts_anything(field):
        return
    seen = review.values(field)
    distinct = {value for value, _ in seen if isinstance(value, str)}
    if legal := _listed_choices(field.description, distinct):
        message = f"Only a comment or description lists its legal values: {', '.join(legal)}."
        yield review.defect("open_enum", field, message, [s for s in seen if s[0] not in legal])
    elif (
        2 <= len(distinct) <= min(10, len(seen) / 3)
        and all(re.fullmatch(r"[A-Za-z][A-Za-z_-]{0,39}", value) for value in distinct)
        and not _IDENTIFIER.search(field.name)
    ):
        used = ", ".join(review.quote(field, sorted(distinct)))
        message = f"Any text is accepted, but {len(seen):,} outputs use only {used}."
        yield Defect("open_enum", str(field), message)


def _is_a_role(review: _UnderReview, field: ContractField) -> bool:
    """A chat message has a `role` too, so that bare name counts only if it holds a policy role."""
    if review.roles is None or not {"role", "roles"} & {*field.words}:
        return False
    used = field.choices or [value for value, _ in review.values(field)]
    return len(field.words) > 1 or any(isinstance(v, str) and v in review.roles for v in used)


def _unknown_role(review: _UnderReview, field: ContractField) -> Iterator[Defect]:
    roles = list(review.roles or ())
    if unknown := [choice for choice in field.choices or () if choice not in (*roles, None)]:
        message = f"It allows roles that are not in the policy: {', '.join(map(repr, unknown))}."
        yield Defect("unknown_role", str(field), message)
    elif review.accepts_anything(field):
        wrong = [each for each in review.values(field) if each[0] not in roles]
        yield review.defect("unknown_role", field, "Any text is accepted as a role.", wrong)


def _unchecked_reference(review: _UnderReview, field: ContractField) -> Iterator[Defect]:
    if len(field.words) < 2 and field.path[-1] != ANY_ITEM:
        return
    for target in review.contract.fields:
        is_in_a_list = target.path[-2:-1] == (ANY_ITEM,)
        is_an_id = is_in_a_list and target.words[-1:] in (["id"], ["key"], ["name"])
        if is_an_id and target != field and _refers_to(review, field, target):
            wrong = _WRONG_TEXT if field.has_type("string") else _WRONG_NUMBER
            if review.accepts_anything(field, wrong):
                message = f"Nothing checks that it is one of {target}."
                dangling = review.dangling(field, target)
                yield review.defect("unchecked_reference", field, message, dangling)
            return


def _refers_to(review: _UnderReview, field: ContractField, target: ContractField) -> bool:
    """Whether names (`option_id` beside `options`) or values tie `field` to `target`."""
    plural = words_in(target.path[:-1])[-1:]
    singular = {form for word in plural for form in (word, word[:-1], word[:-2], f"{word[:-3]}y")}
    suffix = {word.removesuffix("s") for word in field.words[-1:]}
    if singular & {*field.words[:-1]} and suffix & {target.words[-1], "ref"}:
        return True
    is_a_peer = field.path[: len(target.path) - 1] == target.path[:-1]
    if is_a_peer and _REFERENCE_TO_PEER.search(field.name) and target.words[-1] == "id":
        return True
    could_refer = field.has_type("string") or bool(_REFERENCE.search(field.name))
    return could_refer and 2 * len(review.dangling(field, target)) < len(review.values(field))


def _has_unit(contract: Contract, field: ContractField) -> bool:
    """Whether the field's name, its description or a field beside it gives the unit."""
    text = f"{field.name} {field.description}"
    if _UNIT.search(text) or _UNIT_SYMBOL.search(text):
        return True
    siblings = [each for each in contract.fields if each.path[:-1] == field.path[:-1]]
    is_the_only_number = sum(each.has_type("number", "integer") for each in siblings) == 1
    for sibling in siblings:
        kinds = {"unit", "units", "currency"} & {*sibling.words}
        subject = {*sibling.words} - kinds  # the `weight` of `weight_unit`
        if kinds and subject & {*field.words}:
            return True
        if "currency" in kinds:
            if _MONEY.search(field.name):
                return True
        elif kinds and not subject and (is_the_only_number or _MEASURE.search(field.name)):
            return True
    return False


def _as_number(value: Any) -> float:
    """A decimal arrives in JSON as text. Anything that is not a number counts as 0."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return 0


def _unclear_number(review: _UnderReview, field: ContractField) -> Iterator[Defect]:
    lowest = field.schema.get("minimum", field.schema.get("exclusiveMinimum"))
    highest = field.schema.get("maximum", field.schema.get("exclusiveMaximum"))
    is_a_scale = None not in (lowest, highest)
    if not (is_a_scale or _NEEDS_NO_UNIT.search(field.name) or _has_unit(review.contract, field)):
        message = "Neither its name nor its description gives a unit."
        yield Defect("unstated_unit", str(field), message)
    if (lowest is not None and lowest >= 0) or (highest is not None and highest <= 0):
        return
    seen = [(value, output) for value, output in review.values(field) if _as_number(value)]
    signs: dict[str, set[bool]] = defaultdict(set)
    for value, output in seen:
        signs[output.provider].add(_as_number(value) > 0)
    positive = ", ".join(sorted(name for name in signs if signs[name] == {True}))
    negative = ", ".join(sorted(name for name in signs if signs[name] == {False}))
    if {True} in signs.values() and {False} in signs.values():
        message = f"It is always positive from {positive} and always negative from {negative}."
        yield Defect("sign_differs", str(field), message, seen_in=_sources(seen))
    if _CHANGE.search(field.name) and not _SIGN.search(field.description):
        yield Defect("unstated_sign", str(field), "Nothing says which direction is negative.")
