"""What the controls, or the pages, of several rows have in common."""

import re
from collections.abc import Sequence

from deskfleet.routines.explaining import Sample, explain, literal_of, outlines, plainest, shows_row
from deskfleet.routines.templates import RowValues, is_among, is_of_row, slots
from deskfleet.schema.lesson import PageControl
from deskfleet.schema.routine import Locator, Slot, Template

_SEGMENTS = re.compile("([/#])")
_ANY_SEGMENT = Slot(kind="any", format="segment")
_MOST_TEXTS = 40
_ROW_CONSTANTS = 2
_CODE_CHARS = 3


def target_locator(met: Sequence[tuple[PageControl, RowValues]]) -> Locator | None:
    """A box that is ticked to choose a record is known by its row, and not by its place."""
    unplaced = {"key": ""} if met[0][0].kind in ("toggle", "radio") else {}
    return locator_of([(control.model_copy(update=unplaced), values) for control, values in met])


def locator_of(met: Sequence[tuple[PageControl, RowValues]]) -> Locator | None:
    """None if they are not one control, or depend on their rows in a way that is not known."""
    first, controls = met[0][0], [control for control, _ in met]
    if len({(each.role, each.key) for each in controls}) > 1:
        return None
    if len({each.name for each in controls}) > 1 and not any(
        each.key or each.source or each.id or shows_row(each.name, values) for each, values in met
    ):
        return None  # Most pairs end here, which spares the rest.
    samples = [Sample(control.name, values) for control, values in met]
    # A number that differs is a record's own, so it needs a value of the row beside it.
    names = explain(samples) or [*filter(is_of_row, explain(samples, loose=True))]
    in_row = common_texts([(control.row, values) for control, values in met])
    identity = [each for each in in_row if is_of_row(each)]
    is_identified = _tells_records_apart(identity, met) or any(map(is_of_row, names))
    is_listed = any(each.is_listed for each in controls)
    if is_listed and not is_identified and len({tuple(each.row) for each in controls}) > 1:
        return None
    # These would pick the first of two records that have the same values.
    source = first.source if len({each.source for each in controls}) == 1 else ""
    same_id = len({each.id for each in controls}) == 1 and not re.search(r"\d", first.id)
    own_id = first.id if same_id and not is_identified else ""
    is_choice = first.kind == "radio" and not is_identified
    if is_choice or (first.key and not first.kind):
        names = []  # Its name is, or may become, its value.
    elif not (names or first.key or ((source or own_id) and not is_listed)):
        return None
    steady = [each for each in in_row if _is_steady(each) and each not in names]
    return Locator(
        role=first.role,
        key=first.key,
        source="" if is_identified else source,
        id=own_id,
        names=tuple(names),
        row=(
            *identity,
            *(steady[:_ROW_CONSTANTS] if is_listed or (len(met) > 1 and not first.key) else ()),
        ),
        hint=first.hint if len({each.hint for each in controls}) == 1 else None,
        label="" if names else source or own_id or first.key.partition(" ")[2],
    )


def _tells_records_apart(
    identity: Sequence[Template], met: Sequence[tuple[PageControl, RowValues]]
) -> bool:
    """A currency or a status is in a record's row too, but other records have it as well."""
    columns = slots(identity, "column")
    texts = [tuple(values.text_of(slot) or "" for slot in columns) for _, values in met]
    rows = [tuple(re.sub(r"\d", "", text) for text in control.row) for control, _ in met]
    is_telling = any(len(t) > _CODE_CHARS or not t.isalpha() for some in texts for t in some)
    return is_telling and len(set(texts)) == len(set(zip(texts, rows, strict=True)))


def _is_steady(template: Template) -> bool:
    is_literal = not slots([template], "column", "reading", "today", "any")
    return is_literal and not re.search(r"\d", literal_of(template))


def common_texts(shown: Sequence[tuple[Sequence[str], RowValues]]) -> list[Template]:
    """Templates that fit one of the texts of each row, in the order of the first row's."""
    texts, values = shown[0]
    found: list[Template] = []
    for text in texts[:_MOST_TEXTS]:
        found += plainest(
            [
                template
                for template in outlines(text, values, loose=True)
                if all(is_among(template, v, some) for some, v in shown)
            ]
        )
    return list(dict.fromkeys(found))


def common_page(pages: Sequence[tuple[str, RowValues]]) -> Template | None:
    """None if they differ in more than a record's number or name."""
    split = [_SEGMENTS.split(page) for page, _ in pages]
    if len(set(map(len, split))) > 1:
        return None
    parts: list[str | Slot] = []
    for at, segments in enumerate(zip(*split, strict=True)):
        samples = [Sample(text, v) for text, (_, v) in zip(segments, pages, strict=True)]
        is_records = at > 4 and all(is_particular(each.text, each.values) for each in samples)
        if len(set(segments)) == 1 and not (is_records and len(pages) == 1):
            parts += filter(None, segments[:1])
        elif len(pages) > 1 and (found := explain(samples) or explain(samples, loose=is_records)):
            parts += found[0]
        elif is_records:
            parts.append(_ANY_SEGMENT)
        else:
            return None
    return tuple(parts)


def is_particular(text: str, values: RowValues) -> bool:
    """Whether it may belong to one row or record, also as an address would spell a cell."""
    letters = _letters(text.replace("%20", ""))
    spelt = (each for each in map(_letters, values.cells.values()) if len(each) > 2)
    return (
        bool(re.search(r"\d", text)) or shows_row(text, values) or any(s in letters for s in spelt)
    )


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
