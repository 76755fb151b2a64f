"""A template and a row give a text to type, or a pattern to look for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from deskfleet.routines.formats import writings
from deskfleet.schema.lesson import PageView
from deskfleet.schema.routine import Case, PageReading, Slot, Template
from deskfleet.schema.secret_names import PLACEHOLDER
from deskfleet.taskfiles.visible_text import trimmed

PATTERNS = {
    "": r"(?s:.*)",
    "number": r"\d++(?:[.,:]\d++)*+",
    "digits": r"\d++",
    "word": r"[^\W_](?:[\w./-]*[^\W_])?",
    "cell": r"[^\t]*",
    "segment": r"[^/#]*",
}
ANYTHING: Template = (Slot(kind="any"),)


@dataclass(frozen=True, eq=False)
class RowValues:
    """All that a row's texts may come from."""

    cells: Mapping[str, str]
    today: str
    readings: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: Mapping[str, str], today: str) -> Self:
        return cls({n: trimmed(cell).replace("\r\n", "\n") for n, cell in cells.items()}, today)

    def having_read(self, readings: Mapping[str, str]) -> Self:
        return replace(self, readings={**self.readings, **readings})

    def forgetting(self, readings: Iterable[str]) -> Self:
        names = set(readings)
        return replace(self, readings={n: v for n, v in self.readings.items() if n not in names})

    def text_of(self, slot: Slot) -> str | None:
        """None if the format does not apply to the value, or there is none."""
        source = self.cells if slot.kind == "column" else self.readings
        value = self.today if slot.kind == "today" else source.get(slot.name)
        return None if value is None else writings(value).get(slot.format)


class Wanted(NamedTuple):
    text: str | None
    """None if any will do."""
    sets: bool


def filled(template: Template, values: RowValues) -> str | None:
    texts = [part if isinstance(part, str) else values.text_of(part) for part in template]
    text = "".join(filter(None, texts))
    # A cell or a page must not be able to name a secret.
    written = (
        name for part in template if isinstance(part, str) for name in PLACEHOLDER.findall(part)
    )
    return None if None in texts or PLACEHOLDER.findall(text) != list(written) else text


def match(template: Template, values: RowValues, text: str) -> re.Match[str] | None:
    """All of the text must fit, so "Phil" never matches "Philip"."""
    pieces = []
    for part in template:
        if isinstance(part, Slot) and part.kind in ("any", "hole"):
            pieces.append(f"({'?:' * (part.kind == 'any')}{PATTERNS[part.format]})")
        elif (
            piece := part if isinstance(part, str) else values.text_of(part)
        ) is None or piece not in text:
            return None
        else:
            pieces.append(re.escape(piece))
    return re.fullmatch("".join(pieces), text)


def is_among(template: Template, values: RowValues, texts: Iterable[str]) -> bool:
    return any(match(template, values, text) for text in texts)


def wanted(cases: Sequence[Case], values: RowValues) -> Wanted | None:
    """None unless the explanations have an answer for this row, and it is one answer."""
    applying = [case for case in cases if _applies(case, values)]
    if {case.column for case in applying} != {case.column for case in cases}:
        return None
    # A format that cannot read the cell was never the right one.
    answers = {
        Wanted(None if case.template == ANYTHING else text, case.sets)
        for case in applying
        if (text := filled(case.template, values)) is not None or case.template == ANYTHING
    }
    return answers.pop() if len(answers) == 1 else None


def _applies(case: Case, values: RowValues) -> bool:
    if not values.today.startswith(case.period):
        return False
    if case.column is None:
        return True
    cell = values.cells.get(case.column)
    return bool(cell) if case.equals is None else cell == case.equals


def slots(templates: Iterable[Template], *kinds: str) -> list[Slot]:
    parts = (part for template in templates for part in template)
    return [part for part in parts if isinstance(part, Slot) and part.kind in kinds]


def is_of_row(template: Template) -> bool:
    return bool(slots([template], "column", "reading"))


def columns_in(cases: Sequence[Case]) -> set[str]:
    named = {slot.name for slot in slots((case.template for case in cases), "column")}
    return named | {case.column for case in cases if case.column is not None}


def page_of(address: str) -> str:
    """Without the query, also of the part after `#` by which an application tells its pages."""
    path, mark, fragment = address.partition("#")
    fragment = re.split("[?;&]", fragment)[0]
    return path.partition("?")[0] + (mark + fragment if fragment else "")


def readable_lines(view: PageView) -> list[str]:
    """Where a reading is looked for."""
    fields = (each for each in view.controls if each.value and not each.is_listed)
    return [
        *view.lines,
        *(f"{(each.name or each.key).rstrip(':')}: {each.value}" for each in fields),
        f"Address: {page_of(view.address)}",
    ]


def read(reading: PageReading, view: PageView, values: RowValues) -> re.Match[str] | None:
    """Its group is the value. None unless the page shows exactly one."""
    found = (match(reading.line, values, line) for line in readable_lines(view))
    by_value = {each[1]: each for each in found if each}
    return by_value.popitem()[1] if len(by_value) == 1 else None
