"""Notices a model that repeats itself to no effect.

A step is a repeat if one of the last few did the same, give or take a few pixels, and led to the
same screen and the same output. Looking back several steps sees through click-and-wait cycles, a
blinking caret, and a menu that is opened and shut in turn.
"""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from deskfleet.schema.record import ActionRecord, Step

WARN_AT = 4
STOP_AT = 10
_LONGEST_CYCLE = 6
_JITTER_PX = 8
_POINTS = ("coordinate", "start_coordinate", "region")
_TARGETS = ("target", "from")


class StuckDetector:
    def __init__(self) -> None:
        self._repeats = 0
        self._latest: deque[tuple[list[ActionRecord], object]] = deque(maxlen=_LONGEST_CYCLE)

    def judge(self, step: Step) -> Literal["fine", "warn", "stop"]:
        # What the computer says of an action describes the action or the screen, so adds nothing.
        outputs = [action.output for action in step.actions if action.tool != "computer"]
        outcome = (step.screenshot, outputs)
        repeated = any(
            outcome == earlier_outcome and _alike(step.actions, earlier_actions)
            for earlier_actions, earlier_outcome in self._latest
        )
        self._repeats = self._repeats + 1 if repeated else 0
        self._latest.append((step.actions, outcome))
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
    if one == other or (tool in ("computer", "browser") and name in ("duration", "scroll_amount")):
        return True
    if tool == "browser" and name in _TARGETS:
        name, one, other = "coordinate", _point_of(one), _point_of(other)
    if name in _POINTS and isinstance(one, list) and isinstance(other, list):
        return all(
            isinstance(a, int | float) and isinstance(b, int | float) and abs(a - b) <= _JITTER_PX
            for a, b in zip(one, other, strict=False)
        )
    return False


def _point_of(target: object) -> list[object] | None:
    return [target.get("x"), target.get("y")] if isinstance(target, dict) else None
