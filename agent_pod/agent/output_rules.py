"""Applies a task's `output_schema`: which lists it asks for, and what is wrong with a value.

The libraries are imported late: they would slow every pod's start, and most tasks have no schema.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pydantic import JsonValue

from deskfleet.errors import DeskfleetError

_PROBLEMS_TOLD = 5
_PROBLEM_CHARS = 300
# References can make a small schema stand for a great many places.
_PLACES_SEARCHED = 5000


class InvalidOutputError(DeskfleetError):
    """The text says what is wrong, to the model or to a person."""


@dataclass
class OutputList:
    """A list that is the output, or is reached from it through the keys of objects."""

    path: tuple[str, ...]
    schema: dict[str, Any]
    """Of the whole output."""
    item_schemas: list[tuple[Any, Any]] = field(default_factory=list)
    """Each with the resolver of its references. There are several where the schema has a choice."""

    @property
    def name(self) -> str:
        return ".".join(("output", *self.path))

    def check_items(self, items: Sequence[JsonValue]) -> None:
        """Raises InvalidOutputError. Rules for the list as a whole wait for `check_output`."""
        validator = _validator(self.schema)

        def errors() -> Iterator[Any]:
            for at, item in enumerate(items):
                found = [
                    list(validator.descend(item, schema, path=at, resolver=resolver))
                    for schema, resolver in self.item_schemas
                ]
                yield from min(found, key=len)

        _refuse(errors(), root="items")


def check_output(output: JsonValue, schema: dict[str, Any]) -> None:
    """Raises InvalidOutputError."""
    _refuse(_validator(schema).iter_errors(output), root="$")


def lists_in(schema: dict[str, Any] | None) -> list[OutputList]:
    if not schema:
        return []
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012, specification_with

    draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    root = Registry().resolver_with_root(Resource.from_contents(schema, draft))
    found: dict[tuple[str, ...], OutputList] = {}
    waiting: deque[tuple[tuple[str, ...], Any, Any, tuple[int, ...]]]
    waiting = deque([((), schema, root, ())])
    for _ in range(_PLACES_SEARCHED):
        if not waiting:
            break
        path, part, resolver, within = waiting.popleft()
        if not isinstance(part, dict) or id(part) in within:
            continue
        within = (*within, id(part))
        resolver = resolver.in_subresource(draft.create_resource(part))
        if _is_list(part):
            listed = found.setdefault(path, OutputList(path, schema))
            listed.item_schemas.append((part.get("items", True), resolver))
        if target := _followed(part, resolver):
            waiting.append((path, target.contents, target.resolver, within))
        for choice in ("allOf", "anyOf", "oneOf"):
            waiting += ((path, inner, resolver, within) for inner in part.get(choice, ()))
        for key, inner in part.get("properties", {}).items():
            waiting.append(((*path, key), inner, resolver, within))
    return list(found.values())


def _is_list(part: dict[str, Any]) -> bool:
    """A tuple, whose places each have a schema of their own, is not one."""
    kinds = part.get("type", "array" if "items" in part else "")
    is_tuple = "prefixItems" in part or isinstance(part.get("items"), list)
    return "array" in kinds and not is_tuple


def _followed(part: dict[str, Any], resolver: Any) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        return resolver.lookup(part["$ref"]) if "$ref" in part else None
    except Unresolvable:
        return None


def _validator(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.validators import validator_for
    from referencing import Registry

    # With a registry of our own, however empty, the validator fetches nothing.
    return validator_for(schema, default=Draft202012Validator)(
        schema, registry=Registry(), format_checker=FormatChecker()
    )


def _refuse(errors: Iterable[Any], root: str) -> None:
    from referencing.exceptions import Unresolvable

    try:
        told = [
            f"{root}{error.json_path[1:]}: {shortened(error.message)}"
            for error in islice(errors, _PROBLEMS_TOLD)
        ]
    except (Unresolvable, RecursionError):
        told = ["the schema has a reference that leads nowhere, or only to itself"]
    if told:
        raise InvalidOutputError("; ".join(told))


def shortened(text: str) -> str:
    """Both ends stay: a message quotes the whole value first, and says what is wrong last."""
    half = _PROBLEM_CHARS // 2
    return text if len(text) <= _PROBLEM_CHARS else f"{text[:half]}...{text[-half:]}"
