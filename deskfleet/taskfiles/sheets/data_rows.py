"""Gives a table's data rows, and refuses those that look like totals, notes or errors."""

import re
from collections.abc import Collection, Iterator, Sequence

from deskfleet.schema.job import Row
from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.job_template import distinct_names
from deskfleet.taskfiles.sheets.header_row import NumberedRow, Table, UnreadableCell, spend_on_width
from deskfleet.taskfiles.validation import TaskFileError

_TOTAL = re.compile(r"(grand |sub-? ?)?(totals?|sum)\s*:?", re.IGNORECASE)
# What a spreadsheet saves in a text file for a formula that failed.
_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"})


def data_rows(
    table: Table, used: Collection[int], notes: list[str], allowance: Allowance
) -> Iterator[Row]:
    """`used` are the job's columns. What is allowed but may be a mistake is added to `notes`."""
    names = distinct_names(table.headers)
    empty_rows: dict[int, list[int]] = {at: [] for at in sorted(used)}

    for number, cells in _data_rows(table, used, allowance):
        for at, rows in empty_rows.items():
            if not cells[at].strip():
                rows.append(number)
        # A column with no header is kept only where it holds something.
        kept = {
            name: str(cell)
            for name, header, cell in zip(names, table.headers, cells, strict=False)
            if header or cell
        }
        # Its cells are validated as part of its task.
        yield Row.model_construct(cells=kept, line=number)

    for at, rows in empty_rows.items():
        if rows:
            more = f" and {len(rows) - 1:,} more" if rows[1:] else ""
            notes.append(f"The column {names[at]!r} is empty in row {rows[0]}{more}.")


def _data_rows(table: Table, used: Collection[int], allowance: Allowance) -> Iterator[NumberedRow]:
    """Rows as wide as the header. Blank rows and repeats of the header are left out."""
    headers = table.headers
    width = max(at for at, header in enumerate(headers) if header) + 1
    named = headers[:width]
    for number, cells in table.lines:
        if not cells:
            continue
        spend_on_width(allowance, number, max(len(cells), len(headers)))
        cause, size = f"row {number}: the rows so far come to", sum(map(len, cells))
        allowance.require_room(cause, text=size)
        trimmed = [cell.strip() for cell in cells]
        is_blank = not any(trimmed) and not any(isinstance(cell, UnreadableCell) for cell in cells)
        if is_blank or trimmed[:width] == named:
            # Any other row is counted as part of its task.
            allowance.spend(cause, text=size)
            continue
        if problem := _row_problem(cells, headers, used):
            raise TaskFileError(f"row {number}: {problem}")
        yield number, cells + [""] * (len(headers) - len(cells))


def _row_problem(cells: Sequence[str], headers: Sequence[str], used: Collection[int]) -> str | None:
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
        if isinstance(cell := cells[at], UnreadableCell):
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
