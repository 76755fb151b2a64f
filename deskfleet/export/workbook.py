"""Writes tables as the sheets of an xlsx file. What passes a limit of Excel's goes on elsewhere."""

import re
from collections.abc import Iterable, Sequence
from itertools import count, islice
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from deskfleet.export.cells import (
    CELL_CHARS,
    SHEET_COLUMNS,
    SHEET_ROWS,
    as_text,
    fits_a_cell,
    quoted,
)
from deskfleet.export.tables import ExportError, ExportTable
from deskfleet.export.workbook_cells import GENERAL, Cell, cell_of, escaped, text_cell, width_of

_NOTES, _LONG_TEXT = "Notes", "Long text"
_TITLE_CHARS = 31
_NOT_IN_TITLE = re.compile(r"[\[\]:*?/\\\x00-\x1f\ufffe\uffff]|^'|'$|(?<=_)x(?=[0-9a-fA-F]{4}_)")
_FORMATS = 200
"""Excel opens a workbook with 200 to 250, by its language."""
_ROWS_FOR_WIDTHS = 200
_WIDEST = 50
_START_CHARS = 200
_PART_CHARS = 4000
"""It fits a cell even if every character has to be escaped."""


def write_workbook(tables: Sequence[ExportTable], file: IO[bytes]) -> list[str]:
    """Gives the notes, which the workbook holds too. Raises ExportError."""
    if (widest := max(len(table.columns) for table in tables)) > SHEET_COLUMNS:
        raise ExportError(
            f"The results have {widest:,} columns, and a workbook holds {SHEET_COLUMNS:,}. "
            "Export them as CSV or JSON Lines."
        )
    book = _Book()
    for table in tables:
        book.add_table(table)
    return book.save(file)


class _Book:
    def __init__(self) -> None:
        self.file = Workbook(write_only=True)
        self.notes: dict[str, None] = {}
        # Excel keeps History for itself.
        self._titles = {name.casefold() for name in (_NOTES, _LONG_TEXT, "History")}
        self._formats = {GENERAL}
        self._table_sheets = 0
        self._long_text = _Sheets(self, _LONG_TEXT, ["sheet", "cell", "part", "text"], [20, 8, 6])

    def add_table(self, table: ExportTable) -> None:
        self.notes |= dict.fromkeys(table.notes)
        widths = [len(name) + 1 for name in table.columns]
        for row in islice(table.rows(), _ROWS_FOR_WIDTHS):
            widths = [max(pair) for pair in zip(widths, map(width_of, row), strict=True)]
        sheets = _Sheets(self, table.name.removeprefix("output."), table.columns, widths)
        sheets.start()
        for row in table.rows():
            sheets.append(row)
        sheets.close()

    def save(self, file: IO[bytes]) -> list[str]:
        if self.notes:
            sheets = _Sheets(self, _NOTES, ["note"], [])
            for note in list(self.notes):
                sheets.append([note])
        self.file.save(file)
        return list(self.notes)

    def new_sheet(self, name: str, *, is_own: bool) -> Any:
        """The sheets of tables come before our own."""
        if is_own:
            is_first = name not in self.file.sheetnames
            return self.file.create_sheet(name if is_first else self._free_title(name))
        self._table_sheets += 1
        return self.file.create_sheet(self._free_title(name), self._table_sheets - 1)

    def _free_title(self, name: str) -> str:
        for number in count(1):
            suffix = f" ({number})" if number > 1 else ""
            # A nested list's own name comes last. Excel counts in UTF-16.
            end = name.encode("utf-16-le")[-2 * (_TITLE_CHARS - len(suffix)) :]
            stem = _NOT_IN_TITLE.sub("_", end.decode("utf-16-le", "ignore")).strip() or "output"
            if (title := stem + suffix).casefold() not in self._titles:
                break
        self._titles.add(title.casefold())
        if stem != name:
            self.note("Excel does not allow every list's name for a sheet. The headings have it.")
        return title

    def note(self, text: str) -> None:
        self.notes[text] = None

    def has_room_for(self, number_format: str) -> bool:
        if len(self._formats) < _FORMATS:
            self._formats.add(number_format)
        return number_format in self._formats

    def keep_long_text(self, text: str, sheet: str, cell: str) -> str:
        """Gives what stands for it in its own cell."""
        starts = range(0, len(text), _PART_CHARS)
        places = [
            self._long_text.append([sheet, cell, part, text[start : start + _PART_CHARS]])
            for part, start in enumerate(starts, 1)
        ]
        self.note(
            f"A cell holds {CELL_CHARS:,} characters. Longer text is whole in the sheet "
            f"{_LONG_TEXT!r}, in parts, and its own cell says where."
        )
        title, row = places[0]
        return f"[All of it is in the sheet {title!r}, from row {row}] {text[:_START_CHARS]}…"


class _Sheets:
    """A table's sheet, and as many more as its rows need."""

    def __init__(self, book: _Book, name: str, columns: list[str], widths: list[int]) -> None:
        self._book = book
        self._name = name
        self._columns = columns
        self._widths = widths
        self._sheet: Any = None
        self._rows = 0

    def start(self) -> None:
        # Our own sheets give no width for their last column, which holds sentences.
        is_own = len(self._widths) < len(self._columns)
        earlier, self._sheet = self._sheet, self._book.new_sheet(self._name, is_own=is_own)
        if earlier:
            self._book.note(
                f"A sheet holds {SHEET_ROWS:,} rows, so {quoted(earlier.title)} goes on in "
                f"{quoted(self._sheet.title)}."
            )
            earlier.close()
        self._sheet.freeze_panes = "A2"
        widths = [min(width + 2, _WIDEST) for width in self._widths] + [3 * _WIDEST] * is_own
        for number, width in enumerate(widths, 1):
            self._sheet.column_dimensions[get_column_letter(number)].width = width
        self._rows = 1
        headings = self._cells(self._columns)
        for heading in filter(None, headings):
            heading.font = Font(name="Calibri", size=11, bold=True)
        self._sheet.append(headings)

    def append(self, row: Iterable[Any]) -> tuple[str, int]:
        """Gives the sheet and the row where it went."""
        if self._rows in (0, SHEET_ROWS):
            self.start()
        self._rows += 1
        self._sheet.append(self._cells(row))
        return self._sheet.title, self._rows

    def close(self) -> None:
        self._sheet.close()

    def _cells(self, row: Iterable[Any]) -> list[Any]:
        return [
            None if value is None or value == "" else self._cell(value, column)
            for column, value in enumerate(row, 1)
        ]

    def _cell(self, value: Any, column: int) -> Any:
        cell = cell_of(value)
        if not self._book.has_room_for(cell.format):
            self._book.note(f"A workbook holds {_FORMATS} formats. Cells with others are text.")
            cell = Cell("s", as_text(value))
        if not fits_a_cell(text := escaped(cell.value)):
            place = f"{get_column_letter(column)}{self._rows}"
            cell = text_cell(self._book.keep_long_text(cell.value, self._sheet.title, place))
            text = escaped(cell.value)
        # Given as text, a number keeps every digit. Left to itself, openpyxl would round it, and
        # take text that starts with = for a formula.
        written = WriteOnlyCell(self._sheet, text)
        written.data_type = cell.type
        if cell.format != GENERAL:
            written.number_format = cell.format
        return written
