"""Which of the desktop's requests still wait for an answer."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile

_REMEMBERED = 4096
_LONG_POLL_S = 1.0
_RENEWAL_S = 0.5


@dataclass
class PendingRequest:
    clock: Callable[[], float]
    began: float
    waiting: bool = True
    answered: float | None = None
    first_answered: float | None = None

    def answer(self) -> None:
        """An answer has come, or more of it."""
        self.waiting, self.answered = False, self.clock()
        self.first_answered = self.first_answered or self.answered

    def end(self) -> None:
        """No more will come. A page reacts to a failure as it does to an answer."""
        if self.waiting:
            self.answer()

    def forget(self) -> None:
        self.waiting = False


class PendingRequests:
    """The proxy keeps it, and the wait for a screen reads it. Times are `time.monotonic()`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._recent: deque[PendingRequest] = deque(maxlen=_REMEMBERED)

    def begin(self) -> PendingRequest:
        self._recent.append(PendingRequest(self.clock, self.clock()))
        return self._recent[-1]

    def unanswered_since(self, moment: float) -> int:
        """How many requests that began at or after `moment` still wait for their answer.

        A long poll from before `moment` that is answered and at once sent again is not new.
        """
        waiting = [request for request in self._since(moment) if request.waiting]
        for ended in self._outlasting(moment) if waiting else ():
            renewals = [each for each in waiting if 0 <= each.began - ended <= _RENEWAL_S]
            if renewals:
                waiting.remove(renewals[0])
        return len(waiting)

    def last_answer_since(self, moment: float) -> float | None:
        answers = (request.answered for request in self._since(moment))
        return max((answer for answer in answers if answer is not None), default=None)

    def _outlasting(self, moment: float) -> Iterator[float]:
        """When the requests that had long been open at `moment` got their answers."""
        for request in self._recent:
            ended = request.first_answered
            if ended and request.began + _LONG_POLL_S < moment <= ended:
                yield ended

    def _since(self, moment: float) -> Iterator[PendingRequest]:
        return takewhile(lambda request: request.began >= moment, reversed(self._recent))
