"""Notices a model that repeats itself to no effect.

A step is a repeat if one of the last few steps did the same, give or take a few pixels, and it led
to nothing new: the screen and the tools' output have both been seen lately. Remembering several
screens sees through a blinking caret, and through a menu that is opened and shut in turn.
"""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from deskfleet.record import ActionRecord, Step

WARN_AT = 4
STOP_AT = 10
_LONGEST_CYCLE = 4
_OUTCOMES_KEPT = 24
_JITTER_PX = 8
_POINTS = ("coordinate", "start_coordinate", "region")


class StuckWatch:
    def __init__(self) -> None:
        self._repeats = 0
        self._actions: deque[list[ActionRecord]] = deque(maxlen=_LONGEST_CYCLE)
        self._outcomes: deque[int] = deque(maxlen=_OUTCOMES_KEPT)

    def judge(self, step: Step) -> Literal["fine", "warn", "stop"]:
        # What the computer says of an action describes the action or the screen, so adds nothing.
        outputs = [action.output for action in step.actions if action.tool != "computer"]
        outcome = hash((step.screenshot, *outputs))
        done_before = any(_alike(step.actions, earlier) for earlier in self._actions)
        self._repeats = self._repeats + 1 if done_before and outcome in self._outcomes else 0
        self._actions.append(step.actions)
        self._outcomes.append(outcome)
        if self._repeats >= STOP_AT:
            return "stop"
        return "warn" if self._repeats == WARN_AT else "fine"


def _alike(these: Sequence[ActionRecord], those: Sequence[ActionRecord]) -> bool:
    return len(these) == len(those) and all(map(_same_action, these, those))


def _same_action(one: ActionRecord, other: ActionRecord) -> bool:
    return (one.tool, one.name) == (other.tool, other.name) and all(
        _same_argument(one.tool, name, one.input.get(name), other.input.get(name))
        for name in one.input.keys() | other.input.keys()
    )


def _same_argument(tool: str, name: str, one: object, other: object) -> bool:
    if one == other or (tool == "computer" and name in ("duration", "scroll_amount")):
        return True
    if name in _POINTS and isinstance(one, list) and isinstance(other, list):
        return all(
            isinstance(a, int | float) and isinstance(b, int | float) and abs(a - b) <= _JITTER_PX
            for a, b in zip(one, other, strict=False)
        )
    return False
