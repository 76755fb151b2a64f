"""The requests that have no answer yet, and which of them the wait for the screen is for."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from agent_pod.desktop.browser.loading.request_history import (
    FOLLOWS_S,
    FULL,
    GLANCE,
    HANGS_S,
    NONE,
    REPLY,
    SLOW_S,
    Patience,
    RequestHistory,
)

_REMEMBERED = 2000
_FROM_INPUT_S = 0.1


class RequestKind(Enum):
    PAGE = auto()
    """A tab's navigation. It lasts until the new document is parsed."""
    FRAME = auto()
    RESOURCE = auto()
    MESSAGE = auto()
    """On a WebSocket. Whatever comes next on that socket is its answer."""


@dataclass
class OpenRequest:
    kind: RequestKind
    shape: str
    session: str
    tab: str = ""
    frame: str = ""
    loader: str = ""
    """Names the document that it belongs to, or that it brings."""
    is_shown: bool = False
    """Its document has taken the old one's place."""
    began: float = 0
    awaited_until: float = 0
    warns: bool = False
    is_routine: bool = False
    follows_input: bool = False
    follows_answer: bool = False
    """A new page or an answer led to it, rather than the input itself."""

    @property
    def is_navigation(self) -> bool:
        return self.kind in (RequestKind.PAGE, RequestKind.FRAME)


class OpenRequests:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._history = RequestHistory()
        self._acting = False
        self._input_ended = -math.inf
        self._answered_late = -math.inf
        self.by_id: dict[str, OpenRequest] = {}
        self.answered: float | None = None
        """When the latest answer came that the page may be about to draw."""

    def is_awaited(self) -> bool:
        now = self._clock()
        return any(now < request.awaited_until for request in self.by_id.values())

    def is_unfinished(self) -> bool:
        """Whether a screenshot now needs a warning."""
        return any(request.warns for request in self.by_id.values())

    def is_long_poll(self, key: str) -> bool:
        request = self.by_id.get(key)
        return bool(
            request and not request.warns and self._history.of(request.shape).is_long_poll()
        )

    def begin_action(self) -> None:
        """What was given up on is left behind, but for a page that is about to be replaced."""
        now = self._clock()
        self._acting, self._input_ended, self.answered = True, math.inf, None
        for request in self.by_id.values():
            replaces = request.kind is RequestKind.PAGE and not request.is_shown
            request.warns &= replaces or now < request.awaited_until

    def end_input(self) -> None:
        self._input_ended = self._clock()

    def end_action(self, *, gave_up: bool) -> None:
        now = self._clock()
        self._acting, self._input_ended = False, min(self._input_ended, now)
        for request in self.by_id.values():
            if gave_up:
                request.awaited_until = min(request.awaited_until, now)
            if request.warns and now - request.began >= HANGS_S:
                self._history.of(request.shape).hangs = True

    def begin(self, key: str, request: OpenRequest) -> None:
        now = request.began = self._clock()
        request.follows_answer = self.answered is not None or self._is_page_arriving()
        request.follows_input = self._acting and now <= self._input_ended + _FROM_INPUT_S
        request.follows_input &= not request.follows_answer
        patience = self._patience(request, now)
        request.awaited_until, request.warns = now + patience.seconds, patience.warns
        request.is_routine = patience.is_routine
        self.by_id[key] = request
        if len(self.by_id) > _REMEMBERED:
            del self.by_id[next(iter(self.by_id))]

    def responded(self, key: str) -> None:
        """Its headers have come. A page may renew a long poll on those alone."""
        now, request = self._clock(), self.by_id.get(key)
        if request and request.kind is not RequestKind.MESSAGE:
            self._history.of(request.shape).answered(
                now, now - request.began, was_awaited=now < request.awaited_until
            )

    def end(self, key: str, *, answered: bool = True) -> None:
        """A page reacts to a failure as it does to an answer."""
        if answered:
            self.responded(key)
        now, request = self._clock(), self.by_id.pop(key, None)
        if request and request.warns and not (request.is_routine and now - request.began < SLOW_S):
            self.answered = now
            if not self._acting:
                self._answered_late = now
            self._overtake(request)

    def drop(self, is_gone: Callable[[OpenRequest], bool]) -> None:
        """Nothing will come of these."""
        self.by_id = {key: each for key, each in self.by_id.items() if not is_gone(each)}

    def _overtake(self, answered: OpenRequest) -> None:
        """What a page opened by itself, and later requests have passed, is likely a long poll."""
        for each in self.by_id.values():
            if each.follows_answer and each.began < answered.began and not each.is_navigation:
                each.awaited_until = min(each.awaited_until, each.began + HANGS_S)

    def _patience(self, request: OpenRequest, now: float) -> Patience:
        if request.kind is RequestKind.PAGE:
            return FULL
        habit = self._history.of(request.shape)
        if request.kind is RequestKind.MESSAGE:
            if not self._acting:
                return NONE
            return GLANCE if request.follows_answer or habit.hangs else REPLY
        if habit.is_renewed(now):
            return NONE
        if not self._is_prompted(now):
            habit.began_unprompted(now)
            return NONE
        if habit.goes_on(now, self._input_ended):
            self.drop(lambda other: other.shape == request.shape and not other.follows_input)
            return NONE
        return habit.patience(
            now, follows_answer=request.follows_answer, follows_input=request.follows_input
        )

    def _is_prompted(self, now: float) -> bool:
        return self._acting or now - self._answered_late <= FOLLOWS_S or self._is_page_arriving()

    def _is_page_arriving(self) -> bool:
        return any(
            each.kind is RequestKind.PAGE and each.is_shown and each.warns
            for each in self.by_id.values()
        )
