"""What a request will do to a batch's tasks, cut into parts that each take a short time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from controller.store.transaction import Transaction
from deskfleet.schema.api import Changed

ROWS_PER_PART = 200
# Storing this many characters takes about as long as storing a row.
_CHARS_PER_ROW = 2000

Kind = Literal[
    "keep files",
    "withdraw",
    "place",
    "cancel",
    "retry",
    "set aside",
    "delete",
    "expire",
    "delete batch",
]


class Part(NamedTuple):
    """It is stored as JSON until it is applied, so its items are plain values."""

    kind: Kind
    items: list[Any]


@dataclass(frozen=True)
class Plan:
    changed: Changed
    parts: list[Part]
    accept: Callable[[Transaction], None] = lambda _: None
    """What is done in the write that accepts the plan, before any part."""


def rows_for(chars: int) -> float:
    """What a task with this much text counts as."""
    return 1 + chars / _CHARS_PER_ROW


def cut(kind: Kind, items: Iterable[tuple[Any, float]]) -> Iterator[Part]:
    """Each item comes with the number of rows that it counts as."""
    part, rows = Part(kind, []), 0.0
    for item, more in items:
        if part.items and rows + more > ROWS_PER_PART:
            yield part
            part, rows = Part(kind, []), 0.0
        part.items.append(item)
        rows += more
    if part.items:
        yield part
