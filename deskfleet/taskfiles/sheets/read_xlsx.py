"""Reads a sheet of an xlsx workbook, each cell as the text that its author typed.

Only cells that hold something are kept, so the distance between them costs nothing. Comments,
links, drawings, names, pivot tables and the sizes that parts declare are never looked at.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.utils.escape import unescape

from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.sheets import xlsx_cells, xlsx_formulas
from deskfleet.taskfiles.sheets.cells import as_total
from deskfleet.taskfiles.sheets.header_row import (
    HEADER_SEARCH_ROWS,
    Header,
    Table,
    find_header,
    spend_on_width,
)
from deskfleet.taskfiles.sheets.xlsx_parts import Parts, refusing_damage, short_enough
from deskfleet.taskfiles.validation import TaskFileError

_TRUE = ("1", "true")
_NO_RESULTS = ("", "0", "0.0")
_LAST_ROW = 1_048_576
_LAST_COLUMN = 16_384
_IN_A_WORKBOOK = frozenset({"workbook/workbookPr", "workbook/calcPr", "sheets/sheet"})
_IN_A_SHEET = frozenset(
    {"c/v", "c/f", "is/t", "r/t", "row/c", "sheetData/row", "mergeCells/mergeCell"}
)
# What opening a sheet and making a row cost, in values.
_VALUES_PER_SHEET = 100
_VALUES_PER_ROW = 4

_Cells = dict[int, str]
"""A row's cells that hold something, by the number of their column."""


class _Sheet(NamedTuple):
    title: str
    part: str
    is_visible: bool


@dataclass
class _Content:
    rows: dict[int, _Cells] = field(default_factory=dict)
    hidden: set[int] = field(default_factory=set)
    merged: list[str] = field(default_factory=list)


def read_xlsx(
    data: bytes, sheet_name: str | None, wanted: Collection[str], allowance: Allowance
) -> Table:
    with refusing_damage():
        book = _Workbook(Parts(data, allowance), allowance)
        sheet, header = _choose_sheet(book, sheet_name, wanted, allowance)
        content = book.read(sheet)
        _merge_cells(content, header.number, allowance)
    rows = content.rows
    below = sorted(number for number in rows if number > header.number)
    for number in below:
        if number in content.hidden and any(rows[number].values()):
            raise TaskFileError(
                f"row {number} is hidden or filtered out; show it or delete it, "
                "so that the rows you see are the rows that run"
            )
    width = max(max(cells, default=0) for cells in rows.values())
    names = _side_by_side(rows[header.number], width)
    allowance.spend(f"row {header.number}: the header comes to", text=sum(map(len, names)))
    if not any(names := [name.strip() for name in names]):
        raise TaskFileError(f"row {header.number}: the header is covered by merged cells")
    return Table(names, ((number, _side_by_side(rows.pop(number), width)) for number in below))


def _choose_sheet(
    book: "_Workbook", sheet_name: str | None, wanted: Collection[str], allowance: Allowance
) -> tuple[_Sheet, Header]:
    def top_of(sheet: _Sheet) -> Iterator[tuple[int, list[str]]]:
        for number, cells in sorted(book.read(sheet, last_row=HEADER_SEARCH_ROWS).rows.items()):
            spend_on_width(allowance, number, max(cells))
            yield number, _side_by_side(cells, max(cells))

    sheets = [sheet for sheet in book.sheets if sheet.is_visible]
    if sheet_name is not None:
        sheets = [each for each in book.sheets if each.title.casefold() == sheet_name.casefold()]
        if not sheets:
            titles = ", ".join(sheet.title for sheet in book.sheets)
            raise TaskFileError(f"has no sheet {sheet_name!r}, only {titles:.2000}")
    headers = {s: header for s in sheets if (header := find_header(top_of(s), wanted, allowance))}
    if not headers:
        raise TaskFileError("is empty")
    most = max(header.matches for header in headers.values())
    sheet, *others = [sheet for sheet, header in headers.items() if header.matches == most]
    if others and most:
        names = ", ".join(repr(each.title) for each in (sheet, *others))
        raise TaskFileError(
            f"the sheets {names:.2000} all have these columns; choose one with --sheet"
        )
    return sheet, headers[sheet]


def _side_by_side(cells: _Cells, width: int) -> list[str]:
    row = [""] * width
    for column, text in cells.items():
        row[column - 1] = text
    return row


