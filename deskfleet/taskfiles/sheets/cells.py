"""A cell is its text. A workbook's cell may know more, and `WorkbookCell` carries that along."""

from typing import Literal, NamedTuple


class SavedCell(NamedTuple):
    """The fields of a `TypedCell`."""

    type: Literal["number", "date", "boolean"]
    value: str
    format: str = "General"


class WorkbookCell(str):
    __slots__ = ("adds_up_column", "problem", "rounded", "stored")

    stored: SavedCell | None
    rounded: str | None
    """What the sheet shows, where that is less than the cell holds."""
    problem: str | None
    """Why it must not be entered anywhere, as with `#REF!`."""
    adds_up_column: bool
    """Its formula is the total of other rows."""

    def __new__(
        cls,
        text: str,
        stored: SavedCell | None = None,
        *,
        rounded: str | None = None,
        problem: str | None = None,
        adds_up_column: bool = False,
    ) -> "WorkbookCell":
        cell = super().__new__(cls, text)
        cell.stored, cell.rounded, cell.problem = stored, rounded, problem
        cell.adds_up_column = adds_up_column
        return cell


def as_total(cell: str) -> WorkbookCell:
    known = cell if isinstance(cell, WorkbookCell) else WorkbookCell(cell)
    return WorkbookCell(
        cell, known.stored, rounded=known.rounded, problem=known.problem, adds_up_column=True
    )
