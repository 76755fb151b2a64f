"""How long a request is worth waiting for, judged by what requests like it have done.

A slow answer and a long poll look the same from outside. So a request gets the benefit of the doubt
once, and what it then does is remembered under its *shape*.
"""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from agent_pod.desktop_protocol.interface import LOADING_CAP_S

FOLLOWS_S = 0.5
"""A request that begins this soon after an answer is taken for its consequence."""
HANGS_S = 10.0
SLOW_S = 1.0

_REPEATS_FOR_S = 10.0
_MAX_ROUNDS = 4
_ROUND_S = 0.05
_ROUNDS_FOR_S = 3.0
_REMEMBERED = 1000
_SHAPE_CHARS = 2000
_CHANGING = re.compile(r"(?<=[?&]\w=)[^& ]*|(?<![\w-])[\w-]*?\d[\w-]*")
"""Cache busters such as `t=NxYz`, and any word with a digit in it."""
_LONG_POLL = re.compile(r"^\S+ \S*(long[-_]?poll|transport=polling|/cometd/|/xhr_streaming)", re.I)
_LIKE_LONG_POLL = re.compile(r"^\S+ [^ ?]*/(poll|bus|comet|listen|subscribe)/?[? ]", re.I)


class Patience(NamedTuple):
    seconds: float
    warns: bool
    """Whether the model is told if it takes longer."""
    is_routine: bool = False
    """If it is answered quickly it was the page's own polling, and has nothing to draw."""


FULL = Patience(LOADING_CAP_S, warns=True)
ROUTINE = Patience(LOADING_CAP_S, warns=True, is_routine=True)
REPLY = Patience(HANGS_S, warns=True)
BRIEF = Patience(3.0, warns=True)
GLANCE = Patience(SLOW_S, warns=False)
NONE = Patience(0, warns=False)


def shape_of(method: str, url: str, body: str = "") -> str:
    """The body counts, since many applications send everything to one address."""
    return _CHANGING.sub("#", f"{method} {url[:_SHAPE_CHARS]} {body[:_SHAPE_CHARS]}")


def is_named_as_poll(shape: str) -> bool:
    return bool(_LONG_POLL.match(shape) or _LIKE_LONG_POLL.match(shape))


@dataclass
class Habit:
    """What requests of one shape have done."""

    shape: str
    hangs: bool = False
    _is_quick: bool = False
    _unprompted: float = -math.inf
    _repeated: float = -math.inf
    _poll_ended: float = -math.inf
    _round: float = -math.inf
    _rounds: int = 0

    def began_unprompted(self, now: float) -> None:
        if now - self._unprompted <= _REPEATS_FOR_S:
            self._repeated = now
        self._unprompted = now

    def answered(self, now: float, took_s: float, *, was_awaited: bool) -> None:
        self._is_quick, self.hangs = took_s < SLOW_S, False
        if not was_awaited and not self._is_quick:
            self._poll_ended = now

    def is_renewed(self, now: float) -> bool:
        """Whether one that begins now takes the place of a long poll."""
        if renewed := now - self._poll_ended <= FOLLOWS_S:
            self.hangs = True
        return renewed

    def goes_on(self, now: float, input_ended: float) -> bool:
        """Counts one that begins now. True once there have been too many for one action."""
        if self._round < input_ended <= now:
            self._rounds = 0
        if now - self._round >= _ROUND_S:
            self._round, self._rounds = now, self._rounds + 1
        if endless := self._rounds > _MAX_ROUNDS and now - input_ended > _ROUNDS_FOR_S:
            self._repeated = now
        return endless

    def is_long_poll(self) -> bool:
        return self.hangs or is_named_as_poll(self.shape)

    def patience(self, now: float, *, follows_answer: bool, follows_input: bool) -> Patience:
        if _LONG_POLL.match(self.shape) or (follows_answer and _LIKE_LONG_POLL.match(self.shape)):
            return NONE
        if now - self._repeated <= _REPEATS_FOR_S:
            # A Refresh button may ask for just what the page also asks for by itself.
            return ROUTINE if self._is_quick and follows_input else NONE
        if self.hangs:
            # What a new page opens is a long poll. What the input itself sends may be a Save.
            return NONE if follows_answer else BRIEF
        return FULL


class RequestHistory:
    def __init__(self) -> None:
        self._habits: dict[str, Habit] = {}

    def of(self, shape: str) -> Habit:
        habit = self._habits[shape] = self._habits.pop(shape, Habit(shape))
        if len(self._habits) > _REMEMBERED:
            del self._habits[next(iter(self._habits))]
        return habit
