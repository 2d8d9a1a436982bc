"""An output contract, which is a pydantic model or a JSON Schema, as a flat list of its fields."""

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

from pydantic import BaseModel, ValidationError

from oag_forensics.errors import InputError, LimitError
from oag_forensics.investigate.differences import MaskFunction
from oag_forensics.recording.values import is_model

Schema = dict[str, Any]
FieldPath = tuple[str, ...]
ANY_ITEM, ANY_KEY = "[]", "*"  # in a path: every item of a list, and every value of a mapping
_MAX_FIELDS = 10_000
_CONSTRAINTS = {"enum", "const", "pattern", "format"}
_CONSTRAINTS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}


@dataclass(frozen=True)
class ContractField:
    """A field that is not an object or a list. `description` includes comments in its source."""

    path: FieldPath
    schema: Schema
    description: str

    def __str__(self) -> str:
        return ".".join(self.path).replace(f".{ANY_ITEM}", ANY_ITEM)

    @property
    def words(self) -> list[str]:
        return words_in(self.path)

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def choices(self) -> list[Any] | None:
        return [self.schema["const"]] if "const" in self.schema else self.schema.get("enum")

    def has_type(self, *types: str) -> bool:
        kind = self.schema.get("type")
        return any(each in types for each in (kind if isinstance(kind, list) else [kind]))

    def values_in(self, output: Any) -> list[Any]:
        values = (container[key] for container, key in _locate(output, self.path))
        return [value for value in values if value is not None]


def words_in(path: FieldPath) -> list[str]:
    """The words of the last name in a path: `approverRole` gives "approver" and "role"."""
    names = [part for part in path if part not in (ANY_ITEM, ANY_KEY) and not part.isdecimal()]
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", names[-1] if names else "")
    return [word.lower() for word in words]


def _locate(value: Any, path: FieldPath) -> Iterator[tuple[Any, Any]]:
    """Each container and key in `value` that the path leads to."""
    if not path:
        return
    if path[0] == ANY_ITEM:
        keys: Any = range(len(value)) if isinstance(value, list) else ()
    elif path[0] == ANY_KEY:
        keys = list(value) if isinstance(value, dict) else ()
    elif isinstance(value, list):
        keys = [int(path[0])] if path[0].isdecimal() and int(path[0]) < len(value) else ()
    else:
        keys = [path[0]] if isinstance(value, dict) and path[0] in value else ()
    for key in keys:
        yield from _locate(value[key], path[1:]) if path[1:] else [(value, key)]


