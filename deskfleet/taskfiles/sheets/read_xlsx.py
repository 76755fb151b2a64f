"""Reads a sheet of an xlsx workbook, each cell as the text that its author typed."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from openpyxl import Workbook, load_workbook
from openpyxl.utils.escape import unescape

from deskfleet import limits
from deskfleet.taskfiles.sheets.header_row import NumberedRow, Table, UnreadableCell, find_header
from deskfleet.taskfiles.validation import TaskFileError

_UNPACKED_BYTES = 256 * limits.MIB
_CELLS = 10_000_000


def read_xlsx(data: bytes, sheet_name: str | None, wanted: Collection[str]) -> Table:
    book = _open(data, computed=False)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if sheet_name is not None:
        sheets = [s for s in book.worksheets if s.title.casefold() == sheet_name.casefold()]
        if not sheets:
            raise TaskFileError(f"has no sheet {sheet_name!r}, only {', '.join(book.sheetnames)}")
    headers = {s: header for s in sheets if (header := find_header(_lines(s, s), wanted))}
    if not headers:
        raise TaskFileError("is empty")
    most = max(header.matches for header in headers.values())
    sheet, *others = [sheet for sheet, header in headers.items() if header.matches == most]
    if others and most:
        names = ", ".join(repr(each.title) for each in (sheet, *others))
        raise TaskFileError(f"the sheets {names} all have these columns; choose one with --sheet")

    if sheet.max_row * sheet.max_column > _CELLS:
        raise TaskFileError(
            f"the sheet spans {sheet.dimensions}, over {_CELLS:,} cells; copy the data to a new one"
        )
    has_formulas = any(cell.data_type == "f" for row in sheet.iter_rows() for cell in row)
    computed = _open(data, computed=True)[sheet.title] if has_formulas else sheet
    lines = list(_lines(sheet, computed))
    for merged in sheet.merged_cells.ranges:
        # A value that spans several rows belongs to each of them.
        if merged.min_row > headers[sheet].number:
            for _, cells in lines[merged.min_row : merged.max_row]:
                cells[merged.min_col - 1] = lines[merged.min_row - 1][1][merged.min_col - 1]
    (_, names_row), *below = lines[headers[sheet].number - 1 :]
    for number, cells in below:
        if sheet.row_dimensions[number].hidden and any(cells):
            raise TaskFileError(
                f"row {number} is hidden or filtered out; show it or delete it, "
                "so that the rows you see are the rows that run"
            )
    return Table([name.strip() for name in names_row], below)


def _open(data: bytes, *, computed: bool) -> Workbook:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= _UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):
                return load_workbook(io.BytesIO(data), data_only=computed, keep_links=False)
    # A damaged workbook can fail anywhere in the zip, XML and openpyxl layers.
    except Exception as error:
        raise TaskFileError(
            f"is not an xlsx workbook, or is damaged or locked with a password ({error})"
        ) from None
    raise TaskFileError(f"unpacks to over {_UNPACKED_BYTES // limits.MIB} MiB; save it as CSV")


def _lines(sheet: Any, computed: Any) -> Iterator[NumberedRow]:
    for number, row in enumerate(sheet.iter_rows(), 1):
        yield number, [_cell_text(cell, computed) for cell in row]


def _cell_text(cell: Any, computed: Any) -> str:
    if cell.data_type == "f":
        cell = computed[cell.coordinate]
        if cell.data_type == "f" or (cell.value is None and cell.data_type == "n"):
            why = "its formula was never calculated; open the workbook in a spreadsheet and save it"
            return UnreadableCell("", why)
    if cell.data_type == "e":
        return UnreadableCell(cell.value, f"it holds the error {cell.value}")
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number_text(value, cell.number_format)
        case datetime() if value.time() == time() and "h" not in cell.number_format.lower():
            return value.date().isoformat()
        case datetime():
            return f"{value.date()} {_time_text(value.time(), cell.number_format)}"
        case date():
            return value.isoformat()
        case time():
            return _time_text(value, cell.number_format)
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(unescape(str(value)))


def _time_text(value: time, shown_as: str) -> str:
    return value.isoformat("seconds" if value.second or "s" in shown_as.lower() else "minutes")


def _number_text(value: float, shown_as: str) -> str:
    """Every digit that is stored, and the zeros that the cell's format adds. Nothing is rounded."""
    # A spreadsheet keeps 15 digits; the rest of a float is noise.
    number = Decimal(f"{value:.15g}")
    if not number.is_finite() or abs(number) >= 10**15:
        why = "a spreadsheet drops digits from a number this long; format the column as text"
        return UnreadableCell(str(value), why)
    pattern = re.sub(r'"[^"]*"|\[[^\]]*\]|[_*].', "", shown_as).replace("\\", "").split(";")[0]
    if "%" in pattern:
        number = (number * 100).normalize()
    whole, _, fraction = f"{abs(number):f}".partition(".")
    if re.fullmatch(r"0+([- ]0+)+", pattern) and not fraction and len(whole) <= pattern.count("0"):
        digits = iter(whole.zfill(pattern.count("0")))
        whole = "".join(next(digits) if mark == "0" else mark for mark in pattern)
    elif "E" not in pattern.upper() and (zeros := re.search(r"(0+)(?:\.(0*))?", pattern)):
        whole, fraction = whole.zfill(len(zeros[1])), fraction.ljust(len(zeros[2] or ""), "0")
    return "-" * (number < 0) + whole + f".{fraction}" * bool(fraction) + "%" * ("%" in pattern)
