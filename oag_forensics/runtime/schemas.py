"""A model call's contract: the schema of its answer and the schemas of its tools."""

from typing import Any

from oag_forensics.ledger.canonical import canonical, digest_of
from oag_forensics.runtime.providers import ModelRequest

_ANNOTATIONS = ("description", "title", "examples")
# The keys under these keywords are the user's names, and a field may be called "description".
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs")
# The values under these keywords are data, not schemas.
_DATA = ("const", "default", "enum", "discriminator", "dependentRequired")


def contract_digest(request: ModelRequest) -> str:
    return digest_of(canonical([request.output_schema, request.tools]))


def differ_only_in_annotations(one: ModelRequest, other: ModelRequest) -> bool:
    """Whether two contracts are equal apart from their descriptions, titles and examples."""
    first, second = (
        canonical(_without_annotations([each.output_schema, each.tools])) for each in (one, other)
    )
    return first == second


def _without_annotations(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_annotations(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            kept[keyword] = {name: _without_annotations(item) for name, item in value.items()}
        elif keyword not in _ANNOTATIONS:
            kept[keyword] = value if keyword in _DATA else _without_annotations(value)
    return kept
