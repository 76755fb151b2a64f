"""Validates a task's `output_schema`."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from deskfleet import limits
from deskfleet.schema.json_values import is_deeper


def check_schema(schema: dict[str, Any]) -> None:
    """Raise ValueError unless `schema` is a JSON Schema that needs nothing fetched."""
    if is_deeper(schema, limits.NESTING_DEPTH):
        raise ValueError(f"is nested more than {limits.NESTING_DEPTH} levels deep")
    try:
        text = json.dumps(schema, allow_nan=False, ensure_ascii=False)
        text.encode()  # Half of a surrogate pair cannot be stored.
    except (TypeError, ValueError) as error:
        raise ValueError(f"is not JSON: {error}") from None
    if len(text) > limits.TEXT_CHARS:
        raise ValueError(f"is longer than {limits.TEXT_CHARS:,} characters")
    _check(text)


# A batch repeats one schema thousands of times, and checking one takes milliseconds.
@lru_cache(maxsize=64)
def _check(text: str) -> None:
    schema = json.loads(text, object_hook=_refuse_outside_reference)
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("is not a JSON Schema: $schema must be a URL")
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema: {error.message}") from None
    except (OverflowError, RecursionError) as error:
        raise ValueError(f"holds a pattern that is not a regular expression: {error}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _follow_references(root, Registry().resolver_with_root(root))


def _follow_references(part: Resource[Any], resolver: Any) -> None:
    """Otherwise a mistyped one would show only when a task had done its work."""
    reference = part.contents.get("$ref") if isinstance(part.contents, dict) else None
    if isinstance(reference, str):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError):
            raise ValueError(f"refers to {reference!r}, which leads nowhere") from None
    for inner in part.subresources():
        if isinstance(inner.contents, dict):
            _follow_references(inner, resolver.in_subresource(inner))


def _refuse_outside_reference(node: dict[str, Any]) -> dict[str, Any]:
    reference = node.get("$ref")
    if isinstance(reference, str) and not reference.startswith("#"):
        raise ValueError(f"refers to {reference!r}; only references within the schema are allowed")
    return node
