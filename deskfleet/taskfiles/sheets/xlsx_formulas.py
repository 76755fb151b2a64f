"""What a cell's formula tells: whether its saved result is real, and whether it is a total."""

import re
from collections.abc import Mapping

from openpyxl.utils.cell import get_column_letter

from deskfleet.taskfiles.sheets.cells import WorkbookCell

NEVER_CALCULATED = WorkbookCell(
    "",
    problem="its formula was never calculated; open the workbook in a spreadsheet and save it "
    "(in LibreOffice, first press Ctrl+Shift+F9)",
)
_TOTAL = re.compile(
    r"[=+]*(?:ROUND\()?(?:_XLFN\.)?(?:SUM\(|(?:SUBTOTAL|AGGREGATE)\((?:\d+,)+)"
    r"(?:(?P<left>[A-Z]+)(?P<top>\d+):(?P<right>[A-Z]+)(?P<bottom>\d+)|[\w.]*\[[^\[\]@]+\])"
    r"\)(?:,\d+\))?"
)
_FORMULA_CHARS = 300


def awaits_calculation(settings: Mapping[str, str]) -> bool:
    """From `calcPr`. A program that cannot calculate saves 0, and leaves the work to the reader."""
    return settings.get("fullCalcOnLoad") in ("1", "true") or any(
        settings.get(name) in ("0", "false") for name in ("calcOnSave", "calcCompleted")
    )


def adds_up_column(formula: str, row: int, column: int) -> bool:
    """Not so a sum across the row, a running total of another column, or a share of a total."""
    found = _TOTAL.fullmatch(formula[:_FORMULA_CHARS].upper().replace("$", "").replace(" ", ""))
    if not found:
        return False
    if not found["left"]:
        # A table's totals row. A plain SUM of a table's column may stand in every row.
        return "SUBTOTAL" in found[0]
    is_own_column = found["left"] == found["right"] == get_column_letter(column)
    return is_own_column and not int(found["top"]) <= row <= int(found["bottom"])
