"""Finds the table in a grid of cells: its header, and which rows are data."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from deskfleet.taskfiles.placeholders.parse import column_key
from deskfleet.taskfiles.validation import TaskFileError

HEADER_WITHIN = 50
_TOTAL = re.compile(r"(grand |sub-? ?)?(totals?|sum)\s*:?", re.IGNORECASE)
# What a spreadsheet saves in a text file for a formula that failed.
_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"})


class Unreadable(str):
    """A cell that must not be entered anywhere, such as `#REF!`."""

    why: str

    def __new__(cls, text: str, why: str = "") -> "Unreadable":
        cell = super().__new__(cls, text)
        cell.why = why
        return cell


Line = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""


@dataclass(frozen=True, order=True)
class Header:
    """The greater of two is the likelier header."""

    matches: int
    is_wide: bool
    """A title has one cell, and may be the same word as a column."""
    earliness: int
    cells: list[str]

    @property
    def number(self) -> int:
        return -self.earliness


@dataclass(frozen=True)
class Table:
    headers: list[str]
    lines: Iterable[Line]
    """Everything below the header."""


def find_header(lines: Iterable[Line], wanted: Collection[str]) -> Header | None:
    """The first row that names the most of the wanted columns."""
    candidates = []
    for number, cells in islice(lines, HEADER_WITHIN):
        if keys := [column_key(cell) for cell in cells if cell.strip()]:
            matches = len({key for key in keys if key in wanted})
            candidates.append(Header(matches, len(keys) > 1, -number, cells))
    return max(candidates, default=None)


def read_delimited(text: str, suffix: str, wanted: Collection[str]) -> Table:
    """The delimiter is the one that makes a header with the wanted columns appear."""
    if "\0" in text:
        raise TaskFileError("is not text in this encoding; save it as UTF-8, or use --encoding")
    found = {
        delimiter: header
        for delimiter in ("\t,;|" if suffix != ".csv" else ",;\t|")
        if (header := find_header(_split(text, delimiter, strict=False), wanted))
    }
    if not found:
        raise TaskFileError("is empty")
    delimiter = max(found, key=lambda mark: (found[mark].matches, len(found[mark].cells)))
    header = found[delimiter]
    # Values keep their spaces, unless the header shows that the file was padded to line up.
    padded = len(header.cells) > 1 and (
        all(cell.startswith(" ") for cell in header.cells[1:])
        or all(cell.endswith(" ") for cell in header.cells[:-1])
    )
    lines = _split(text, delimiter, strict=not padded, padded=padded)
    _, cells = next(islice(lines, header.number - 1, None))
    return Table([cell.strip() for cell in cells], lines)


def _split(text: str, delimiter: str, *, strict: bool, padded: bool = False) -> Iterator[Line]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, strict=strict, skipinitialspace=padded
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if padded and any("\n" in cell for cell in cells):
                raise csv.Error("a quote runs past the end of the line")
            yield number, [cell.strip() for cell in cells] if padded else cells
    except csv.Error as error:
        if strict or padded:
            raise TaskFileError(
                f"row {number + 1}: a quote is not closed, or a cell is too long ({error})"
            ) from None


def data_rows(table: Table, used: Collection[int]) -> Iterator[Line]:
    """Rows as wide as the header. Blank rows and repeats of the header are left out."""
    headers = table.headers
    width = max(at for at, header in enumerate(headers) if header) + 1
    for number, cells in table.lines:
        trimmed = [cell.strip() for cell in cells]
        if trimmed[:width] == headers[:width]:
            continue
        if not any(trimmed) and not any(isinstance(cell, Unreadable) for cell in cells):
            continue
        if problem := _doubt(cells, headers, used):
            raise TaskFileError(f"row {number}: {problem}")
        yield number, cells + [""] * (len(headers) - len(cells))


def _doubt(cells: Sequence[str], headers: Sequence[str], used: Collection[int]) -> str | None:
    filled = [cell.strip() for cell in cells if cell.strip()]
    if extra := [cell for cell in cells[len(headers) :] if cell.strip()]:
        return (
            f"{extra[0]!r:.60} lies beyond the header's last column; "
            "put a value that holds the delimiter in double quotes"
        )
    for at in sorted(used):
        if at >= len(cells):
            return (
                f"it ends before the column {headers[at]!r}; "
                f"complete it, or delete it if it is a note ({filled[0]!r:.60})"
            )
        if isinstance(cell := cells[at], Unreadable):
            return f"{headers[at]}: {cell.why}"
        if cell.strip() in _ERRORS:
            return f"{headers[at]}: it holds the error {cell.strip()}"
    if not any(cells[at].strip() for at in used):
        return "every column that the task takes is empty; fill it in or delete the row"
    if _TOTAL.fullmatch(filled[0]) and len(filled) < sum(map(bool, headers)):
        return f"{filled[0]!r} looks like a total, not a task; delete the row or fill every cell"
    if len(filled) == 1 and len(used) > 2:
        return f"{filled[0]!r:.60} stands alone, like a note; delete the row or fill it in"
    return None