def _merge_cells(content: _Content, header_row: int, allowance: Allowance) -> None:
    """A range shows its first cell alone. Below the header, that belongs to each of its rows."""
    rows, numbers = content.rows, sorted(content.rows)
    for reference in content.merged:
        cause = f"the merged cells {reference:.40} come to"
        left, top, right, bottom = range_boundaries(reference)
        if not (left and top and right and bottom):
            raise ValueError(f"{reference} is not a range of cells")
        covered = numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]
        allowance.spend(cause, values=sum(1 + len(rows[number]) // 16 for number in covered))
        first = rows.get(top, {}).get(left)
        for number in covered:
            for column in [column for column in rows[number] if left <= column <= right]:
                del rows[number][column]
        if first is not None:
            last = max(top, bottom) if top > header_row else top
            allowance.spend(cause, values=(last - top) * _VALUES_PER_ROW)
            for number in range(top, last + 1):
                rows.setdefault(number, {})[left] = first


class _Workbook:
    def __init__(self, parts: Parts, allowance: Allowance) -> None:
        self._parts = parts
        self._allowance = allowance
        of_kind = dict(parts.relations("").values())
        main = of_kind.get("officeDocument", "xl/workbook.xml")
        if main not in parts:
            raise ValueError(f"it has no {main}")
        related = parts.relations(main)
        self._epoch = WINDOWS_EPOCH
        self._awaits_calculation = False
        self.sheets: list[_Sheet] = []
        for path, fields, _ in parts.elements(main, _IN_A_WORKBOOK):
            if path == "workbook/calcPr":
                self._awaits_calculation = xlsx_formulas.awaits_calculation(fields)
                continue
            if path == "workbook/workbookPr":
                self._epoch = MAC_EPOCH if fields.get("date1904") in _TRUE else self._epoch
                continue
            link = next((value for name, value in fields.items() if name.endswith(":id")), "")
            if link in related and related[link].kind == "worksheet":
                allowance.spend("its sheets come to", values=_VALUES_PER_SHEET)
                is_visible = fields.get("state", "visible") == "visible"
                self.sheets.append(_Sheet(fields["name"][:200], related[link].part, is_visible))
        of_kind = dict(related.values())
        self._strings = self._read_strings(of_kind.get("sharedStrings", "xl/sharedStrings.xml"))
        self._formats = self._read_formats(of_kind.get("styles", "xl/styles.xml"))

    def read(self, sheet: _Sheet, last_row: int | None = None) -> _Content:
        content, number, column = _Content(), 0, 0
        in_row: list[tuple[int | None, int, str]] = []
        stored, formula = "", None
        # By column, the last row that an array formula fills. Only its first cell names it.
        arrays: dict[int, int] = {}
        for path, fields, text in self._parts.elements(sheet.part, _IN_A_SHEET):
            if path == "row/c":
                own_row, column = _position(fields.get("r"), column)
                row = own_row or number + 1
                is_formula = formula is not None or row <= arrays.get(column, 0)
                if (cell := self._cell(sheet, fields, stored, is_formula)) is not None:
                    if formula and xlsx_formulas.adds_up_column(formula, row, column):
                        cell = as_total(cell)
                    in_row.append((own_row, column, cell))
                stored, formula = "", None
            elif path == "c/f":
                formula = text
                if fields.get("t") == "array":
                    left, _, right, bottom = range_boundaries(fields.get("ref", "A1")[:100])
                    columns = range(left or 1, (right or 0) + 1)
                    self._allowance.spend("its array formulas come to", values=len(columns) // 8)
                    arrays.update(dict.fromkeys(columns, bottom or 0))
            elif path == "c/v":
                stored = stored or text
            elif path == "sheetData/row":
                number, column = int(float(fields.get("r", number + 1))), 0
                if last_row and number > last_row:
                    break
                if fields.get("hidden") in _TRUE:
                    content.hidden.add(number)
                for own_row, at, cell in in_row:
                    if not 1 <= (row := own_row or number) <= _LAST_ROW:
                        raise ValueError(f"a sheet has no row {row}")
                    if at > _LAST_COLUMN:
                        raise ValueError(f"a sheet has no column {at}")
                    content.rows.setdefault(row, {})[at] = cell
                in_row.clear()
            elif path == "mergeCells/mergeCell":
                content.merged.append(fields["ref"][:100])
            else:
                stored = short_enough(sheet.part, stored + text)
        return content

    def _cell(
        self, sheet: _Sheet, fields: dict[str, str], stored: str, is_formula: bool
    ) -> str | None:
        kind = fields.get("t", "n")
        if is_formula and (
            (not stored and kind == "n")
            or (self._awaits_calculation and kind != "s" and stored in _NO_RESULTS)
        ):
            return xlsx_formulas.NEVER_CALCULATED
        if not stored:
            return None
        if kind == "s":
            return self._strings[int(stored)] or None
        if kind == "b":
            return xlsx_cells.boolean_cell(stored)
        if kind == "e":
            return xlsx_cells.error_cell(stored[:100])
        if kind not in ("n", "d"):
            return self._text(sheet.part, stored)
        style = int(fields.get("s") or 0)
        shown_as = self._formats[style] if 0 <= style < len(self._formats) else "General"
        if kind == "d":
            return xlsx_cells.iso_date_cell(stored, shown_as)
        text = xlsx_cells.number_cell(stored, shown_as, self._epoch)
        # Its format and its exponent can each make a number long.
        self._allowance.spend(f"the numbers in {sheet.part} come to", values=1 + len(text) // 32)
        return text

    def _text(self, part: str, stored: str) -> str:
        return self._parts.kept(part, unescape(stored) if "_x" in stored else stored)

    def _read_strings(self, part: str) -> list[str]:
        strings, so_far = [], ""
        for path, _, text in self._parts.elements(part, {"si/t", "r/t", "sst/si"}):
            if path == "sst/si":
                strings.append(self._text(part, so_far))
                so_far = ""
            else:
                so_far = short_enough(part, so_far + text)
        return strings

    def _read_formats(self, part: str) -> list[str]:
        """The number format of each style."""
        codes, of_styles = dict(xlsx_cells.FORMATS_BY_ID), []
        for path, fields, _ in self._parts.elements(part, {"numFmts/numFmt", "cellXfs/xf"}):
            number = int(fields.get("numFmtId", 0))
            if path == "cellXfs/xf":
                of_styles.append(number)
            else:
                code = fields["formatCode"][: xlsx_cells.FORMAT_CHARS + 1]
                codes[number] = self._parts.kept(part, code)
        return [codes.get(number, "General") for number in of_styles]


def _position(reference: str | None, column_before: int) -> tuple[int | None, int]:
    """A cell that gives no reference follows the one before it, in its row."""
    if not reference:
        return None, column_before + 1
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]), column_index_from_string(letters)
