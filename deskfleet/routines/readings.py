"""Where a page showed a text that several rows went on to type or to report."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from deskfleet.routines.explaining import literal_of, outlines, places_of
from deskfleet.routines.formats import is_rewriting, writings
from deskfleet.routines.templates import PATTERNS, RowValues, is_of_row, read, readable_lines
from deskfleet.schema.lesson import PageView
from deskfleet.schema.routine import PageReading, Slot, Template

_HOLES = {
    # Of two that cover the same characters, the later is kept.
    "digits": re.compile(PATTERNS["digits"]),
    "word": re.compile(PATTERNS["word"]),
    "cell": re.compile(r"(?:(?<=: )|(?<=\t)|^(?=.*\t))[^\t]+"),
}
_SHORT_CHARS = 2
_MOST_LINES = 60
_MOST_READINGS = 4
_ANY_CELL: Template = (Slot(kind="any", format="cell"),)

Sighting = tuple[PageView, RowValues, str]
"""A row's page and values, and the text to be explained."""


def _is_within(value: str, text: str) -> bool:
    written = {each for name, each in writings(value).items() if not name or is_rewriting(name)}
    return any(any(True for _ in places_of(each, text)) for each in written if each.strip())


def lines_to_read(sightings: Sequence[Sighting]) -> list[tuple[int, Template]]:
    """The lines whose hole is within the text in every row, each with how well it is anchored."""
    view, values, text = sightings[0]
    found = {}
    for line, template in islice(_candidates(view, values, text), _MOST_LINES):
        got = [read(PageReading(name="", line=template), v, row) for v, row, _ in sightings]
        if all(g and _is_within(g[1], t) for g, (_, _, t) in zip(got, sightings, strict=True)):
            # A count of records can equal the newest one's number for a long time.
            is_labelled = line in view.alerts or line in view.headings or line not in view.lines
            is_code = not any(each[1].isdigit() for each in got if each)
            found[template] = int(is_of_row(template) or is_labelled or is_code)
    best = sorted(found, key=found.__getitem__, reverse=True)[:_MOST_READINGS]
    return [(found[template], template) for template in best]


def _candidates(view: PageView, values: RowValues, text: str) -> Iterator[tuple[str, Template]]:
    cells = [cell for cell in values.cells.values() if len(cell) > _SHORT_CHARS]
    written = {each for cell in values.cells.values() for each in writings(cell).values()}
    for line in readable_lines(view):
        own = {at + n for cell in cells for at in places_of(cell, line) for n in range(len(cell))}
        holes = {h.span(): (kind, h) for kind, each in _HOLES.items() for h in each.finditer(line)}
        for kind, hole in holes.values():
            value = hole[0]
            is_rows_own = hole.start() in own or (value in written and not value.isdigit())
            is_value = kind == "cell" or re.search(r"\d", value)
            if is_value and not is_rows_own and _is_within(value, text):
                for template in _around(line, hole, Slot(kind="hole", format=kind), values):
                    yield line, template


def _around(line: str, hole: re.Match[str], slot: Slot, values: RowValues) -> Iterator[Template]:
    """The line as the row explains it, and as it stands: a short cell may be there by luck."""
    *cells_before, before = line[: hole.start()].split("\t")
    after, *cells_after = line[hole.end() :].split("\t")
    is_pair = len(cells_before) == 1 and not cells_after

    for pick in (0, -1):

        def outline(text: str, pick: int = pick) -> Template:
            return outlines(text, values, loose=True)[pick]

        def other(cell: str) -> Template:
            """Of a table's other cells, only a label and this row's longer values say anything."""
            known = outline(cell)
            is_cell = cell in values.cells.values() and len(cell) > _SHORT_CHARS
            return known if is_pair or is_cell else _ANY_CELL

        template: Template = (
            *(part for cell in cells_before for part in (*other(cell), "\t")),
            *(*outline(before), slot, *outline(after)),
            *(part for cell in cells_after for part in ("\t", *other(cell))),
        )
        is_named = re.search(r"[^\W\d]", literal_of(template)) and (is_pair or "\t" not in line)
        if is_of_row(template) or is_named:
            yield template
