"""Looks through the lists and mappings of a JSON value."""

from collections.abc import Iterable, Iterator


def texts_in(value: object) -> Iterator[str]:
    """Every string, without the keys."""
    if isinstance(value, str):
        yield value
    for member in _members(value):
        yield from texts_in(member)


def is_deeper(value: object, levels: int) -> bool:
    """Whether it has more than `levels` lists or mappings, one inside another."""
    if not isinstance(value, dict | list):
        return False
    return levels == 0 or any(is_deeper(member, levels - 1) for member in _members(value))


def _members(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()
