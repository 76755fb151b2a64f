"""Points out cells that may run, but that are empty, or look damaged by a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterator

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SHORT_DATE = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d", re.IGNORECASE)
_DAMAGE = {
    "looks like a long number that a spreadsheet has shortened": r"-?\d(?:[.,]\d+)?E\+\d\d",
    "looks like a long number whose last digits a spreadsheet has made zeros": r"[1-9]\d{14}0+",
    "looks like an empty date": r"0?1/0?0/1900|0?0[/.]0?1[/.]1900|1900-01-00|1899-12-3[01]",
    "looks like a column that was too narrow": "#{4,}",
    "holds a spreadsheet's marks for text, which would be entered too": r"""=".*"|'[+\d][\d ]*""",
    "looks like letters lost to a wrong encoding": r"\?{3,}[? ]*",
}
_DAMAGED = re.compile("|".join(f"({pattern})" for pattern in _DAMAGE.values()))
_MISDECODED = re.compile("\ufffd|[\xc2\xc3][\x80-\xbf\u0178\u2013\u0153\u201e\u2030]|\xe2\u20ac")
_MADE_A_DATE = "looks like a code that a spreadsheet has made a date"
_LOOKED_AT = 200


class DoubtfulCells:
    """Is shown each cell of one column that the job uses."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._counts: Counter[str | int] = Counter()
        """By remark; and for a code of digits, by its length."""
        self._first: dict[str | int, tuple[int, str]] = {}
        self._filled = 0
        self._padded_lengths: set[int] = set()

    def add(self, row: int, text: str) -> None:
        self._filled += bool(text)
        start = text[:_LOOKED_AT]
        if not text:
            self.remark("", row, text)
        elif found := _DAMAGED.fullmatch(start):
            self.remark(list(_DAMAGE)[(found.lastindex or 1) - 1], row, text)
        elif _MISDECODED.search(start):
            self.remark("looks like text that was read in a wrong encoding", row, text)
        elif _SHORT_DATE.fullmatch(start):
            self.remark(_MADE_A_DATE, row, text)
        if start.isdecimal():
            self.remark(len(start), row, text)
            if start.startswith("0") and len(start) > 2:
                self._padded_lengths.add(len(start))

    def remark(self, what: str | int, row: int, text: str) -> None:
        self._counts[what] += 1
        self._first.setdefault(what, (row, text[:_LOOKED_AT]))

    def notes(self) -> Iterator[str]:
        for what, count in self._counts.items():
            row, text = self._first[what]
            rows = f"row {row}" + (f" and {count - 1:,} more" if count > 1 else "")
            if not what:
                yield f"The column {self._name!r} is empty in {rows}."
            elif remark := self._remark(what, count):
                yield f"The column {self._name!r}, in {rows}: {text!r:.60} {remark}."

    def _remark(self, what: str | int, count: int) -> str | None:
        """Some cells are doubtful only beside the rest of their column."""
        if isinstance(what, str):
            return None if what == _MADE_A_DATE and 2 * count > self._filled else what
        longer = [length for length in self._padded_lengths if length > what]
        if longer and what not in self._padded_lengths:
            return f"may have lost leading zeros, since others have {min(longer)} digits"
        return None
