"""The rows that took one way, press by press, and what has been read from their pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from deskfleet.errors import DeskfleetError
from deskfleet.routines.alignment import Partners, is_same, pressed_by
from deskfleet.routines.locators import target_locator
from deskfleet.routines.presses import LessonRun, RowPress
from deskfleet.routines.readings import lines_to_read
from deskfleet.routines.templates import RowValues, read
from deskfleet.schema.lesson import PageView
from deskfleet.schema.routine import Locator, PageReading, Template


class UnlearnedError(DeskfleetError):
    """The text says what could not be explained, and holds no row's data."""


class Met(NamedTuple):
    """A press, and the row that made it."""

    run: LessonRun
    press: RowPress


@dataclass
class Agreement:
    run: LessonRun
    partners: dict[LessonRun, Partners]
    """Of the other rows that agree."""
    tick: Callable[[], None]
    """Called between pieces of work, so that the caller can limit the time."""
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
        return [each.run for each in self.met(len(self.run.learnable) - 1)]

    def read_for(self, texts: dict[LessonRun, str], until: int, *, to_type: bool = True) -> bool:
        """Adds the best readings within the texts, from that step or before, if there are any."""

        def views(at: int) -> dict[LessonRun, PageView]:
            # A field would explain itself, once it is filled in.
            is_early = to_type and at == until
            met = self.met(at)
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

    def met(self, at: int) -> list[Met]:
        self.tick()
        others = (Met(run, found) for run, each in self.partners.items() if (found := each[at]))
        return [Met(self.run, self.run.learnable[at]), *others]

    def target(self, met: Sequence[Met]) -> Locator:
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
