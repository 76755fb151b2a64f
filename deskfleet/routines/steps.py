"""The steps of one branch: the way that one row took, as far as the others bear it out."""

import re
from collections.abc import Iterator

from deskfleet.routines.agreement import Agreement, UnlearnedError
from deskfleet.routines.alignment import is_same, share_page
from deskfleet.routines.explaining import Sample, cases_for, explain
from deskfleet.routines.field_rules import field_rules
from deskfleet.routines.locators import common_page, common_texts, is_particular
from deskfleet.routines.matching import kind_of_field, lines_by_digest
from deskfleet.routines.presses import LessonRun, RowPress
from deskfleet.routines.templates import is_among, is_of_row, slots
from deskfleet.schema.lesson import PageControl
from deskfleet.schema.routine import Case, Locator, RoutineStep, Sighting, Template

_MOST_SHOWN = 3
_DISTINCT_CHARS = 3


def learn_steps(rows: Agreement) -> list[RoutineStep]:
    """They end at the first that cannot be learned, which is left to the model."""
    steps = []
    for at in range(len(rows.run.learnable)):
        try:
            steps.append(_step(rows, at))
        except UnlearnedError as error:
            return [*steps, RoutineStep(action="model", why=str(error))]
    return steps


def _step(rows: Agreement, at: int) -> RoutineStep:
    met = rows.met(at)
    press = met[0].press
    if press.action == "model":
        raise UnlearnedError(press.why)
    if len(met) == 1 and not _is_plain(rows, press):
        raise UnlearnedError(f"the rows took different ways to step {at + 1}")
    here = (each for each in met if share_page(press, rows.run, each.press, each.run))
    page = common_page([(each.press.page, each.run.values) for each in here])
    target = rows.target(met) if press.target else None
    text: tuple[Case, ...] = (Case(template=(press.text,)),) if press.text else ()
    if press.action == "navigate":
        text = _address(rows, at, {each.run: each.press.text for each in met})
    # A wizard's page is left with no request, and what it holds counts all the same.
    submits = (m.press.matters or (m.press.leaves and len(m.press.edits) > 1) for m in met)
    matters = any(submits) and press.action != "end"
    views = [each.press.view for each in met]
    dialogs = [Sample(each.press.view.dialog or "", each.run.values) for each in met]
    keys = {kind_of_field(c, m.run.values) for m in met for c in m.press.fields.values()}
    lines = [lines_by_digest(view).keys() for view in views if press.sends]
    usual = set(lines[0]).intersection(*lines) if lines else set()
    return RoutineStep(
        page=page if page and press.action != "navigate" else (),
        dialog=None if press.view.dialog is None else tuple(explain(dialogs, loose=True)),
        shows=_shows(rows, at, target) if len(met) > 1 and press.action != "navigate" else (),
        alerts=max(len(view.alerts) for view in views),
        known_fields=tuple(sorted(keys)) if matters else None,
        usual_lines=tuple(sorted(usual)),
        other_lines=max((len(each) - len(usual) for each in lines), default=None),
        fields=field_rules(rows, at, target, holds_rest=matters),
        # Nothing shows what made the model ask, so if any row did, every row does.
        asks=any(each.press.asked is not None for each in met),
        action=press.action,
        target=target,
        text=text,
        seen=tuple(_sightings(rows, at)),
    )


def _sightings(rows: Agreement, at: int) -> Iterator[Sighting]:
    met = rows.met(at)
    for run, press in met:
        place = run.presses.index(press)
        before = run.presses[place - 1] if place else None
        is_placed = (press.at or press.action == "end") and (before is None or before.at)
        # Rows may agree and yet press two buttons, such as "Save" and "Save and close".
        is_this = run is rows.run or is_same(met[0].press, rows.run, press, run)
        if run.lesson.attempt and is_placed and is_this:
            after = before.at if before else None
            yield Sighting(attempt=run.lesson.attempt, at=press.at, after=after)


def _is_plain(rows: Agreement, press: RowPress) -> bool:
    """One row is enough for a way that has nothing of a row or a record in it."""
    target = press.target or PageControl(role="")
    path = re.sub(r"^\w+://[^/]*", "", press.text or target.leads_to)
    texts = (target.name, path, *(target.row if target.is_listed else ()))
    is_of_one = any(is_particular(text, rows.run.values) for text in texts)
    return not (is_of_one or press.edits or press.matters)


def _address(rows: Agreement, at: int, texts: dict[LessonRun, str]) -> tuple[Case, ...]:
    for _ in range(2):
        if cases := cases_for([Sample(text, rows.values(run)) for run, text in texts.items()]):
            return cases
        rows.read_for(texts, at)
    raise UnlearnedError("an address does not come from the row or the page in a known way")


def _shows(rows: Agreement, at: int, target: Locator | None) -> tuple[Template, ...]:
    met = rows.met(at)
    seen = [(each.press.view, each.run.values) for each in met]
    naming = {
        column
        for column in rows.run.values.cells
        if len({v.cells[column] for _, v in seen}) > 1
        and all(len(v.cells[column]) >= _DISTINCT_CHARS for _, v in seen)
    }
    # A list may show what is to be chosen by luck, before it has been searched for.
    naming -= {s.name for s in slots((*target.names, *target.row) if target else (), "column")}
    # It is looked for before the fields are filled in, too.
    seen += [(each.press.arrival, each.run.values) for each in met if each.press.arrival]

    def common(texts: list[list[str]], *, of_row: bool) -> list[Template]:
        whole = list(texts)
        if of_row:
            own = [seen[0][1].cells[column] for column in naming]
            texts[0] = [text for text in texts[0] if any(cell in text for cell in own)]
        found = common_texts([(some, v) for some, (_, v) in zip(texts, seen, strict=True)])
        fits = [each for each in found if is_of_row(each) == of_row]
        if of_row:
            fits = [t for t in fits if naming & {s.name for s in slots([t], "column")}]
            # A list of all customers shows every row's, and so says nothing of this one.
            pairs = [(some, v) for some in whole for _, v in seen]
            fits = [t for t in fits if not all(is_among(t, v, some) for some, v in pairs)]
        return fits[:_MOST_SHOWN]

    cells = [[cell for line in v.lines for cell in line.split("\t")] for v, _ in seen]
    prose = [[line for line in view.lines if "\t" not in line] for view, _ in seen]
    record = common(prose, of_row=True) or common(cells, of_row=True)
    shown = [*record, *common([[*v.alerts, *v.headings] for v, _ in seen], of_row=False)]
    if met[0].press.action == "end" and at and not record:
        before = rows.run.learnable[at - 1].view.lines
        prose[0] = [line for line in seen[0][0].lines if "\t" not in line and line not in before]
        shown += common(prose, of_row=False)[:1]
    return tuple(dict.fromkeys(shown))
