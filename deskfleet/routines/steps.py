"""The steps of one branch: the way that one row took, as far as the others bear it out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from deskfleet.errors import DeskfleetError
from deskfleet.routines.alignment import Partners, is_same, pressed_by, share_page
from deskfleet.routines.explaining import Sample, cases_for, explain
from deskfleet.routines.locators import (
    common_page,
    common_texts,
    is_particular,
    locator_of,
    target_locator,
)
from deskfleet.routines.matching import kind_of_field, lines_by_digest
from deskfleet.routines.presses import FieldEdit, LessonRun, RowPress
from deskfleet.routines.readings import lines_to_read
from deskfleet.routines.templates import RowValues, is_of_row, read, slots
from deskfleet.schema.lesson import PageControl, PageView
from deskfleet.schema.routine import (
    Case,
    FieldRule,
    Locator,
    PageReading,
    RoutineStep,
    Slot,
    Template,
)

_MOST_SHOWN = 3
_DISTINCT_CHARS = 3


class UnlearnedError(DeskfleetError):
    """The text says what could not be explained, and holds no row's data."""


class Met(NamedTuple):
    """A press, and the row that made it."""

    run: LessonRun
    press: RowPress


@dataclass
class StepLearner:
    run: LessonRun
    partners: dict[LessonRun, Partners]
    """Of the other rows that agree."""
    readings: dict[int, list[PageReading]] = field(default_factory=dict)
    """By step. They are added as something needs them."""
    _read: dict[LessonRun, RowValues] = field(default_factory=dict)

    @property
    def runs(self) -> list[LessonRun]:
        return [self.run, *self.partners]

    def values(self, run: LessonRun) -> RowValues:
        return self._read.get(run, run.values)

    @property
    def runs_to_the_end(self) -> list[LessonRun]:
        """Those that came to the same last page."""
        return [each.run for each in self._met(len(self.run.learnable) - 1)]

    def steps(self) -> list[RoutineStep]:
        """They end at the first that cannot be learned, which is left to the model."""
        steps = []
        for at in range(len(self.run.learnable)):
            try:
                steps.append(self._step(at))
            except UnlearnedError as error:
                return [*steps, RoutineStep(action="model", why=str(error))]
        return steps

    def read_for(self, texts: dict[LessonRun, str], until: int, *, to_type: bool = True) -> bool:
        """Adds the best readings within the texts, from that step or before, if there are any."""

        def views(at: int) -> dict[LessonRun, PageView]:
            # A field would explain itself, once it is filled in.
            is_early = to_type and at == until
            met = self._met(at)
            return {run: (each.arrival if is_early else None) or each.view for run, each in met}

        found = []
        for at in range(until, -1, -1):
            if texts.keys() <= (seen := views(at)).keys():
                sightings = [(seen[run], run.values, text) for run, text in texts.items()]
                found += [(rank, at, line) for rank, line in lines_to_read(sightings)]
        best = max((each[:2] for each in found), default=None)
        for rank, at, line in found:
            if (rank, at) == best and all(line != r.line for r in self.readings.get(at, ())):
                self._add_reading(at, line, views(at))
        return bool(found)

    def _add_reading(self, at: int, line: Template, views: dict[LessonRun, PageView]) -> None:
        reading = PageReading(name=f"value {sum(map(len, self.readings.values())) + 1}", line=line)
        self.readings.setdefault(at, []).append(reading)
        for run, view in views.items():
            if found := read(reading, view, run.values):
                self._read[run] = self.values(run).having_read({reading.name: found[1]})

    def _met(self, at: int) -> list[Met]:
        others = (Met(run, found) for run, each in self.partners.items() if (found := each[at]))
        return [Met(self.run, self.run.learnable[at]), *others]

    def _step(self, at: int) -> RoutineStep:
        met = self._met(at)
        press = met[0].press
        if press.action == "model":
            raise UnlearnedError(press.why)
        if len(met) == 1 and not self._is_plain(press):
            raise UnlearnedError(f"the rows took different ways to step {at + 1}")
        here = (each for each in met if share_page(press, self.run, each.press, each.run))
        page = common_page([(each.press.page, each.run.values) for each in here])
        target = self._target(met) if press.target else None
        text: tuple[Case, ...] = (Case(template=(press.text,)),) if press.text else ()
        if press.action == "navigate":
            text = self._typed(at, {each.run: each.press.text for each in met}, "an address")
        matters = any(each.press.matters for each in met) and press.action != "end"
        views = [each.press.view for each in met]
        dialogs = [Sample(each.press.view.dialog or "", each.run.values) for each in met]
        keys = {kind_of_field(control) for each in met for control in each.press.fields.values()}
        lines = [lines_by_digest(view).keys() for view in views if press.sends]
        usual = set(lines[0]).intersection(*lines) if lines else set()
        return RoutineStep(
            page=page if page and press.action != "navigate" else (),
            dialog=None if press.view.dialog is None else tuple(explain(dialogs, loose=True)),
            shows=self._shows(at, target) if len(met) > 1 and press.action != "navigate" else (),
            alerts=max(len(view.alerts) for view in views),
            known_fields=tuple(sorted(keys)) if matters else None,
            usual_lines=tuple(sorted(usual)),
            other_lines=max((len(each) - len(usual) for each in lines), default=None),
            fields=self._fields(at, target, holds_rest=matters),
            asks=self._asks(at),
            action=press.action,
            target=target,
            text=text,
        )

    def _is_plain(self, press: RowPress) -> bool:
        """One row is enough for a way that has nothing of a row or a record in it."""
        target = press.target or PageControl(role="")
        path = re.sub(r"^\w+://[^/]*", "", press.text or target.leads_to)
        texts = (target.name, path, *(target.row if target.is_listed else ()))
        is_of_one = any(is_particular(text, self.run.values) for text in texts)
        return not (is_of_one or press.edits or press.matters)

    def _target(self, met: Sequence[Met]) -> Locator:
        first = met[0].press
        if first.action == "key":
            controls = [(m.press.fields.get(first.target.key), m) for m in met if first.target]
        else:
            same = (m for m in met if is_same(first, self.run, m.press, m.run))
            controls = [(pressed_by(each.press), each) for each in same]
        found = target_locator([(control, m.run.values) for control, m in controls if control])
        if found is None:
            role = first.target.role if first.target else "control"
            raise UnlearnedError(f"no value of the row tells which {role} to press")
        return found

    def _typed(self, at: int, texts: dict[LessonRun, str], what: str) -> tuple[Case, ...]:
        for _ in range(2):
            if cases := cases_for([Sample(text, self.values(run)) for run, text in texts.items()]):
                return cases
            self.read_for(texts, at)
        raise UnlearnedError(f"{what} does not come from the row or the page in a known way")

    def _asks(self, at: int) -> tuple[Case, ...] | None:
        """If any row asked, every row does: nothing shows what made the model ask."""
        asked = [Sample(m.press.asked, m.run.values) for m in self._met(at) if m.press.asked]
        if not asked:
            return None
        fitting = explain(asked) if len(asked) > 1 else []
        return tuple(Case(template=each) for each in fitting if is_of_row(each))

    def _shows(self, at: int, target: Locator | None) -> tuple[Template, ...]:
        met = self._met(at)
        seen = [(each.press.view, each.run.values) for each in met]
        naming = {
            column
            for column in self.run.values.cells
            if len({v.cells[column] for _, v in seen if len(v.cells[column]) >= _DISTINCT_CHARS})
            == len(seen)
        }
        # A list may show what is to be chosen by luck, before it has been searched for.
        naming -= {s.name for s in slots((*target.names, *target.row) if target else (), "column")}
        # It is looked for before the fields are filled in, too.
        seen += [(each.press.arrival, each.run.values) for each in met if each.press.arrival]

        def common(texts: list[list[str]], *, of_row: bool) -> list[Template]:
            if of_row:
                own = [seen[0][1].cells[column] for column in naming]
                texts[0] = [text for text in texts[0] if any(cell in text for cell in own)]
            found = common_texts([(some, v) for some, (_, v) in zip(texts, seen, strict=True)])
            fits = (t for t in found if {s.name for s in slots([t], "column")} <= naming)
            return [each for each in fits if is_of_row(each) == of_row][:_MOST_SHOWN]

        cells = [[cell for line in v.lines for cell in line.split("\t")] for v, _ in seen]
        prose = [[line for line in view.lines if "\t" not in line] for view, _ in seen]
        record = common(prose, of_row=True) or common(cells, of_row=True)
        shown = [*record, *common([[*v.alerts, *v.headings] for v, _ in seen], of_row=False)]
        if met[0].press.action == "end" and at and not record:
            before = self.run.learnable[at - 1].view.lines
            prose[0] = [
                line for line in seen[0][0].lines if "\t" not in line and line not in before
            ]
            shown += common(prose, of_row=False)[:1]
        return tuple(dict.fromkeys(shown))

    def _fields(
        self, at: int, target: Locator | None, *, holds_rest: bool
    ) -> tuple[FieldRule, ...]:
        """Those to fill in, in the row's own order, and then those to read back."""
        press, met = self.run.learnable[at], self._met(at)
        earlier = _edits_before(self.run, press)
        keys = list(press.edits)
        for run, their in met:
            # At the end, another row may be searching for its record in order to look at it.
            if holds_rest or their.action == "end":
                changed = their.edits | (_edits_before(run, their) if holds_rest else {})
                keys += [key for key in their.fields if key in changed]
        if holds_rest:
            keys += [key for key, each in press.fields.items() if not each.is_listed]
        rules = []
        for key in dict.fromkeys(keys):
            judged_at = self._judged_at(at, key)
            is_due = judged_at == at or key in press.edits
            if is_due and (rule := self._field(judged_at, key, at, target)):
                is_done = key in earlier and key not in press.edits
                cases = (c.model_copy(update={"sets": c.sets and not is_done}) for c in rule.cases)
                rules.append(rule.model_copy(update={"cases": tuple(cases)}))
        return tuple(rules)

    def _judged_at(self, at: int, key: str) -> int:
        """Rows fill a form in different orders, and have all done so when it is submitted."""
        presses = self.run.learnable
        then = next(later for later in range(at, len(presses)) if presses[later].matters)
        target = presses[then].target
        if target and target.role == "option" and key in presses[then + 1].fields:
            return self._judged_at(then + 1, key)
        is_same_form = presses[then].page == presses[at].page and key in presses[then].fields
        return then if is_same_form else at

    def _field(self, at: int, key: str, set_at: int, target: Locator | None) -> FieldRule | None:
        met = self._met(at)
        controls = [(m.press.fields[key], m.run.values) for m in met if key in m.press.fields]
        first = controls[0][0]
        held = {each.run: _held(each, key) for each in met}
        is_set = any(was_set for _, was_set in held.values())
        if at != set_at and not is_set:
            return None

        def explained() -> tuple[Case, ...]:
            samples = [Sample(t, self.values(run), was_set) for run, (t, was_set) in held.items()]
            return cases_for(samples, first.kind)

        cases, locator = explained(), locator_of(controls)
        if not is_set:
            is_readable = cases and locator and len(controls) == len(met)
            return FieldRule(field=locator, cases=cases) if locator and is_readable else None
        texts = {run: text for run, (text, _) in held.items()}
        cases = cases or self._search_for(texts, target, set_at)
        if not cases and self.read_for(texts, set_at):
            cases = explained()
        if not (cases and locator):
            name = (
                locator.label or "".join(map(_spelt, locator.names[0])) if locator else first.role
            )
            raise UnlearnedError(
                f'what goes in "{name}" does not come from the row or the page in a known way'
            )
        return FieldRule(field=locator, cases=cases, kind=first.kind)

    def _search_for(
        self, texts: dict[LessonRun, str], target: Locator | None, at: int
    ) -> tuple[Case, ...]:
        """A part of a name was typed to find it. All of it does as well, if a match must follow."""
        presses, chosen = self.run.learnable, target
        if not (chosen and any(map(is_of_row, (*chosen.names, *chosen.row)))):
            if presses[at].matters or not presses[at + 1].target or len(self._met(at + 1)) == 1:
                return ()
            chosen = self._target(self._met(at + 1))
        elif presses[at].sends and chosen.role != "option":
            return ()
        columns = dict.fromkeys(s.name for s in slots((*chosen.names, *chosen.row), "column"))
        return tuple(
            Case(template=(Slot(kind="column", name=column),))
            for column in columns
            if all(
                t and t.casefold() in r.values.cells[column].casefold() for r, t in texts.items()
            )
        )[:1]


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
