"""Takes an `output` apart: into fields, and into the items of its lists."""

from collections.abc import Iterator
from typing import Any, NamedTuple

Path = tuple[str, ...]
Fields = dict[Path, Any]
ROOT: Path = ("output",)


class FoundList(NamedTuple):
    path: Path
    items: list[Any]
    parents: Fields
    """The plain values beside it, in the output and in each item that it lies within."""

    @property
    def name(self) -> str:
        return name_of(self.path)

    def rows(self) -> Iterator[Fields]:
        for number, item in enumerate(self.items, 1):
            # An item that is a list is a table's row, with a column for each place.
            if isinstance(item, list):
                item = {str(place): value for place, value in enumerate(item, 1)}
            yield {(*self.path[:-1], f"{self.path[-1]} #"): number} | fields_of(item, self.path)


def name_of(path: Path) -> str:
    return ".".join(path)


def fields_of(value: Any, path: Path = ROOT) -> Fields:
    """What is left when every object is opened. A list stays whole."""
    if not isinstance(value, dict):
        return {path: value}
    return {
        inner: leaf
        for key, member in value.items()
        for inner, leaf in fields_of(member, (*path, key)).items()
    }


def lists_in(output: Any) -> Iterator[FoundList]:
    """Each list, and after it those within its items."""
    return _lists_among(fields_of(output), {})


def _lists_among(fields: Fields, parents: Fields) -> Iterator[FoundList]:
    lists = {path: value for path, value in fields.items() if isinstance(value, list)}
    if lists:
        parents = parents | {path: value for path, value in fields.items() if path not in lists}
    for path, items in lists.items():
        yield (found := FoundList(path, items, parents))
        for row in found.rows():
            yield from _lists_among(row, parents)
