"""Whether a page is as a step expects it. Each function raises MismatchError, or says it is."""

import re
from collections.abc import Sequence

from deskfleet.errors import DeskfleetError
from deskfleet.routines.describing import quoted, spelt, spelt_control
from deskfleet.routines.templates import (
    RowValues,
    Wanted,
    is_among,
    is_of_row,
    match,
    page_of,
    wanted,
)
from deskfleet.schema.lesson import HIDDEN, PageControl, PageView
from deskfleet.schema.routine import Case, FieldRule, HandOverCause, Locator, RoutineStep, Template
from deskfleet.taskfiles.keys import digest_of

_QUOTED = 5


class MismatchError(DeskfleetError):
    def __init__(self, cause: HandOverCause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def check_page(step: RoutineStep, view: PageView, values: RowValues) -> None:
    if view.unread:
        raise MismatchError(HandOverCause.PAGE, f"The page could not be read: {view.unread}.")
    if step.dialog is None and view.dialog is not None:
        raise MismatchError(HandOverCause.DIALOG, f"A dialog is open: {quoted(view.dialog)}.")
    if step.page and not match(step.page, values, page := page_of(view.address)):
        said = f"The page is {quoted(page)}, and not {spelt(step.page, values)}."
        raise MismatchError(HandOverCause.PAGE, said)
    if step.dialog is not None and not (
        view.dialog is not None and all(match(each, values, view.dialog) for each in step.dialog)
    ):
        raise MismatchError(HandOverCause.DIALOG, "The usual dialog is not the one in view.")
    for template in step.shows:
        if not is_of_row(template) and not _is_shown(template, view, values):
            said = f"The page does not show {spelt(template, values)}."
            raise MismatchError(HandOverCause.PAGE, said)


def check_notices(step: RoutineStep, view: PageView) -> None:
    """The page says nothing that it did not say to the rows that taught."""
    if len(view.alerts) > step.alerts:
        raise MismatchError(HandOverCause.PAGE, f"The page says {quoted(view.alerts[-1])}.")
    if step.other_lines is not None:
        others = [text for d, text in lines_by_digest(view).items() if d not in step.usual_lines]
        if len(others) > step.other_lines:
            said = f"The page says more than usual: {' '.join(map(quoted, others[:_QUOTED]))}."
            raise MismatchError(HandOverCause.PAGE, said)


def lines_by_digest(view: PageView) -> dict[str, str]:
    """The text outside tables, whatever its numbers are and its fields hold."""
    lines = (line for line in view.lines if "\t" not in line)
    plain = {re.sub(r"[\W\d_]+", "", re.sub(r"\[.*?\]", "", line)): line for line in lines}
    return {digest_of(words)[:8]: line for words, line in plain.items() if words}


def kind_of_field(control: PageControl, values: RowValues) -> str:
    """A digest, since a label may name a record. A list has one such field for each record."""
    kind = control.key
    if control.is_listed:
        kind = f"{control.role} {re.sub(r'[0-9]+', '', control.source)} in a list"
    elif not control.source and any(len(c) > 2 and c in kind for c in values.cells.values()):
        kind = f"{control.role} that names the row"
    return digest_of(kind)[:8]


def unshown(step: RoutineStep, view: PageView, values: RowValues) -> None:
    """The page has to be this row's, as it was in the rows that taught."""
    for template in filter(is_of_row, step.shows):
        if not _is_shown(template, view, values):
            said = f"The page does not show {spelt(template, values)}."
            raise MismatchError(HandOverCause.IDENTITY, said)


def find(locator: Locator, view: PageView, values: RowValues) -> PageControl:
    """Exactly one control, with exactly this row's values."""
    identity = [*filter(is_of_row, locator.row)]
    is_of_record = bool(identity) or any(map(is_of_row, locator.names))
    # What all records have in common must not be what chooses between two that are alike.
    found = _distinct(_fitting(locator, view, values, identity if is_of_record else locator.row))
    if len(found) == 1 and _row_has(found[0], locator.row, values):
        return found[0]
    count = "no" if len(found) < 2 else "more than one"
    raise MismatchError(
        HandOverCause.IDENTITY if is_of_record else HandOverCause.TARGET,
        f"The page has {count} {spelt_control(locator, values)}.",
    )


def radio_named(name: str, one: PageControl, view: PageView) -> PageControl:
    """Of the group that `one` is in."""
    found = [each for each in view.controls if (each.key, each.name) == (one.key, name)]
    if len(found) != 1:
        raise MismatchError(HandOverCause.TARGET, f"Not exactly one choice is {quoted(name)}.")
    return found[0]


def text_for(cases: Sequence[Case], values: RowValues, what: str) -> Wanted:
    if (found := wanted(cases, values)) is None:
        raise MismatchError(HandOverCause.UNLEARNED, f"It is not settled what goes in {what}.")
    return found


def _holds(control: PageControl, text: str) -> bool:
    return control.value == (HIDDEN if control.kind == "password" and text else text)


def misread(step: RoutineStep, view: PageView, values: RowValues) -> None:
    """Every field is read back, since a page can change one when another is filled in."""
    for rule in step.fields:
        _read_back(rule, view, values)
    for each in view.controls if step.known_fields is not None else ():
        if each.key and kind_of_field(each, values) not in (step.known_fields or ()):
            said = f"The form has a new field, {each.role} {quoted(each.name or each.key)}."
            raise MismatchError(HandOverCause.READ_BACK, said)


def _read_back(rule: FieldRule, view: PageView, values: RowValues) -> None:
    name = spelt_control(rule.field, values)
    text, sets = text_for(rule.cases, values, name)
    is_there = any(each.key == rule.field.key for each in view.controls)
    if text is None or not (is_there or text or sets):
        return
    if not _holds(control := find(rule.field, view, values), text):
        said = f"The {name} holds {quoted(control.value or '')}, and not {quoted(text)}."
        raise MismatchError(HandOverCause.READ_BACK, said)


def _is_shown(template: Template, view: PageView, values: RowValues) -> bool:
    cells = (cell for line in view.lines for cell in line.split("\t"))
    return is_among(template, values, (*view.alerts, *view.headings, *cells))


def _fitting(
    locator: Locator, view: PageView, values: RowValues, row: Sequence[Template]
) -> list[PageControl]:
    return [
        each
        for each in view.controls
        if each.role == locator.role
        and all(getattr(locator, n) in ("", getattr(each, n)) for n in ("key", "source", "id"))
        and all(match(template, values, each.name) for template in locator.names)
        and locator.hint in (None, each.hint)
        and _row_has(each, row, values)
    ]


def _row_has(control: PageControl, row: Sequence[Template], values: RowValues) -> bool:
    return all(is_among(template, values, control.row) for template in row)


def _distinct(controls: Sequence[PageControl]) -> list[PageControl]:
    """Two Save buttons of one form are one, and so are the buttons of one radio group."""
    by_effect: dict[object, PageControl] = {}
    for each in controls:
        effect = "" if each.is_listed else each.key if each.kind == "radio" else each.leads_to
        by_effect.setdefault(effect or id(each), each)
    return list(by_effect.values())
