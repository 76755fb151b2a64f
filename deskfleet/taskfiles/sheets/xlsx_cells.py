"""Turns the number or the date that a workbook stores into the text that its author typed."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601, to_excel

from deskfleet.taskfiles.sheets.cells import SavedCell, WorkbookCell
from deskfleet.taskfiles.sheets.number_formats import number_text

# Excel allows 255.
FORMAT_CHARS = 1000
FORMATS_BY_ID = {
    **BUILTIN_FORMATS,
    # openpyxl lacks the East Asian dates and times, and the semicolons of Accounting.
    **dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd"),
    32: "h:mm",
    33: "h:mm:ss",
    44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)',
}


def error_cell(error: str) -> WorkbookCell:
    return WorkbookCell(error, problem=f"it holds the error {error:.60}")


def boolean_cell(stored: str) -> WorkbookCell:
    is_true = stored == "true" or (stored != "false" and bool(int(stored)))
    return WorkbookCell(str(is_true).upper(), SavedCell("boolean", str(int(is_true))))


def number_cell(stored: str, shown_as: str, epoch: datetime) -> WorkbookCell:
    if len(shown_as) > FORMAT_CHARS:
        problem = f"its number format is over {FORMAT_CHARS:,} characters long"
        return WorkbookCell(stored, problem=problem)
    value = float(stored)
    if _kind_of_format(shown_as)[0]:
        return _date_cell(value, shown_as, epoch)
    if not abs(value) < 1e15:
        return WorkbookCell(
            stored if stored.lstrip("-").isdigit() else str(value),
            SavedCell("number", _digits(value), shown_as) if abs(value) < float("inf") else None,
            problem="a spreadsheet drops digits from a number this long; format the column as text",
        )
    return _number_cell(value, shown_as)


def iso_date_cell(stored: str, shown_as: str) -> WorkbookCell | None:
    value = from_ISO8601(stored)
    if value is None:
        return None
    if len(shown_as) > FORMAT_CHARS or not _kind_of_format(shown_as)[0]:
        usual = {datetime: "yyyy-mm-dd h:mm", date: "yyyy-mm-dd", time: "h:mm"}
        shown_as = usual.get(type(value), "[h]:mm:ss")
    days = float(to_excel(value))  # type: ignore[no-untyped-call]
    return _date_cell(days, shown_as, WINDOWS_EPOCH)


@lru_cache(maxsize=256)
def _kind_of_format(shown_as: str) -> tuple[bool, bool]:
    return is_date_format(shown_as), is_timedelta_format(shown_as)


def _digits(value: float) -> str:
    return repr(value).removesuffix(".0")


@lru_cache(maxsize=1024)
def _number_cell(value: float, shown_as: str) -> WorkbookCell:
    stored = SavedCell("number", _digits(value), shown_as)
    # A spreadsheet keeps 15 digits; the rest of a float is noise.
    number = Decimal(f"{value:.15g}")
    try:
        text, rounded = number_text(number, shown_as)
    except (ArithmeticError, LookupError, ValueError):
        problem = f"its number format {shown_as!r:.60} cannot be applied; choose a simpler one"
        return WorkbookCell(f"{number:f}", stored, problem=problem)
    return WorkbookCell(text, stored, rounded=rounded)


def _date_cell(days: float, shown_as: str, epoch: datetime) -> WorkbookCell:
    try:
        value = from_excel(days, epoch, timedelta=_kind_of_format(shown_as)[1])
    except (OverflowError, ValueError):
        return error_cell("#VALUE!")
    if not isinstance(value, datetime):
        return WorkbookCell(_time_text(value, shown_as), SavedCell("date", _digits(days), shown_as))
    if epoch == MAC_EPOCH:
        days += (MAC_EPOCH - WINDOWS_EPOCH).days
    stored, day = SavedCell("date", _digits(days), shown_as), value.date().isoformat()
    shows_time = "h" in shown_as.lower() or ":" in shown_as
    if value.time() == time() and not shows_time:
        return WorkbookCell(day, stored)
    text = f"{day} {_time_text(value.time(), shown_as)}"
    return WorkbookCell(text, stored, rounded=None if shows_time else day)


def _time_text(value: time | timedelta, shown_as: str) -> str:
    if isinstance(value, time):
        return value.isoformat("seconds" if value.second or "s" in shown_as.lower() else "minutes")
    minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
    return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
