"""Gives a table's data rows, and refuses those that look like totals, notes or errors."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from deskfleet.schema.job import Numbers, Row
from deskfleet.schema.task import TypedCell
from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.job_template import distinct_names
from deskfleet.taskfiles.sheets.cells import SavedCell, WorkbookCell
from deskfleet.taskfiles.sheets.doubtful_cells import DoubtfulCells
from deskfleet.taskfiles.sheets.header_row import Table, spend_on_width
from deskfleet.taskfiles.sheets.total_rows import TotalRows
from deskfleet.taskfiles.validation import TaskFileError
from deskfleet.taskfiles.visible_text import trimmed

# What a spreadsheet saves in a text file for a formula that failed.
_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"})
_ROUNDED = {
    "shown": "is entered as it is shown, though the cell holds more",
    "exact": "is entered in full, though the sheet shows less",
}


def data_rows(
    table: Table,
    used: Collection[int],
    numbers: Numbers | None,
    keep_rows: Collection[int],
    notes: list[str],
    allowance: Allowance,
) -> Iterator[Row]:
    """`used` are the job's columns. What is allowed but may be a mistake is added to `notes`."""
    headers, names, kept = table.headers, distinct_names(table.headers), set(keep_rows)
    doubts = {at: DoubtfulCells(names[at]) for at in sorted(used)}
    totals, number = TotalRows(headers), 0
    for number, cells, texts in _filled_rows(table, allowance):
        why = totals.why(cells, texts)
        if why and number not in kept:
            raise _no_task(number, f"it looks like a total: {why}")
        if problem := _row_problem(cells, texts, headers, doubts.keys(), numbers):
            raise TaskFileError(f"row {number}: {problem}")
        if len(used) > 2 and sum(map(bool, texts)) == 1 and number not in kept:
            raise _no_task(number, f"{max(texts)!r:.60} stands alone, like a note")
        for at, column in doubts.items():
            column.add(number, texts[at])
            if numbers and _rounded(cells[at]):
                column.remark(_ROUNDED[numbers], number, _entered(cells[at], numbers))
        yield _row(number, cells + [""] * (len(headers) - len(cells)), headers, names, numbers)
    if totals.if_last and number not in kept:
        raise _no_task(number, f"it looks like a total: {totals.if_last}")
    notes += (note for column in doubts.values() for note in column.notes())


def _filled_rows(table: Table, allowance: Allowance) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row's number, cells and trimmed cells, but for blank rows and repeats of the header."""
    headers = table.headers
    width = max(at for at, header in enumerate(headers) if header) + 1
    named = [*map(trimmed, headers[:width])]
    for number, cells in table.lines:
        if not cells:
            continue
        spend_on_width(allowance, number, max(len(cells), len(headers)))
        cause, size = f"row {number}: the rows so far come to", sum(map(len, cells))
        allowance.require_room(cause, text=size)
        texts = [trimmed(cell) if cell else "" for cell in cells]
        if not (any(texts) or any(map(_problem, cells))) or texts[:width] == named:
            # Any other row is counted as part of its task.
            allowance.spend(cause, text=size)
        else:
            yield number, cells, texts


def _row_problem(
    cells: Sequence[str],
    texts: Sequence[str],
    headers: Sequence[str],
    used: Collection[int],
    numbers: Numbers | None,
) -> str | None:
    if extra := next(filter(None, texts[len(headers) :]), None):
        return (
            f"{extra!r:.60} lies beyond the header's last column; "
            "put a value that holds the delimiter in double quotes"
        )
    for at in used:
        if at >= len(cells):
            return (
                f"it ends before the column {headers[at]!r}; complete it, "
                f"or delete it if it is a note ({next(filter(None, texts), '')!r:.60})"
            )
        if problem := _problem(cells[at]):
            return f"{headers[at]}: {problem}"
        if texts[at] in _ERRORS:
            return f"{headers[at]}: it holds the error {texts[at]}"
        if not numbers and (shown := _rounded(cells[at])):
            return (
                f"{headers[at]}: it holds {texts[at]:.60}, and shows {shown:.60}. "
                "Say which to enter, with --numbers exact or --numbers shown"
            )
    if not any(texts[at] for at in used):
        return "every column that the task takes is empty; fill it in or delete the row"
    return None


def _row(
    number: int,
    cells: Sequence[str],
    headers: Sequence[str],
    names: Sequence[str],
    numbers: Numbers | None,
) -> Row:
    texts, types = {}, {}
    for name, header, cell in zip(names, headers, cells, strict=False):
        # A column with no header is kept only where it holds something.
        if header or cell:
            texts[name] = _entered(cell, numbers)
            if isinstance(cell, WorkbookCell) and cell.stored:
                types[name] = _typed(cell.stored)
    # Its cells are validated as part of its task.
    row = Row.model_construct(cells=texts, line=number)
    return row.model_copy(update={"types": types}) if types else row


@lru_cache(maxsize=1024)
def _typed(stored: SavedCell) -> TypedCell:
    return TypedCell(**stored._asdict())


def _entered(cell: str, numbers: Numbers | None) -> str:
    return (numbers == "shown" and _rounded(cell)) or str(cell)


def _rounded(cell: str) -> str | None:
    return cell.rounded if isinstance(cell, WorkbookCell) else None


def _problem(cell: str) -> str | None:
    return cell.problem if isinstance(cell, WorkbookCell) else None


def _no_task(number: int, why: str) -> TaskFileError:
    return TaskFileError(
        f"row {number}: {why}. Delete the row or, if it is a task, keep it with --keep-row {number}"
    )
