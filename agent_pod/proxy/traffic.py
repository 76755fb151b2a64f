"""Which of the desktop's requests still wait for an answer."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile

_REMEMBERED = 4096


@dataclass
class Request:
    clock: Callable[[], float]
    began: float
    waiting: bool = True
    answered: float | None = None

    def answer(self) -> None:
        """An answer has come, or more of it."""
        self.waiting, self.answered = False, self.clock()

    def end(self) -> None:
        """No more will come. A page reacts to a failure as it does to an answer."""
        if self.waiting:
            self.answer()

    def forget(self) -> None:
        self.waiting = False


class Requests:
    """The desktop's `Traffic`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._recent: deque[Request] = deque(maxlen=_REMEMBERED)

    def begin(self) -> Request:
        self._recent.append(Request(self.clock, self.clock()))
        return self._recent[-1]

    def unanswered_since(self, moment: float) -> int:
        return sum(request.waiting for request in self._since(moment))

    def last_answer_since(self, moment: float) -> float | None:
        answers = (request.answered for request in self._since(moment))
        return max((answer for answer in answers if answer is not None), default=None)

    def _since(self, moment: float) -> Iterator[Request]:
        return takewhile(lambda request: request.began >= moment, reversed(self._recent))
