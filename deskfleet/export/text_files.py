"""Writes a table as CSV or JSON Lines, neither of which has a limit."""

import codecs
import csv
import json
import re
from collections import Counter
from itertools import chain
from typing import IO, Any

from deskfleet.export.cells import CELL_CHARS, SHEET_ROWS, as_text, fits_a_cell, quoted
from deskfleet.export.tables import ExportTable

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)*")
_GAINED_APOSTROPHE = (
    "An apostrophe was put in front of {cells}, so that no spreadsheet runs {it} as a formula "
    "({where}). Neither xlsx nor exact CSV (--exact) adds one."
)
_TOO_LONG = (
    f"Excel would cut {{cells}} of over {CELL_CHARS:,} characters ({{where}}). "
    "This file has all of the text, and so does xlsx."
)


def write_json_lines(table: ExportTable, file: IO[bytes]) -> None:
    for row in table.rows():
        file.write(f"{json.dumps(dict(zip(table.columns, row, strict=True)))}\n".encode())


def write_csv(table: ExportTable, file: IO[bytes], *, exact: bool) -> list[str]:
    """Gives notes. The exact form is for programs, and any other for a spreadsheet."""
    # Without the byte-order mark, Excel reads the file in a local encoding.
    text_file = codecs.getwriter("utf-8" if exact else "utf-8-sig")(file, "backslashreplace")
    # Unquoted, `a;=1+1` would be two cells to a spreadsheet that splits at semicolons.
    writer = csv.writer(text_file, quoting=csv.QUOTE_ALL)
    rows = chain([table.columns], table.rows())
    if exact:
        writer.writerows(map(as_text, row) for row in rows)
        return []

    counts: Counter[str] = Counter()
    first: dict[str, str] = {}

    def note(kind: str, line: int, column: str) -> None:
        counts[kind] += 1
        first.setdefault(kind, f"row {line:,}, column {quoted(column)}")

    def guarded(value: Any, line: int, column: str) -> str:
        text = as_text(value)
        if not fits_a_cell(text):
            note(_TOO_LONG, line, column)
        if not _FORMULA.match(text) or isinstance(value, int | float) or _NUMBER.fullmatch(text):
            return text
        note(_GAINED_APOSTROPHE, line, column)
        return f"'{text}"

    for line, row in enumerate(rows, 1):
        cells = zip(row, table.columns, strict=True)
        writer.writerow([guarded(value, line, column) for value, column in cells])
    notes = [
        kind.format(cells="1 cell", it="it", where=first[kind])
        if count == 1
        else kind.format(cells=f"{count:,} cells", it="one", where=f"first in {first[kind]}")
        for kind, count in counts.items()
    ]
    if table.count >= SHEET_ROWS:
        notes.append(f"Excel would show only the first {SHEET_ROWS:,} rows. xlsx has them all.")
    return notes
