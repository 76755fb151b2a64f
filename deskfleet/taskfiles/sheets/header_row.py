"""Chooses a sheet's header row, which may lie below a title, and defines the table under it."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.placeholders.parse import column_key

HEADER_SEARCH_ROWS = 50
_BLANK_CELLS_PER_VALUE = 8
_VALUE = re.compile(r"\W*\d[\d\W]*|(\d\d?\W+)?[^\W\d]+\W+(\d\d?\W+)?\d{4}")
_VALUE_CHARS = 40
_TITLE_ROWS = 6

NumberedRow = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""


@dataclass(frozen=True)
class Header:
    number: int
    cells: list[str]
    matches: int
    """How many of the columns that the placeholders name it has."""
    fits: bool
    """It has the shape of a header over the rows below it."""


class _Line(NamedTuple):
    number: int
    cells: list[str]
    matches: int
    is_value: dict[int, bool]
    """For each cell that holds something, whether that is a number or a date."""

    @property
    def width(self) -> int:
        return max(self.is_value) + 1

    @property
    def is_names(self) -> bool:
        return len(self.is_value) > 1 and not any(self.is_value.values())


@dataclass(frozen=True)
class Table:
    headers: list[str]
    lines: Iterable[NumberedRow]
    """Everything below the header."""


def find_header(
    lines: Iterable[NumberedRow], wanted: Collection[str], allowance: Allowance
) -> Header | None:
    """The row that names the most of the wanted columns. Of several, the first that is no title."""
    top = []
    for number, cells in islice(lines, HEADER_SEARCH_ROWS):
        keys, is_value = set(), {}
        for at, cell in enumerate(cells):
            if cell:
                allowance.spend(f"row {number}: the search for the header comes to")
            if cell and not cell.isspace():
                keys.add(column_key(cell))
                is_value[at] = len(cell) < _VALUE_CHARS and bool(_VALUE.fullmatch(cell.strip()))
        if keys:
            top.append(_Line(number, cells, sum(key in wanted for key in keys), is_value))
    if not top:
        return None
    most = max(line.matches for line in top)
    best = [at for at, line in enumerate(top) if line.matches == most]
    # A title of one cell may be the same word as a column.
    first = next((at for at in best if len(top[at].is_value) > 1), best[0])
    for at in best:
        is_repeat = at > first and top[at].cells == top[first].cells
        if first <= at <= first + _TITLE_ROWS and not is_repeat and _fits(top[at], top[at + 1 :]):
            between = top[first + 1 : at] if most else ()
            # Rows as wide as this one would be data, under an earlier header.
            if all(line.width < top[at].width for line in between):
                return Header(top[at].number, top[at].cells, most, fits=True)
    return Header(top[first].number, top[first].cells, most, fits=False)


def _fits(line: _Line, below: Sequence[_Line]) -> bool:
    if not (line.is_names and below):
        return False
    if not 1 < median_high(each.width for each in below) <= line.width:
        return False
    following, *rest = below
    # A row of names over a column of numbers is the header itself.
    return not (
        rest
        and following.is_names
        and following.cells != line.cells
        and any(all(each.is_value.get(at) for each in rest) for at in following.is_value)
    )


def spend_on_width(allowance: Allowance, number: int, width: int) -> None:
    """One cell far to the right gives every row the blank cells that lead up to it."""
    if values := width // _BLANK_CELLS_PER_VALUE:
        cause = f"row {number}: with {width:,} columns, the rows so far come to"
        allowance.spend(cause, values=values)
