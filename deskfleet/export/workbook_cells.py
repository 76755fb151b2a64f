"""Decides what a value is in a workbook: a number, a date, a boolean or text, and its format."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from deskfleet.export.cells import OutputText, SheetCell, as_text

GENERAL = "General"
_TEXT = "@"
# In the General format, LibreOffice may show 1 and 0.
_BOOLEAN = '"TRUE";"TRUE";"FALSE"'
_DATE = "yyyy-mm-dd"
_DATE_AND_TIME = "yyyy-mm-dd hh:mm:ss"
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
# Excel takes 1900 for a leap year, so spreadsheets disagree about earlier days.
_FIRST_SURE_DAY = datetime(1900, 3, 1, tzinfo=UTC)
_LAST_DAY = (datetime(9999, 12, 31, tzinfo=UTC) - _DAY_ZERO).days
_DIGITS_KEPT = 15
_GENERAL_BELOW = 10**8
"""From here on the General format may round cents away, or show an exponent."""
_TEXT_FORMAT_CHARS = 255
"""Some versions of Excel show longer text in that format as ###."""

_DECIMAL = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
# A time in another zone than UTC stays text, since a cell has no zone.
_ISO_DATE = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.0+)?)?)(?:Z|\+00:00)?)?", re.ASCII
)
_CONVERTED_IF_EDITED = re.compile(r"\s*[0-9=+\-@]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_TO_ESCAPE = re.compile(f"{_NOT_IN_XML.pattern}|_(?=x[0-9a-fA-F]{{4}})")


class Cell(NamedTuple):
    type: Literal["n", "b", "s"]
    """As the file has it. A date is a number with a date's format."""
    value: str
    format: str = GENERAL


def cell_of(value: Any) -> Cell:
    match value:
        case SheetCell():
            return _as_it_came(value) or text_cell(value.text)
        case OutputText():
            return _date_in(value) or text_cell(str(value))
        case bool():
            return Cell("b", str(int(value)), _BOOLEAN)
        case int() | float() if abs(value) < _GENERAL_BELOW:
            return Cell("n", repr(value))
        case int() | float() if abs(value) < 10**_DIGITS_KEPT:
            decimals = repr(value).partition(".")[2].rstrip("0")
            return Cell("n", repr(value), f"0.{'0' * len(decimals)}".rstrip("."))
        case datetime():
            return _date(value, _DATE_AND_TIME)
    return text_cell(as_text(value))


def text_cell(text: str) -> Cell:
    stays_text = len(text) <= _TEXT_FORMAT_CHARS and _CONVERTED_IF_EDITED.match(text)
    return Cell("s", text, _TEXT if stays_text else GENERAL)


def escaped(text: str) -> str:
    """The file's own way to hold control characters, which openpyxl leaves to its caller."""
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def width_of(value: Any) -> int:
    """In characters, and on the safe side: a number that does not fit is shown as ###."""
    cell = cell_of(value)
    if cell.type != "n":
        return len(as_text(value))
    shown = re.sub(r"\[\$([^-\]]*)[^]]*\]|\[[^]]*\]|[\\\"]", r"\1", cell.format.partition(";")[0])
    if cell.format in (_DATE, _DATE_AND_TIME):
        return len(shown)
    names_of_days_and_months = 5 * len(re.findall("dddd|mmmm", shown, re.IGNORECASE))
    digits = len(as_text(value)) * 4 // 3 + len(re.sub("[0#,.]|General", "", shown))
    return max(digits if "y" not in shown else 10, len(shown) + names_of_days_and_months) + 2


def _as_it_came(cell: SheetCell) -> Cell | None:
    """None where a spreadsheet would show something else, or refuse the file."""
    if not _DECIMAL.fullmatch(cell.value) or _NOT_IN_XML.search(cell.format):
        return None
    number, style = Decimal(cell.value), cell.format or GENERAL
    if cell.type == "boolean":
        return Cell("b", str(int(bool(number))), style)
    if cell.type == "date":
        style = _DATE_AND_TIME if style == GENERAL else style
        return Cell("n", cell.value, style) if 0 <= number < _LAST_DAY + 1 else None
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    if number.adjusted() >= 308 or (abs(number) >= 10**_DIGITS_KEPT and digits[_DIGITS_KEPT:]):
        return text_cell(cell.value)
    return Cell("n", cell.value, style)


def _date_in(text: str) -> Cell | None:
    if not (found := _ISO_DATE.fullmatch(text)):
        return None
    day, time = found.groups()
    try:
        moment = datetime.fromisoformat(f"{day}T{time or '00:00'}Z")
    except ValueError:
        return None
    return _date(moment, _DATE_AND_TIME if time else _DATE) if moment >= _FIRST_SURE_DAY else None


def _date(moment: datetime, style: str) -> Cell:
    return Cell("n", repr((moment - _DAY_ZERO) / timedelta(days=1)), style)
