"""Exports results beside the rows that they came from. Nothing is cut, and no cell is a formula.

`tables` takes the results in, and lays them out: one table with a row for each result, and one for
each list in `output`, which `output_lists` finds. `cells` has the values that they hold.
`text_files` and `workbook` write them, and say in notes what a reader of the file should know.
"""

from enum import StrEnum
from typing import IO, NamedTuple

from deskfleet.export.tables import ExportError, ResultTables
from deskfleet.export.text_files import write_csv, write_json_lines

__all__ = ["Export", "ExportError", "Format", "Written"]


class Format(StrEnum):
    CSV = "csv"
    XLSX = "xlsx"
    JSONL = "jsonl"

    @property
    def media_type(self) -> str:
        return {
            Format.CSV: "text/csv; charset=utf-8",
            Format.XLSX: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Format.JSONL: "application/jsonl",
        }[self]


class Written(NamedTuple):
    rows: int
    """Of the first table."""
    notes: list[str]


class Export(ResultTables):
    """Takes results in order with `add`, and then writes a file."""

    def __init__(self, kind: Format, *, only_list: str | None = None, exact: bool = False) -> None:
        super().__init__(only_list, exact=exact, as_json=kind == Format.JSONL)
        self._kind = kind

    def write(self, file: IO[bytes]) -> Written:
        """Raises ExportError, before it writes anything."""
        first, *lists = self.tables()
        if self._kind == Format.XLSX:
            # Imported late: it is slow to load.
            from deskfleet.export.workbook import write_workbook

            notes = write_workbook([first, *lists], file)
        elif self._kind == Format.CSV:
            notes = first.notes + write_csv(first, file, exact=self.exact)
        else:
            write_json_lines(first, file)
            notes = first.notes
        return Written(first.count, notes)
