"""Judges a task's `output_schema`."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from deskfleet import limits


def check_schema(schema: dict[str, Any]) -> None:
    """Raise ValueError unless `schema` is a JSON Schema that needs nothing fetched."""
    if _is_deeper(schema, limits.NESTING_DEPTH):
        raise ValueError(f"is nested more than {limits.NESTING_DEPTH} levels deep")
    try:
        text = json.dumps(schema, allow_nan=False)
    except TypeError as error:
        raise ValueError(f"is not JSON: {error}") from None
    if len(text) > limits.TEXT_CHARS:
        raise ValueError(f"is longer than {limits.TEXT_CHARS:,} characters")
    _check(text)


def _is_deeper(value: object, levels: int) -> bool:
    children = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(children, list):
        return False
    return levels == 0 or any(_is_deeper(child, levels - 1) for child in children)


# A batch repeats one schema thousands of times, and checking one takes milliseconds.
@lru_cache(maxsize=64)
def _check(text: str) -> None:
    schema = json.loads(text, object_hook=_refuse_outside_reference)
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema: {error.message}") from None


def _refuse_outside_reference(node: dict[str, Any]) -> dict[str, Any]:
    reference = node.get("$ref")
    if isinstance(reference, str) and not reference.startswith("#"):
        raise ValueError(f"refers to {reference!r}; only references within the schema are allowed")
    return node
