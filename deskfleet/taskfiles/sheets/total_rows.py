"""Tells a row that sums up the others from a row of data: by its formula, label or arithmetic."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from deskfleet.taskfiles.sheets.cells import WorkbookCell

_WORD = (
    r"(?:(?:grand|sub|sous)[- ]?)?tota(?:ls?|le|lt|al|ux|les)|sum|summ[ae]|somme|suma|soma"
    r"|(?:gesamt|zwischen|end)summe|gesamt(?:betrag|ergebnis)?|insgesamt|(?:eind|sub)totaal"
    r"|total (?:général|general|geral)|i alt|yhteensä|razem|celkem|összesen|(?:genel )?toplam"
    r"|итого?|всего|合計|合计|総計|总计|總計|小計|小计|합계|소계|المجموع"
)
_LABEL = re.compile(rf"\W*(?:{_WORD})\W*", re.IGNORECASE)
# pandas calls its total `All`.
_IN_A_LABEL = re.compile(rf"\b(?:{_WORD})\b|^all$", re.IGNORECASE)
_LABEL_CHARS = 80
_AMOUNT = re.compile(
    r"(?P<before>[^\w.,]*(?:[A-Z]{3} )?[^\w.,]*)(?P<whole>\d[\d.,'\u2019\s]*?)"
    r"(?:[.,](?P<cents>\d{1,2}|\d{4,}))?(?P<after>[^\w.,%]*(?:[A-Z]{3}|kr|zł)?)"
)
_AMOUNT_CHARS = 30
_COLUMNS = 100
# With fewer numbers above it, the last is often their sum by chance.
_BEYOND_CHANCE = 5


@dataclass(slots=True)
class _Column:
    filled: int = 0
    terms: int = 0
    """Its numbers that are not zero."""
    total: float = 0
    last: float | None = None

    def adds_up_to(self, number: float) -> bool:
        # Each term may have been rounded to cents.
        slack = 0.001 if number.is_integer() else 0.006 * min(self.terms + 1, 10)
        return self.terms > 0 and abs(self.total - number) < slack


class TotalRows:
    """Is shown each row in turn."""

    def __init__(self, headers: Sequence[str]) -> None:
        self._headers = headers
        self._columns = [_Column() for _ in headers[:_COLUMNS]]
        self._rows = 0
        self.if_last: str | None = None
        """Why the latest row looks like a total, should no other follow."""

    def why(self, cells: Sequence[str], texts: Sequence[str]) -> str | None:
        """Why this row looks like a total. `texts` are its `cells`, trimmed."""
        filled = {at: text for at, text in enumerate(texts[: len(self._columns)]) if text}
        numbers = {at: n for at, text in filled.items() if (n := _amount(text)) is not None}
        why = self._by_formula(cells) or self._by_content(filled, numbers)
        self._rows += 1
        for at in filled:
            column = self._columns[at]
            column.filled += 1
            column.last = numbers.get(at)
            if column.last:
                column.terms += 1
                column.total += column.last
        return why

    def _by_formula(self, cells: Sequence[str]) -> str | None:
        for header, cell in zip(self._headers[:_COLUMNS], cells, strict=False):
            if isinstance(cell, WorkbookCell) and cell.adds_up_column:
                return f"its formula adds up the column {header!r:.60}"
        return None

    def _by_content(self, filled: dict[int, str], numbers: dict[int, float]) -> str | None:
        words = [text for at, text in filled.items() if at not in numbers]
        labels = [text for text in words if len(text) <= _LABEL_CHARS and _IN_A_LABEL.search(text)]
        if labels and labels[0] is next(iter(filled.values())) and _LABEL.fullmatch(labels[0]):
            return f"it starts with {labels[0]!r}"
        sums = [
            at
            for at, number in numbers.items()
            # In a column that counts the rows, 3 follows 1 and 2.
            if self._columns[at].adds_up_to(number) and (at or self._columns[at].last != number - 1)
        ]
        has_gap = (bool(labels) or not words) and any(
            at not in filled and column.filled > 0.8 * self._rows
            for at, column in enumerate(self._columns)
        )
        self.if_last = f"it says {labels[0]!r}, and is incomplete" if labels and has_gap else None
        for at in sums:
            why = f"{filled[at]} is the sum of the column {self._headers[at]!r:.60} above it"
            terms = self._columns[at].terms
            # In a wide row of numbers, one is often a sum by chance.
            is_mostly_sums = 2 * len(sums) >= sum(map(bool, numbers.values()))
            if (has_gap and (labels or is_mostly_sums)) or (labels and terms > 1):
                return why
            # Small counts add up by chance.
            if labels or (terms >= _BEYOND_CHANCE and abs(numbers[at]) > 4 * terms):
                self.if_last = why
        if has_gap and len(filled) == 1 and not words and 0 not in filled:
            (number,) = numbers.values()
            if number == self._rows:
                return f"it holds only {self._rows}, the number of rows above it"
            self.if_last = f"it holds only the number {next(iter(filled.values()))}"
        return None


def _amount(text: str) -> float | None:
    """Only to compare sums, so `1.234` may be misread if the rest of its column is too."""
    if len(text) > _AMOUNT_CHARS:
        return None
    if text.isdecimal():
        return float(text)
    found = _AMOUNT.fullmatch(text)
    if not found:
        return None
    number = float(f"{''.join(filter(str.isdecimal, found['whole']))}.{found['cents'] or 0}")
    return -number if re.search("[-(\u2212]", found["before"] + found["after"]) else number
