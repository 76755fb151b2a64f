"""Which presses of two rows are the same one, whatever detours lie between them."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from deskfleet.routines.explaining import Sample, explain
from deskfleet.routines.locators import common_page, target_locator
from deskfleet.routines.presses import LessonRun, RowPress
from deskfleet.routines.templates import RowValues
from deskfleet.schema.lesson import PageControl

_MATTERS = 1000
_ONLY_WHERE_NEXT = re.compile(
    r" (and|&) (continue( editing)?|stay|close|exit|new|add another|go back|view)$| \(ctrl\+.\)$"
)

Partners = list[RowPress | None]
"""For each press of one run, the same press of another."""


def pressed_by(press: RowPress) -> PageControl | None:
    """Enter in a form presses its default button."""
    is_enter = press.action == "key" and press.text == "Return" and press.target
    return (press.view.default_button if is_enter else None) or press.target


def agree(one: RowPress, run: LessonRun, other: RowPress, other_run: LessonRun) -> bool:
    if is_same(one, run, other, other_run):
        return True
    is_alike = one.sends and other.sends and _deed(one) and _deed(one) == _deed(other)
    return bool(is_alike) and share_page(one, run, other, other_run)


def _deed(press: RowPress) -> str | None:
    """ "Save", "Save and close" and ctrl+s do one thing. "Save and send" does another."""
    if press.action == "key" and press.text.lower() == "ctrl+s":
        return "save"
    control = pressed_by(press)
    if control is None or control.role != "button" or control.is_listed:
        return None
    return _ONLY_WHERE_NEXT.sub("", control.name.casefold())


def share_page(one: RowPress, run: LessonRun, other: RowPress, other_run: LessonRun) -> bool:
    return _is_one_page((one.page, run.values), (other.page, other_run.values))


@lru_cache(maxsize=256)
def _is_one_page(*pages: tuple[str, RowValues]) -> bool:
    return common_page(pages) is not None


def _signs_in(press: RowPress) -> bool:
    return any(press.fields[key].kind == "password" for key in press.edits)


def is_same(one: RowPress, run: LessonRun, other: RowPress, other_run: LessonRun) -> bool:
    values = run.values, other_run.values
    target, other_target = pressed_by(one), pressed_by(other)
    kinds = [
        ("left_click", "") if reached is not each.target else (each.action, each.text)
        for each, reached in ((one, target), (other, other_target))
    ]
    if one.action == other.action == "navigate":
        return bool(explain([*map(Sample, (one.text, other.text), values)]))
    if kinds[0] != kinds[1] or (one.view.dialog is None) != (other.view.dialog is None):
        return False
    # Many an application has its sign-in on every page.
    if not (share_page(one, run, other, other_run) or (_signs_in(one) and _signs_in(other))):
        return False
    if target and other_target:
        return target_locator([(target, run.values), (other_target, other_run.values)]) is not None
    return target is other_target


def align(run: LessonRun, other: LessonRun) -> Partners | None:
    """None unless `other` does all that matters in `run`, and nothing more that does."""
    ours, theirs = run.learnable[:-1], other.learnable[:-1]
    last, their_last = run.learnable[-1], other.learnable[-1]
    if last.action != their_last.action or _leaves_edits_behind(other, run):
        return None

    @cache
    def best(at: int, their_at: int) -> tuple[int, tuple[tuple[int, int], ...]]:
        """Of the presses before these places. Of two that fit, the later counts."""
        if not (at and their_at):
            return 0, ()
        one, two = ours[at - 1], theirs[their_at - 1]
        ways = [best(at - 1, their_at), best(at, their_at - 1)]
        if agree(one, run, two, other):
            score, pairs = best(at - 1, their_at - 1)
            score += 1 + _MATTERS * (one.matters + two.matters)
            ways.insert(0, (score, (*pairs, (at - 1, their_at - 1))))
        return max(ways, key=lambda way: way[0])

    score, pairs = best(len(ours), len(theirs))
    if score // _MATTERS != sum(each.matters for each in (*ours, *theirs)):
        return None
    places = dict(pairs)
    partners: Partners = [theirs[places[at]] if at in places else None for at in range(len(ours))]
    # The other row may have gone on to look at its work.
    after = places.get(len(ours) - 1, len(theirs) - 1) + 1 if ours else 0
    ending = their_last if last.action == "model" else other.learnable[after]
    return [*partners, ending if share_page(last, run, ending, other) else None]


def _leaves_edits_behind(run: LessonRun, other: LessonRun) -> bool:
    """Whether it changed a field that `other` did not, which was out of sight when it mattered."""
    known = {key for each in other.learnable for key in each.edits}
    for at, press in enumerate(run.learnable):
        then = next(each for each in run.learnable[at:] if each.matters)
        if then.page == press.page and press.edits.keys() - then.fields.keys() - known:
            return True
    return False


def only_in(
    presses: Sequence[RowPress], run: LessonRun, others: Sequence[RowPress], other: LessonRun
) -> list[RowPress]:
    """Those that the others do not have, in any order."""
    return [one for one in presses if not any(agree(one, run, each, other) for each in others)]


def sends_all_of(other: LessonRun, presses: Sequence[RowPress], run: LessonRun) -> bool:
    """Whether `other` submits what these do."""
    left = iter(other.presses)
    return all(any(_may_be(one, run, each, other) for each in left) for one in presses if one.sends)


def _may_be(one: RowPress, run: LessonRun, other: RowPress, other_run: LessonRun) -> bool:
    """Enter may have pressed any of its page's buttons."""
    is_unknown = any(
        each.action == "key" and pressed_by(each) is each.target for each in (one, other)
    )
    is_possible = is_unknown and other.sends and share_page(one, run, other, other_run)
    return is_possible or agree(one, run, other, other_run)


def sends_more(other: LessonRun, run: LessonRun) -> bool:
    """Whether `other` submits anything but a correction, a sign-in or the answer to a dialog."""
    own = [each for each in run.presses if each.sends]
    deeds = {_deed(each) for each in own} - {None}
    for each in other.presses:
        is_known = _deed(each) in deeds or each.view.dialog is not None or _signs_in(each)
        if each.sends and not is_known and not any(_may_be(one, run, each, other) for one in own):
            return True
    return False
