"""A pydantic model or a JSON Schema, as a flat list of fields that can be probed."""

import copy
import inspect
import io
import json
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, get_args

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic import BaseModel, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from oag_forensics.errors import InputError, LimitError
from oag_forensics.recording.values import is_model

Schema = dict[str, Any]
Path = tuple[str, ...]
EACH, ANY_KEY = "[]", "*"
MOST_FIELDS = 10_000


@dataclass(frozen=True)
class Field:
    """A value with no parts. `said` is its description, and any comment on it in the source."""

    path: Path
    schema: Schema
    said: str

    def __str__(self) -> str:
        return ".".join(self.path).replace(f".{EACH}", EACH)

    @property
    def words(self) -> list[str]:
        """Those of its own name: `approverRole` gives approver and role."""
        name = next(
            (
                part
                for part in reversed(self.path)
                if part not in (EACH, ANY_KEY) and not part.isdecimal()
            ),
            "",
        )
        return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]

    def is_of(self, *types: str) -> bool:
        kind = self.schema.get("type")
        return any(each in types for each in (kind if isinstance(kind, list) else [kind]))

    @property
    def choices(self) -> list[Any] | None:
        return [self.schema["const"]] if "const" in self.schema else self.schema.get("enum")

    def values_in(self, output: Any) -> list[Any]:
        return [
            holder[key] for holder, key in _places(output, self.path) if holder[key] is not None
        ]


def _places(value: Any, path: Path) -> Iterator[tuple[Any, Any]]:
    if not path:
        return
    if path[0] == EACH:
        keys: Any = range(len(value)) if isinstance(value, list) else ()
    elif path[0] == ANY_KEY:
        keys = list(value) if isinstance(value, dict) else ()
    elif isinstance(value, list):
        keys = [int(path[0])] if path[0].isdecimal() and int(path[0]) < len(value) else ()
    else:
        keys = [path[0]] if isinstance(value, dict) and path[0] in value else ()
    for key in keys:
        yield from _places(value[key], path[1:]) if path[1:] else [(value, key)]


