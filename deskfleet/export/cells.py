"""What a table holds: JSON values, times, and the two kinds of text that a workbook can type."""

import json
from datetime import datetime
from typing import Any, NamedTuple

CELL_CHARS = 32_767
SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
"""Excel's limits."""
_QUOTED_CHARS = 40


class SheetCell(NamedTuple):
    """A cell of the user's workbook that is not text: how it was read, and its `TypedCell`."""

    text: str
    type: str
    value: str
    format: str


class OutputText(str):
    """Text within `output`. JSON has no dates, so it may stand for one."""

    __slots__ = ()


def as_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return str(value)
        case SheetCell():
            return value.text
        case datetime():
            return value.isoformat(timespec="seconds")
    return json.dumps(value, ensure_ascii=False)


def fits_a_cell(text: str) -> bool:
    """Excel counts in UTF-16, where an emoji is two characters."""
    return len(text) <= CELL_CHARS // 2 or (
        len(text.encode("utf-16-le", "surrogatepass")) <= 2 * CELL_CHARS
    )


def quoted(name: str) -> str:
    """For a note, which has to fit an HTTP header and be safe on a terminal."""
    return repr(name if len(name) <= _QUOTED_CHARS else f"{name[:_QUOTED_CHARS]}…")
