"""Reads a CSV or TSV file, detecting its delimiter."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice

from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.sheets.header_row import NumberedRow, Table, find_header
from deskfleet.taskfiles.validation import TaskFileError


def read_csv(text: str, suffix: str, wanted: Collection[str], allowance: Allowance) -> Table:
    """The delimiter is the one that makes a header with the wanted columns appear."""
    if "\0" in text:
        raise TaskFileError("is not text in this encoding; save it as UTF-8, or use --encoding")
    found = {
        delimiter: header
        for delimiter in ("\t,;|" if suffix != ".csv" else ",;\t|")
        if (header := find_header(_split(text, delimiter, strict=False), wanted, allowance))
    }
    if not found:
        raise TaskFileError("is empty")
    delimiter, header = max(
        found.items(), key=lambda each: (each[1].matches, each[1].fits, len(each[1].cells))
    )
    # Values keep their spaces, unless the header shows that the file was padded to line up.
    padded = len(header.cells) > 1 and (
        all(cell.startswith(" ") for cell in header.cells[1:])
        or all(cell.endswith(" ") for cell in header.cells[:-1])
    )
    lines = _split(text, delimiter, strict=not padded, padded=padded)
    _, cells = next(islice(lines, header.number - 1, None))
    return Table([cell.strip() for cell in cells], lines)


def _split(
    text: str, delimiter: str, *, strict: bool, padded: bool = False
) -> Iterator[NumberedRow]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, strict=strict, skipinitialspace=padded
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if padded and any("\n" in cell for cell in cells):
                raise csv.Error("a quote runs past the end of the line")
            yield number, [cell.strip() for cell in cells] if padded else cells
    except csv.Error as error:
        if strict or padded:
            raise TaskFileError(
                f"row {number + 1}: a quote is not closed, or a cell is too long ({error})"
            ) from None