class Contract:
    def __init__(self, given: Any) -> None:
        import jsonschema  # noqa: PLC0415 (slow to import)
        import referencing.jsonschema  # noqa: PLC0415 (slow to import)

        self._model = given if is_model(given) else None
        if not (self._model or isinstance(given, dict)):
            raise InputError("a contract must be a pydantic model or a JSON Schema")
        self.schema: Schema = self._model.model_json_schema() if self._model else given
        validator = jsonschema.validators.validator_for(
            self.schema, jsonschema.Draft202012Validator
        )
        try:
            validator.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            raise InputError(f"the contract is not a valid JSON Schema: {error.message}") from None
        registry: Any = referencing.Registry()  # it is empty, so a `$ref` is never downloaded
        self._validator = validator(self.schema, registry=registry)
        resource = referencing.jsonschema.DRAFT202012.create_resource(self.schema)
        self._resolver = registry.with_resource("", resource).resolver()
        self._unresolvable = referencing.exceptions.Unresolvable
        self._best_error = jsonschema.exceptions.best_match
        self._models = _models_in(self._model, {})
        self._comments = {name: _source_comments(model) for name, model in self._models.items()}
        self.fields = list(islice(self._fields(self.schema, (), "", ()), _MAX_FIELDS + 1))
        if len(self.fields) > _MAX_FIELDS:
            raise LimitError(f"the contract has more than {_MAX_FIELDS:,} fields")

    def refusal(self, output: Any, mask: MaskFunction | None = None) -> str | None:
        """Why the contract refuses this output, or None if it accepts it."""
        reason = self._refusal(output)
        if reason is None or mask is None or (masked := mask(output)) == output:
            return reason
        # A reason can quote the output, so validate a masked copy to get one that is safe to show.
        return self._refusal(masked) or "the contract refuses a masked credential"

    def accepts_value(self, field: ContractField, wrong: Any, examples: list[Any]) -> bool:
        """Put a wrong value into an example and validate it, since schemas omit validators."""
        for example in examples:
            changed = copy.deepcopy(example)
            for container, key in _locate(changed, field.path):
                container[key] = wrong
                return self.refusal(changed) is None
        # With no example to change, assume that any validator of this field would refuse it.
        for model in self._models.values():
            decorators = model.__pydantic_decorators__
            validated = {n for v in decorators.field_validators.values() for n in v.info.fields}
            if decorators.model_validators or validated & {"*", *field.path}:
                return False
        return True

    def _refusal(self, output: Any) -> str | None:
        if self._model:
            try:
                self._model.model_validate_json(json.dumps(output))
            except ValidationError as error:
                return "; ".join(_validation_messages(error))
            except Exception as error:  # the user's own validators can raise anything
                return repr(error)
            return None
        try:
            problem = self._best_error(self._validator.iter_errors(output))
        except self._unresolvable as error:
            raise InputError(f"the schema refers to {error.ref}, which is not in it") from None
        except RecursionError:
            raise InputError("the schema refers to itself in an endless loop") from None
        return problem and f"{problem.json_path}: {problem.message}"

    def _fields(
        self, schema: Any, path: FieldPath, description: str, followed: tuple[str, ...]
    ) -> Iterator[ContractField]:
        """`followed` holds the references that led here, to stop a recursive schema looping."""
        if not isinstance(schema, dict):
            return
        if "properties" not in schema:
            texts = (description, schema.get("description"), schema.get("$comment"))
            description = " ".join(filter(None, texts))
        branches = [each for word in ("anyOf", "oneOf", "allOf") for each in schema.get(word, ())]
        if (reference := schema.get("$ref")) and reference not in followed:
            branches, followed = [*branches, self._resolve(reference)], (*followed, reference)
        constraints = {name: value for name, value in schema.items() if name in _CONSTRAINTS}
        for branch in branches:
            if isinstance(branch, dict):
                yield from self._fields(constraints | branch, path, description, followed)
        comments = self._comments.get(schema.get("title", ""), {})
        for name, inner in schema.get("properties", {}).items():
            yield from self._fields(inner, (*path, name), comments.get(name, ""), followed)
        unnamed = {str(index): inner for index, inner in enumerate(schema.get("prefixItems", ()))}
        if "properties" not in schema:
            unnamed[ANY_KEY] = schema.get("additionalProperties")
        unnamed[ANY_ITEM] = schema.get("items")
        for step, inner in unnamed.items():
            yield from self._fields(inner, (*path, step), description, followed)
        has_parts = branches or reference or schema.get("type") in ("object", "array", "null")
        if path and not has_parts:
            yield ContractField(path, schema, description)

    def _resolve(self, reference: str) -> Any:
        try:
            return self._resolver.lookup(reference).contents
        except self._unresolvable:
            raise InputError(f"the schema refers to {reference}, which is not in it") from None


def _validation_messages(error: ValidationError) -> Iterator[str]:
    for problem in error.errors()[:5]:
        where = ".".join(map(str, problem["loc"]))
        is_users_own = problem["type"] == "value_error" and "error" in problem.get("ctx", {})
        message = problem["ctx"]["error"] if is_users_own else problem["msg"]
        yield f"{where}: {message}" if where else str(message)


def _models_in(annotation: Any, found: dict[str, type[BaseModel]]) -> dict[str, type[BaseModel]]:
    if is_model(annotation) and annotation.__name__ not in found:
        found[annotation.__name__] = annotation
        for info in annotation.model_fields.values():
            _models_in(info.annotation, found)
    for argument in get_args(annotation):
        _models_in(argument, found)
    return found


def _source_comments(model: type[BaseModel]) -> dict[str, str]:
    """For each field: the comments above and beside it, and any docstring under it."""
    comments: dict[str, list[str]] = defaultdict(list)
    for base in model.__mro__[: model.__mro__.index(BaseModel)]:
        with suppress(OSError, TypeError):  # a class that was typed at a prompt has no source
            name = ""
            above: list[str] = []
            for token in tokenize.generate_tokens(io.StringIO(inspect.getsource(base)).readline):
                text, starts_line = token.string, token.line.lstrip().startswith(token.string)
                if token.type == tokenize.COMMENT:
                    (above if starts_line else comments[name]).append(text.lstrip("#: "))
                elif token.type == tokenize.NAME and re.match(rf"\s*{text}\s*:", token.line):
                    name = text
                    comments[name] += above
                    above = []
                elif token.type == tokenize.STRING and starts_line and text[:3] in ('"""', "'''"):
                    comments[name].append(text.strip("\"'"))
    fields = model.model_fields.items()
    return {info.alias or name: " ".join(comments[name]) for name, info in fields}
