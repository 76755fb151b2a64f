"""Whether a routine that was learned with one more lesson becomes the next version."""

from datetime import date

from deskfleet.routines.fitting import branch_for, typed_cases
from deskfleet.routines.templates import RowValues, wanted
from deskfleet.schema.lesson import Lesson
from deskfleet.schema.routine import Branch, Routine

_MOST_BRANCHES = 8


def next_version(new: Routine, current: Routine, lesson: Lesson) -> Routine | None:
    """None if the current one stays."""
    today = date.fromisoformat(lesson.today)
    branch, old = (branch_for(each, lesson.cells, today) for each in (new, current))
    if isinstance(old, Branch) and not lesson.follows_mismatch:
        # The model did a row that the routine could do. That matters only if it did otherwise.
        values = RowValues.of(lesson.cells, lesson.today)
        is_same = isinstance(branch, Branch) and _deeds(branch, values) == _deeds(old, values)
        return None if is_same else new
    is_whole = [any(each.is_whole for each in r.branches) for r in (new, current)]
    if (
        _meaning(new) == _meaning(current)
        or not isinstance(branch, Branch)
        or is_whole[0] < is_whole[1]
    ):
        return None
    if isinstance(old, Branch):
        return new
    # Odd rows are the ones that teach, so in time they push the usual ones' lessons out.
    kept = [b for b in current.branches if not any(_covers(each, b) for each in new.branches)]
    branches = sorted((*new.branches, *kept), key=lambda each: not each.is_whole)
    return new.model_copy(update={"branches": tuple(branches[:_MOST_BRANCHES])})


def could_replay(current: Routine, lesson: Lesson) -> bool:
    return isinstance(branch_for(current, lesson.cells, date.fromisoformat(lesson.today)), Branch)


def _meaning(routine: Routine) -> object:
    """Whichever rows taught it."""
    return routine.model_dump(exclude={"branches": {"__all__": {"steps": {"__all__": {"seen"}}}}})


def _deeds(branch: Branch, values: RowValues) -> object:
    """What it would do for a row, in whichever order and by whichever way."""
    rules = (rule for step in branch.steps for rule in step.fields)
    wants = ((rule.field.key, wanted(rule.cases, values)) for rule in rules)
    fills = {(key, found.text) for key, found in wants if found and found.sets}
    presses = sum(step.known_fields is not None for step in branch.steps)
    asks = any(step.asks for step in branch.steps)
    return fills, presses, asks, branch.is_whole, branch.output.source


def _covers(branch: Branch, other: Branch) -> bool:
    """Whether it takes every row that the other does."""
    limits = {each.column: each for each in branch.limits}
    for theirs in other.limits:
        ours = limits.get(theirs.column, theirs)
        if not set(ours.traits) >= set(theirs.traits):
            return False
        if ours.digests is not None and not set(ours.digests) >= set(theirs.digests or [""]):
            return False
    choices, their_choices = _choices(branch), _choices(other)
    columns = {column for column, _ in choices}
    is_lacking = any(each[0] in columns for each in their_choices - choices)
    return not is_lacking and branch.is_whole >= other.is_whole


def _choices(branch: Branch) -> set[tuple[str, str]]:
    cases = (case for some in typed_cases(branch.steps) for case in some)
    return {(case.column, case.equals) for case in cases if case.column and case.equals}
