"""Which rows a branch is trusted with. Every column that the model is told of is accounted for."""

from collections.abc import Sequence

from deskfleet.routines.agreement import Agreement, UnlearnedError
from deskfleet.routines.alignment import agree, only_in, sends_all_of, sends_more
from deskfleet.routines.briefing import Briefing, columns_among
from deskfleet.routines.fitting import breaches, digest_of_cell
from deskfleet.routines.formats import is_flag, traits
from deskfleet.routines.matching import MismatchError, misread
from deskfleet.routines.presses import LessonRun
from deskfleet.routines.templates import columns_in, slots
from deskfleet.schema.lesson import PageView
from deskfleet.schema.routine import ColumnLimit, RoutineStep

Limits = tuple[ColumnLimit, ...]


def learn_limits(
    rows: Agreement, steps: Sequence[RoutineStep], runs: Sequence[LessonRun], briefing: Briefing
) -> Limits:
    """`runs` are all of the lessons. Raises UnlearnedError."""
    limits = _by_own_rows(rows, steps, runs, briefing)
    others = [
        each for each in runs if not (each in rows.runs or _comes_to_the_same(each, rows, steps))
    ]
    for other in others:
        if fits(other, limits, briefing):
            limits = tuple(_keeping_out(other, limit, rows) for limit in limits)
    _refuse_unexplained([each for each in others if fits(each, limits, briefing)], rows, steps)
    return limits


def fits(run: LessonRun, limits: Limits, briefing: Briefing) -> bool:
    return not any(breaches(limits, run.values, briefing.thresholds))


def _by_own_rows(
    rows: Agreement, steps: Sequence[RoutineStep], runs: Sequence[LessonRun], briefing: Briefing
) -> Limits:
    """A column that no step uses may have decided something, as `urgent: no` does unseen."""
    columns, is_whole = list(rows.run.values.cells), steps[-1].action == "end"
    used = _columns_used(steps) | set(columns_among(briefing.given, columns))
    direct = [each for each in rows.runs if not _has_detour(each, rows, len(steps) - 1)]
    limits = []
    for column in columns:
        cells, own = ([each.values.cells[column] for each in some] for some in (rows.runs, direct))
        never_recurs = len({each.values.cells[column] for each in runs}) == len(runs)
        # The other rows' detours may be what their values call for, as with a tab for refunds.
        is_apart = len(own) < len(cells) and sum(map(own.__contains__, cells)) == len(own)
        allowed = None
        if len(set(cells)) == 1:
            allowed = cells
        elif (is_apart and _recurs(cells)) or (column not in used and not never_recurs):
            allowed = own
        elif column not in used and is_whole:
            raise UnlearnedError(
                f"the model is told of the column {column!r}, which differs in every row and which"
                " no step uses"
            )
        seen = {trait for cell in cells for trait in traits(cell, briefing.thresholds)}
        limits.append(_limit(column, sorted(seen), allowed))
    return tuple(limits)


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


def _has_detour(run: LessonRun, rows: Agreement, until: int) -> bool:
    """On its way through that many presses. To look at its work afterwards is none."""
    if run is rows.run or not (partners := [*filter(None, rows.partners[run][:until])]):
        return False
    last = max(map(run.presses.index, partners))
    ours, theirs = rows.run.presses[:until], run.presses[: last + 1]
    return bool(only_in(ours, rows.run, theirs, run) or only_in(theirs, run, ours, rows.run))


def _comes_to_the_same(other: LessonRun, rows: Agreement, steps: Sequence[RoutineStep]) -> bool:
    """It filled a field in by another way, such as a search dialog, and submitted the same form."""
    own, presses = rows.run.presses, other.presses
    for each in only_in(presses, other, own, rows.run):
        in_dialog = (p.view.dialog is not None for p in presses[presses.index(each) :][:2])
        is_in_field = each.target and (each.target.key or each.target.role == "option")
        is_way_to_a_value = (is_in_field or any(in_dialog)) and not each.sends
        is_more = each.matters and each.action != "end" and not is_way_to_a_value
        if is_more or each.asked is not None:
            return False
    submitted = [(step, one) for step, one in zip(steps, own, strict=False) if one.sends]
    for step, one in submitted:
        same = next((each for each in presses if agree(one, rows.run, each, other)), None)
        try:
            misread(step, same.view if same else PageView(), other.values)
        except MismatchError:
            return False
    return any(step.fields for step, _ in submitted) and sends_all_of(other, own, rows.run)


def _recurs(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(set(filled)) < len(filled)


def _limit(column: str, seen: Sequence[str], allowed: Sequence[str] | None) -> ColumnLimit:
    digests = None if allowed is None else tuple(sorted(set(map(digest_of_cell, allowed))))
    return ColumnLimit(column=column, traits=tuple(seen), digests=digests)


def _keeping_out(other: LessonRun, limit: ColumnLimit, rows: Agreement) -> ColumnLimit:
    """A row that was done otherwise must not fit, if this column is a choice that tells it."""
    cells = [each.values.cells[limit.column] for each in rows.runs]
    is_choice = len(set(cells)) < len(cells) or all(map(is_flag, cells))
    if is_choice and other.values.cells[limit.column] not in cells and limit.digests is None:
        return _limit(limit.column, limit.traits, cells)
    return limit


def _refuse_unexplained(
    others: Sequence[LessonRun], rows: Agreement, steps: Sequence[RoutineStep]
) -> None:
    """Rows that fit and were done otherwise may only have lost their way, or corrected a slip."""
    presses, is_whole = rows.run.learnable[: len(steps) - 1], steps[-1].action == "end"
    for other in others:
        asked = [each for each in other.presses if each.asked is not None]
        is_asked_too = any(step.asks for step in steps) and all(p.action != "model" for p in asked)
        if asked and is_whole and not is_asked_too:
            raise UnlearnedError("the model asked a person in some rows, and no column tells which")
        if not sends_all_of(other, presses, rows.run) or (is_whole and sends_more(other, rows.run)):
            raise UnlearnedError("some rows submitted something else, and no column tells which")
    if len(others) > len(rows.runs):
        raise UnlearnedError("most rows were done another way, and no column tells which")
