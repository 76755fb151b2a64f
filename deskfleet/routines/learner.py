"""A routine from a job's lessons, or the reason why there is none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from deskfleet.routines.alignment import align, sends_all_of
from deskfleet.routines.briefing import Briefing, columns_among
from deskfleet.routines.fitting import breaches, digest_of_cell, typed_cases
from deskfleet.routines.formats import is_flag, traits
from deskfleet.routines.outputs import learn_output
from deskfleet.routines.presses import LessonRun, run_of
from deskfleet.routines.steps import StepLearner, UnlearnedError
from deskfleet.routines.templates import RowValues, columns_in, slots
from deskfleet.schema.lesson import Lesson
from deskfleet.schema.routine import (
    Branch,
    ColumnLimit,
    PageReading,
    Routine,
    RoutineOutput,
    RoutineStep,
)

LESSONS_NEEDED = 3
LESSONS_KEPT = 12
_FOR_A_VARIANT = 2
_MOST_PRESSES = 80


@dataclass(frozen=True)
class Learned:
    routine: Routine | None
    why_not: str = ""


@dataclass(frozen=True)
class _Way:
    """A branch, and the rows that bear it out."""

    branch: Branch
    runs: list[LessonRun]


def learn(lessons: Sequence[Lesson], briefing: Briefing) -> Learned:
    """The lessons are given oldest first."""
    if len(lessons) < LESSONS_NEEDED:
        return Learned(None, f"It has {len(lessons)} of the {LESSONS_NEEDED} lessons it needs.")
    runs = list(_runs(lessons, briefing))
    ways: list[_Way] = []
    reasons = []
    # The shortest way that has itself been verified, and that the others bear out.
    for run in sorted(runs, key=lambda each: len(each.presses)):
        if not any(run in way.runs and way.branch.is_whole for way in ways):
            try:
                ways.append(_way_of(run, runs, briefing))
            except UnlearnedError as error:
                reasons.append(str(error))
    ways.sort(key=lambda way: (0, 0) if way.branch.is_whole else (1, -len(way.branch.steps)))
    kept: list[_Way] = []
    for way in ways:
        if not any(way.runs[0] in earlier.runs for earlier in kept):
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


def _way_of(run: LessonRun, runs: Sequence[LessonRun], briefing: Briefing) -> _Way:
    """Raises UnlearnedError, with no text if no other row agrees."""
    partners = {each: found for each in runs if each is not run and (found := align(run, each))}
    if len(partners) + 1 < _FOR_A_VARIANT:
        raise UnlearnedError
    learner = StepLearner(run, partners)
    if len({tuple(each.values.cells.values()) for each in learner.runs}) == 1:
        raise UnlearnedError("the rows differ in no column that the model is told of")
    steps = learner.steps()
    is_whole = steps[-1].action == "end"
    if not (is_whole or any(rule.kind for step in steps for rule in step.fields) or steps[2:]):
        raise UnlearnedError(steps[-1].why)
    output = learn_output(learner) if is_whole else RoutineOutput(source="model")
    steps = _with_readings(steps, output, learner.readings)
    limits = _limits(learner, steps, runs, briefing)
    for other in (each for each in runs if each not in learner.runs):
        limits = _keeping_out(other, limits, learner, steps, briefing)
    return _Way(Branch(steps=tuple(steps), output=output, limits=limits), learner.runs)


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


def _columns_used(steps: Sequence[RoutineStep]) -> set[str]:
    used = set()
    for step in steps:
        locators = filter(None, (step.target, *(rule.field for rule in step.fields)))
        texts = [step.page, *(t for each in locators for t in (*each.names, *each.row))]
        # What a page shows once the work is done says nothing of how it was done.
        texts += step.shows if step.action != "end" else ()
        used |= {slot.name for slot in slots(texts, "column")}
        used |= columns_in([*step.text, *(case for rule in step.fields for case in rule.cases)])
    return used


def _limits(
    learner: StepLearner,
    steps: Sequence[RoutineStep],
    runs: Sequence[LessonRun],
    briefing: Briefing,
) -> tuple[ColumnLimit, ...]:
    """A column that no step uses may have decided something, as `urgent: no` does unseen."""
    columns, is_whole = list(learner.run.values.cells), steps[-1].action == "end"
    used = _columns_used(steps) | set(columns_among(briefing.given, columns))
    # A detour may have been what such a column called for.
    direct = [
        each
        for each in learner.runs
        if each is learner.run or not _has_detour(each, learner) or not is_whole
    ]
    limits = []
    for column in columns:
        cells = [each.values.cells[column] for each in learner.runs]
        never_recurs = len({each.values.cells[column] for each in runs}) == len(runs)
        allowed = None
        if len(set(cells)) == 1:
            allowed = cells
        elif column not in used and not never_recurs:
            allowed = [each.values.cells[column] for each in direct]
        elif column not in used and is_whole:
            raise UnlearnedError(
                f"the model is told of the column {column!r}, which differs in every row and which"
                " no step uses"
            )
        seen = {trait for cell in cells for trait in traits(cell, briefing.thresholds)}
        limits.append(_limit(column, sorted(seen), allowed))
    return tuple(limits)


def _has_detour(run: LessonRun, learner: StepLearner) -> bool:
    partners = learner.partners[run]
    return any(each not in partners and each.action != "end" for each in run.presses)


def _limit(column: str, seen: Sequence[str], allowed: Sequence[str] | None) -> ColumnLimit:
    digests = None if allowed is None else tuple(sorted(set(map(digest_of_cell, allowed))))
    return ColumnLimit(column=column, traits=tuple(seen), digests=digests)


def _keeping_out(
    other: LessonRun,
    limits: tuple[ColumnLimit, ...],
    learner: StepLearner,
    steps: Sequence[RoutineStep],
    briefing: Briefing,
) -> tuple[ColumnLimit, ...]:
    """A row that was done otherwise must not fit, unless it only did more, as in a correction."""
    if any(breaches(limits, other.values, briefing.thresholds)):
        return limits
    narrowed = []
    for limit in limits:
        cells = [each.values.cells[limit.column] for each in learner.runs]
        is_choice = len(set(cells)) < len(cells) or all(map(is_flag, cells))
        tells_apart = is_choice and other.values.cells[limit.column] not in cells
        narrowed.append(_limit(limit.column, limit.traits, cells) if tells_apart else limit)
    if tuple(narrowed) != limits:
        return tuple(narrowed)
    if any(each.asked for each in other.presses) and all(step.asks is None for step in steps):
        raise UnlearnedError("the model asked a person in some rows, and no column tells which")
    if not sends_all_of(other, learner.run.learnable[: len(steps) - 1], learner.run):
        raise UnlearnedError("some rows submitted something else, and no column tells which")
    return limits
