"""A routine from a job's lessons, or the reason why there is none."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from deskfleet.routines.agreement import Agreement, UnlearnedError
from deskfleet.routines.alignment import align
from deskfleet.routines.briefing import Briefing, columns_among
from deskfleet.routines.fitting import typed_cases
from deskfleet.routines.limits import fits, learn_limits
from deskfleet.routines.outputs import learn_output
from deskfleet.routines.presses import LessonRun, run_of
from deskfleet.routines.steps import learn_steps
from deskfleet.routines.templates import RowValues, slots
from deskfleet.schema.lesson import Lesson
from deskfleet.schema.routine import Branch, PageReading, Routine, RoutineOutput, RoutineStep

LESSONS_NEEDED = 3
LESSONS_KEPT = 12
_FOR_A_VARIANT = 2
_MOST_PRESSES = 80
_TRIES = 3
"""Another row's way may get further before it needs the model."""


@dataclass(frozen=True)
class Learned:
    routine: Routine | None
    why_not: str = ""


@dataclass(frozen=True)
class _Way:
    """A branch, and the rows that bear it out."""

    branch: Branch
    runs: list[LessonRun]
    takes: list[LessonRun]
    """Those of them that it would replay."""


def learn(
    lessons: Sequence[Lesson], briefing: Briefing, tick: Callable[[], None] = lambda: None
) -> Learned:
    """The lessons are given oldest first. `tick` is called often, and may raise to end it."""
    if len(lessons) < LESSONS_NEEDED:
        return Learned(None, f"It has {len(lessons)} of the {LESSONS_NEEDED} lessons it needs.")
    runs = list(_runs(lessons, briefing))
    ways: list[_Way] = []
    reasons = []
    # The shortest way that has itself been verified, and that the others bear out.
    for run in sorted(runs, key=lambda each: len(each.presses)):
        taking = [way for way in ways if run in way.takes]
        if len(taking) < _TRIES and not any(way.branch.is_whole for way in taking):
            try:
                ways.append(_way_of(run, runs, briefing, tick))
            except UnlearnedError as error:
                reasons.append(str(error))
    ways.sort(key=lambda way: (0, 0) if way.branch.is_whole else (1, -len(way.branch.steps)))
    kept: list[_Way] = []
    for way in ways:
        if not any(way.runs[0] in earlier.takes for earlier in kept):
            kept.append(way)
    if not any(len(way.runs) >= LESSONS_NEEDED for way in kept):
        return Learned(None, _why_not(reasons, len(lessons)))
    branches = tuple(way.branch for way in kept)
    return Learned(Routine(branches=branches, thresholds=briefing.thresholds))


def _runs(lessons: Sequence[Lesson], briefing: Briefing) -> Iterator[LessonRun]:
    """With only the columns that could have had a say."""
    columns = columns_among(briefing.told | briefing.given, lessons[-1].cells)
    for lesson in lessons:
        if all(column in lesson.cells for column in columns):
            cells = {column: lesson.cells[column] for column in columns}
            run = run_of(lesson, RowValues.of(cells, lesson.today))
            if len(run.presses) <= _MOST_PRESSES:
                yield run


def _why_not(reasons: list[str], count: int) -> str:
    if reasons := [each for each in reasons if each]:
        return f"No routine fits its {count} lessons: {max(reasons, key=reasons.count)}."
    return (
        f"No {LESSONS_NEEDED} of its {count} lessons press the same controls, or the page shows no"
        " value of the row by which to choose among them."
    )


def _way_of(
    run: LessonRun, runs: Sequence[LessonRun], briefing: Briefing, tick: Callable[[], None]
) -> _Way:
    """Raises UnlearnedError, with no text if no other row agrees."""
    partners = {}
    for each in (each for each in runs if each is not run):
        tick()
        if found := align(run, each):
            partners[each] = found
    if len(partners) + 1 < _FOR_A_VARIANT:
        raise UnlearnedError
    rows = Agreement(run, partners, tick)
    if len({tuple(each.values.cells.values()) for each in rows.runs}) == 1:
        raise UnlearnedError("the rows differ in no column that the model is told of")
    steps = learn_steps(rows)
    is_whole = steps[-1].action == "end"
    if not (is_whole or any(rule.kind for step in steps for rule in step.fields) or steps[2:]):
        raise UnlearnedError(steps[-1].why)
    output = learn_output(rows) if is_whole else RoutineOutput(source="model")
    steps = _with_readings(steps, output, rows.readings)
    limits = learn_limits(rows, steps, runs, briefing)
    takes = [each for each in rows.runs if fits(each, limits, briefing)]
    return _Way(Branch(steps=tuple(steps), output=output, limits=limits), rows.runs, takes)


def _with_readings(
    steps: Sequence[RoutineStep],
    output: RoutineOutput,
    readings: Mapping[int, Sequence[PageReading]],
) -> list[RoutineStep]:
    """Those that something has come to use."""
    cases = chain(*typed_cases(steps), *(each.cases for each in output.values))
    used = {slot.name for slot in slots((case.template for case in cases), "reading")}

    def kept(at: int) -> tuple[PageReading, ...]:
        return tuple(r for r in readings.get(at, ()) if r.name in used or output.source == "quote")

    return [step.model_copy(update={"readings": kept(at)}) for at, step in enumerate(steps)]