class Contract:
    def __init__(self, given: type[BaseModel] | Schema) -> None:
        self._model = given if is_model(given) else None
        if not (self._model or isinstance(given, dict)):
            raise InputError("a contract is a pydantic model or a JSON Schema")
        self.schema: Schema = self._model.model_json_schema() if self._model else given  # type: ignore[assignment]
        validator = validator_for(self.schema, Draft202012Validator)
        try:
            validator.check_schema(self.schema)
        except SchemaError as error:
            raise InputError(f"not a JSON Schema: {error.message}") from None
        self._validator = validator(self.schema, registry=Registry())  # so that no $ref is fetched
        self._models = _models_in(self._model, {})
        self._comments = {name: _comments_on(model) for name, model in self._models.items()}
        self.fields = list(islice(self._fields(self.schema, (), "", ()), MOST_FIELDS + 1))
        if len(self.fields) > MOST_FIELDS:
            raise LimitError(f"the contract has more than {MOST_FIELDS:,} fields")

    def refusal(self, output: Any) -> str | None:
        if self._model:
            try:
                self._model.model_validate_json(json.dumps(output))
            except ValidationError as error:
                return "; ".join(_complaints(error))
            except Exception as error:  # the user's own validator
                return repr(error)
            return None
        try:
            problem = best_match(self._validator.iter_errors(output))
        except Unresolvable as error:
            raise InputError(f"the schema refers to {error.ref}, which is not in it") from None
        except RecursionError:
            raise InputError("the schema refers to itself without end") from None
        return problem and f"{problem.json_path}: {problem.message}"

    def lets_through(self, field: Field, wrong: Any, samples: list[Any]) -> bool:
        """Whether a wrong value passes. A validator in code shows in no schema, so try one."""
        for sample in samples:
            changed = copy.deepcopy(sample)
            for holder, key in _places(changed, field.path):
                holder[key] = wrong
                return self.refusal(changed) is None
        decorators = (model.__pydantic_decorators__ for model in self._models.values())
        checked = {
            name
            for each in decorators
            for name in [
                *(f for v in each.field_validators.values() for f in v.info.fields),
                *("*" for _ in each.model_validators),
            ]
        }
        return checked.isdisjoint({"*", *field.path})

    def _fields(
        self, schema: Any, path: Path, said: str, within: tuple[str, ...]
    ) -> Iterator[Field]:
        if not isinstance(schema, dict):
            return
        if "properties" not in schema:
            said = " ".join(filter(None, (said, schema.get("description"), schema.get("$comment"))))
        parts = [part for word in ("anyOf", "oneOf", "allOf") for part in schema.get(word, ())]
        own = {name: value for name, value in schema.items() if name in _CONSTRAINTS}
        if (reference := schema.get("$ref")) and reference not in within:
            parts, within = [*parts, self._resolved(reference)], (*within, reference)
        for part in parts:
            yield from self._fields(
                own | part if isinstance(part, dict) else part, path, said, within
            )
        comments = self._comments.get(schema.get("title", ""), {})
        for name, part in schema.get("properties", {}).items():
            yield from self._fields(part, (*path, name), comments.get(name, ""), within)
        for place, part in enumerate(schema.get("prefixItems", ())):
            yield from self._fields(part, (*path, str(place)), said, within)
        if "properties" not in schema:
            yield from self._fields(
                schema.get("additionalProperties"), (*path, ANY_KEY), said, within
            )
        if "items" in schema:
            yield from self._fields(schema["items"], (*path, EACH), said, within)
        if (
            path
            and not parts
            and not reference
            and schema.get("type") not in ("object", "array", "null")
        ):
            yield Field(path, schema, said)

    def _resolved(self, reference: str) -> Any:
        root = Registry().with_resource("", DRAFT202012.create_resource(self.schema))
        try:
            return root.resolver().lookup(reference).contents
        except Unresolvable:
            raise InputError(f"the schema refers to {reference}, which is not in it") from None


_CONSTRAINTS = (
    "enum",
    "const",
    "pattern",
    "format",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
)


def _complaints(error: ValidationError) -> Iterator[str]:
    for problem in error.errors()[:5]:
        where = ".".join(map(str, problem["loc"]))
        yield f"{where}{': ' if where else ''}{problem['msg'].removeprefix('Value error, ')}"


def _models_in(annotation: Any, found: dict[str, type[BaseModel]]) -> dict[str, type[BaseModel]]:
    if is_model(annotation) and annotation.__name__ not in found:
        found[annotation.__name__] = annotation
        for info in annotation.model_fields.values():
            _models_in(info.annotation, found)
    for argument in get_args(annotation):
        _models_in(argument, found)
    return found


def _comments_on(model: type[BaseModel]) -> dict[str, str]:
    """By field: the comments above and beside it, and a string that stands under it."""
    said: dict[str, list[str]] = defaultdict(list)
    for base in model.__mro__[: model.__mro__.index(BaseModel)]:
        with suppress(OSError, TypeError):  # a class typed at a prompt has no source
            name = ""
            above: list[str] = []
            for token in tokenize.generate_tokens(io.StringIO(inspect.getsource(base)).readline):
                starts_line = token.line.lstrip().startswith(token.string)
                if token.type == tokenize.COMMENT:
                    (above if starts_line else said[name]).append(token.string.lstrip("#: "))
                elif token.type == tokenize.NAME and re.match(
                    rf"\s*{token.string}\s*:", token.line
                ):
                    name, said[token.string], above = token.string, said[token.string] + above, []
                elif (
                    token.type == tokenize.STRING
                    and starts_line
                    and token.string[:3] in ('"""', "'''")
                ):
                    said[name].append(token.string.strip("\"'"))
    return {info.alias or name: " ".join(said[name]) for name, info in model.model_fields.items()}
