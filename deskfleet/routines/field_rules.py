"""What each field of a step is set to, or has to hold."""

import re

from deskfleet.routines.agreement import Agreement, Met, UnlearnedError
from deskfleet.routines.explaining import Sample, cases_for
from deskfleet.routines.locators import locator_of
from deskfleet.routines.presses import FieldEdit, LessonRun, RowPress
from deskfleet.routines.templates import is_of_row, slots
from deskfleet.schema.routine import Case, FieldRule, Locator, Slot

_TELLING_CHARS = 3


def field_rules(
    rows: Agreement, at: int, target: Locator | None, *, holds_rest: bool
) -> tuple[FieldRule, ...]:
    """Those to fill in, in the row's own order, and then those to read back."""
    press, met = rows.run.learnable[at], rows.met(at)
    earlier = _edits_before(rows.run, press)
    keys = list(press.edits)
    for run, their in met:
        # At the end, only a field that saves itself is still to be set.
        changed = their.edits | ({} if press.action == "end" else _edits_before(run, their))
        is_searching = press.action == "end" and their.action != "end"
        keys += [key for key in their.fields if key in changed and not is_searching]
    if holds_rest:
        keys += [key for key, each in press.fields.items() if not each.is_listed]
    rules = []
    for key in dict.fromkeys(keys):
        judged_at = _judged_at(rows, at, key)
        is_due = judged_at == at or key in press.edits
        if is_due and (rule := _field(rows, judged_at, key, at, target)):
            is_done = key in earlier and key not in press.edits
            cases = (c.model_copy(update={"sets": c.sets and not is_done}) for c in rule.cases)
            rules.append(rule.model_copy(update={"cases": tuple(cases)}))
    return tuple(rules)


def _judged_at(rows: Agreement, at: int, key: str) -> int:
    """Rows fill a form in different orders, and have all done so when it is submitted."""
    presses = rows.run.learnable
    then = next(later for later in range(at, len(presses)) if presses[later].matters)
    target = presses[then].target
    if target and target.role == "option" and key in presses[then + 1].fields:
        then = _judged_at(rows, then + 1, key)
    is_same_form = key in presses[then].fields and not any(p.leaves for p in presses[at:then])
    return then if is_same_form else at


def _field(
    rows: Agreement, at: int, key: str, set_at: int, target: Locator | None
) -> FieldRule | None:
    met = rows.met(at)
    controls = [(m.press.fields[key], m.run.values) for m in met if key in m.press.fields]
    first = controls[0][0]
    held = {each.run: _held(each, key) for each in met}
    is_set = any(was_set for _, was_set in held.values())
    if at != set_at and not is_set:
        return None

    def explained() -> tuple[Case, ...]:
        samples = [Sample(t, rows.values(run), was_set) for run, (t, was_set) in held.items()]
        return cases_for(samples, first.kind)

    cases, locator = explained(), locator_of(controls)
    if not is_set:
        is_readable = cases and locator and len(controls) == len(met)
        return FieldRule(field=locator, cases=cases) if locator and is_readable else None
    texts = {run: text for run, (text, _) in held.items()}
    cases = cases or _search_for(rows, texts, target, set_at)
    # A balance that three rows copied from the page may have been the same by chance.
    is_figure = len(cases) == 1 and not is_of_row(cases[0].template) and _is_figure(texts[rows.run])
    if (is_figure or not cases) and rows.read_for(texts, set_at):
        cases = tuple(dict.fromkeys((*cases, *explained())))
    if not (cases and locator):
        name = locator.label or "".join(map(_spelt, locator.names[0])) if locator else first.role
        raise UnlearnedError(
            f'what goes in "{name}" does not come from the row or the page in a known way'
        )
    return FieldRule(field=locator, cases=cases, kind=first.kind)


def _search_for(
    rows: Agreement, texts: dict[LessonRun, str], target: Locator | None, at: int
) -> tuple[Case, ...]:
    """A part of a name was typed to find it. All of it does as well, if a match must follow."""
    presses, chosen = rows.run.learnable, target
    if not (chosen and any(map(is_of_row, (*chosen.names, *chosen.row)))):
        if presses[at].matters or not presses[at + 1].target or len(rows.met(at + 1)) == 1:
            return ()
        chosen = rows.target(rows.met(at + 1))
    elif presses[at].sends and chosen.role != "option":
        return ()
    columns = dict.fromkeys(s.name for s in slots((*chosen.names, *chosen.row), "column"))
    return tuple(
        Case(template=(Slot(kind="column", name=column),))
        for column in columns
        if all(t and t.casefold() in r.values.cells[column].casefold() for r, t in texts.items())
    )[:1]


def _is_figure(text: str) -> bool:
    return len(re.findall(r"\d", text)) >= _TELLING_CHARS


def _spelt(part: str | Slot) -> str:
    return part if isinstance(part, str) else "…"


def _edits_before(run: LessonRun, press: RowPress) -> dict[str, FieldEdit]:
    """Those of the earlier presses on this form."""
    edits: dict[str, FieldEdit] = {}
    for earlier in reversed(run.presses[: run.presses.index(press)]):
        if earlier.view.address != press.view.address:
            break
        edits |= {key: edit for key, edit in earlier.edits.items() if key in press.fields}
        if any(key not in earlier.fields for key in edits):
            break
    return edits


def _held(met: Met, key: str) -> tuple[str, bool]:
    """What a field held at a press, and whether the row had made it so."""
    control = met.press.fields.get(key)
    if control is None:
        return "", False
    edit = met.press.edits.get(key) or _edits_before(met.run, met.press).get(key)
    if edit and control.kind == "password":
        return edit.typed, bool(control.value)
    is_new = key in met.press.edits or bool(edit and edit.before != control.value)
    return control.value or "", is_new
