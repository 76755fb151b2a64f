"""Which templates account for every character of what several rows typed or saw.

All that fit equally well are kept. A later row on which they disagree goes to the model, and its
lesson settles it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from deskfleet.routines.formats import is_date_part, is_flag, writings
from deskfleet.routines.templates import ANYTHING, PATTERNS, RowValues, is_of_row, match, slots
from deskfleet.schema.routine import Case, Slot, Template

_MOST_OUTLINES = 200
_OUTLINED_ROWS = 3
_MOST_PIECES = 30
_DATED = re.compile(
    r"\b(20\d\d|\d\d?[./-]\d\d?[./-]\d\d|Q[1-4]|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
    r"|(Jan|Febr)uary|March|April|June|July|August|(Septem|Octo|Novem|Decem)ber)\b"
)
_CHOICES = ("toggle", "select", "radio")
_NUMBER = re.compile(f"({PATTERNS['number']})")


class Sample(NamedTuple):
    """A text as one row had it."""

    text: str
    values: RowValues
    was_set: bool = True


@lru_cache(maxsize=256)
def _slots_by_text(values: RowValues) -> dict[str, list[Slot]]:
    found = defaultdict(list)
    sources = {"column": values.cells, "reading": values.readings, "today": {"": values.today}}
    for kind, named in sources.items():
        for name, value in named.items():
            for format_name, text in writings(value).items():
                if text.strip() and (kind != "today" or format_name.startswith("year first")):
                    slot = {"kind": kind, "name": name, "format": format_name}
                    found[text].append(Slot.model_validate(slot))
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


def places_of(part: str, text: str) -> Iterator[int]:
    """Where it stands by itself, and is not cut out of a word or a number."""

    def joins(at: int) -> bool:
        pair = text[max(at - 1, 0) : at + 1]
        return len(pair) == 2 and (pair.isalpha() or pair.isdigit())

    at = text.find(part)
    while at >= 0:
        if not (joins(at) or joins(at + len(part))):
            yield at
        at = text.find(part, at + 1)


def _pieces(text: str, values: RowValues) -> list[Sequence[str | Slot]]:
    """The text in pieces, each as all that it may be. The longest values are taken first."""
    taken: list[tuple[int, int, list[Slot]]] = []
    for part, found in _slots_by_text(values).items():
        if part in text and (
            found := [s for s in found if part == text or not is_date_part(s.format)]
        ):
            for at in islice(places_of(part, text), _MOST_PIECES):
                if len(taken) < _MOST_PIECES and all(
                    at + len(part) <= start or at >= end for start, end, _ in taken
                ):
                    taken.append((at, at + len(part), found))
    pieces: list[Sequence[str | Slot]] = []
    position = 0
    for start, end, found in sorted(taken, key=lambda each: each[0]):
        pieces += [[text[position:start]], found]
        position = end
    return [each for each in [*pieces, [text[position:]]] if each != [""]]


def outlines(text: str, values: RowValues, *, loose: bool = False) -> list[Template]:
    """With `loose`, any number may stand where one does that the row does not explain."""
    pieces = _pieces(text, values)
    # With many pieces, the product is too large to reach its end: the first is the plainest.
    found = [*islice(product(*pieces), _MOST_OUTLINES), (text,) if text else ()]
    return list(dict.fromkeys(map(_loosened, found) if loose else found))


def _loosened(template: Template) -> Template:
    parts: list[str | Slot] = []
    for part in template:
        for at, piece in enumerate(_NUMBER.split(part) if isinstance(part, str) else [part]):
            parts += [Slot(kind="any", format="number")] if at % 2 else [piece] if piece else []
    return tuple(parts)


def shows_row(text: str, values: RowValues) -> bool:
    pieces = _pieces(text, values)
    return any(isinstance(each, Slot) and each.kind != "today" for p in pieces for each in p)


def literal_of(template: Template) -> str:
    return "".join(part for part in template if isinstance(part, str))


def plainest(fitting: Sequence[Template]) -> list[Template]:
    """Those that leave the least unexplained. A value as it is beats any format of it."""
    least = min((len(literal_of(each)) for each in fitting), default=0)
    best = [each for each in fitting if len(literal_of(each)) == least]

    def is_beaten(template: Template) -> bool:
        return any(
            (*template[:at], part.model_copy(update={"format": ""}), *template[at + 1 :]) in best
            for at, part in enumerate(template)
            if isinstance(part, Slot) and part.format and part.kind in ("column", "reading")
        )

    return [each for each in best if not is_beaten(each)]


def explain(samples: Sequence[Sample], *, loose: bool = False) -> list[Template]:
    # The longest, since an empty cell leaves no trace.
    outlined = sorted(samples, key=lambda each: -len(each.text))[:_OUTLINED_ROWS]
    found = dict.fromkeys(t for s in outlined for t in outlines(s.text, s.values, loose=loose))
    return plainest([t for t in found if all(match(t, s.values, s.text) for s in samples)])


def cases_for(samples: Sequence[Sample], kind: str = "") -> tuple[Case, ...]:
    """For a text to type, or what a field is to hold. Empty if it cannot be explained."""
    if not any(each.was_set for each in samples):
        return tuple(Case(template=each, sets=False) for each in explain(samples))
    columns = list(samples[0].values.cells)
    # A field that was left alone for an empty cell is not to be cleared for one.
    left_alone = [c for c in columns if all(s.values.cells[c] or not s.was_set for s in samples)]
    return (
        tuple(case for column in left_alone for case in _by_emptiness(column, samples, kind))
        or _cases_of_group(samples, kind)
        or tuple(case for column in columns for case in _by_emptiness(column, samples, kind))
        or tuple(case for column in columns for case in _by_value(column, samples, kind))
    )


def _cases_of_group(
    samples: Sequence[Sample], kind: str, column: str | None = None, equals: str | None = None
) -> tuple[Case, ...]:
    sets, found = any(each.was_set for each in samples), explain(samples)
    if len(samples) == 1 and kind not in _CHOICES:
        # What only one row had is that row's data.
        found = [each for each in found if not re.search(r"\w", literal_of(each))]
    period = _period(samples) if sets and any(map(_may_be_dated, found)) else ""
    given = {"column": column, "equals": equals, "sets": sets, "period": period}
    templates = found or ([] if sets else [ANYTHING])
    return tuple(Case.model_validate(given | {"template": each}) for each in templates)


def _may_be_dated(template: Template) -> bool:
    return bool(slots([template], "today") or _DATED.search(literal_of(template)))


def _period(samples: Sequence[Sample]) -> str:
    """Only a lesson from another day, month or year can tell a constant from a due date."""
    days = [each.values.today for each in samples]
    return next(days[0][:n] for n in (10, 7, 4, 0) if len({day[:n] for day in days}) == 1)


def _by_emptiness(column: str, samples: Sequence[Sample], kind: str) -> tuple[Case, ...]:
    empty = [each for each in samples if not each.values.cells[column]]
    others = [each for each in samples if each.values.cells[column]]
    if not (empty and others):
        return ()
    without, having = (
        _cases_of_group(empty, kind, column, ""),
        _cases_of_group(others, kind, column),
    )
    uses_it = [c for c in having if column in (s.name for s in slots([c.template], "column"))]
    return (*uses_it, *without) if uses_it and without else ()


def _by_value(column: str, samples: Sequence[Sample], kind: str) -> tuple[Case, ...]:
    """A value is a choice, and no row's own, if it recurs or is a word such as `yes`."""
    groups = defaultdict(list)
    for each in samples:
        groups[each.values.cells[column]].append(each)
    cases: list[Case] = []
    for cell, group in sorted(groups.items()):
        if len(group) > 1 or (is_flag(cell) and kind in _CHOICES):
            found = _cases_of_group(group, kind, column, cell)
            if not found or (len(group) == 1 and any(is_of_row(c.template) for c in found)):
                return ()
            cases += found
    return tuple(cases) if len({case.equals for case in cases}) > 1 else ()
