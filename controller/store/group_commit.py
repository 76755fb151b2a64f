"""Group commit: does many callers' work of one kind in one transaction.

Each kind has at most one transaction under way. So a flood of one kind, such as claims, delays
another, such as renewals, by a single transaction.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from controller.errors import StoreUnavailableError
from controller.store.database import Database
from controller.store.transaction import Transaction

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Backpressure. A pod that has waited much longer has sent its request again. Serving the old
# copies as well would put a controller that is behind ever further behind.
_PATIENCE_S = 10.0
_BEHIND = "The controller is behind. Send it again."


class Linger:
    """How long to gather callers: not at all on a quiet fleet, longer as the load grows."""

    _MEMORY_S = 2.0
    _QUIET_RATE = 15.0
    _FULL_RATE = 100.0

    def __init__(self, longest_s: float) -> None:
        self._longest_s = longest_s
        self._rate = 0.0
        self._at = 0.0

    def note_arrival(self) -> None:
        now = time.monotonic()
        self._rate = self._rate * math.exp((self._at - now) / self._MEMORY_S) + 1 / self._MEMORY_S
        self._at = now

    @property
    def seconds(self) -> float:
        load = (self._rate - self._QUIET_RATE) / (self._FULL_RATE - self._QUIET_RATE)
        return self._longest_s * min(1.0, max(0.0, load))


@dataclass
class _Pending(Generic[Item, Answer]):
    item: Item
    since: float
    answer: asyncio.Future[Answer]


def resolve(future: asyncio.Future[Answer], answer: Answer | Exception) -> None:
    """Does nothing if its caller has an answer, or has gone."""
    if future.done():
        return
    if isinstance(answer, Exception):
        future.set_exception(answer)
    else:
        future.set_result(answer)


class GroupCommit(Generic[Item, Answer]):
    """`work` answers each item, in order, with a value or an exception for its caller alone."""

    def __init__(
        self,
        database: Database,
        work: Callable[[Transaction, Sequence[Item]], Sequence[Answer | Exception]],
        longest_linger_s: float = 0.15,
        at_once: int = 2000,
    ) -> None:
        self._database = database
        self._work = work
        self._linger = Linger(longest_linger_s)
        self._at_once = at_once
        self._waiting: list[_Pending[Item, Answer]] = []
        self._runner: asyncio.Task[None] | None = None

    async def caught_up(self) -> None:
        if self._runner is not None:
            await asyncio.wait([self._runner])

    async def __call__(self, item: Item) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Pending(item, time.monotonic(), future))
        self._linger.note_arrival()
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return await future

    async def _run(self) -> None:
        while self._waiting:
            if len(self._waiting) < self._at_once:
                await asyncio.sleep(self._linger.seconds)
            if group := self._next_group():
                answers = await self._answer([caller.item for caller in group])
                for caller, answer in zip(group, answers, strict=True):
                    resolve(caller.answer, answer)

    def _next_group(self) -> list[_Pending[Item, Answer]]:
        fresh, earliest = [], time.monotonic() - _PATIENCE_S
        for caller in self._waiting:
            if caller.since < earliest:
                resolve(caller.answer, StoreUnavailableError(_BEHIND))
            else:
                fresh.append(caller)
        self._waiting = fresh[self._at_once :]
        return fresh[: self._at_once]

    async def _answer(self, items: list[Item]) -> Sequence[Answer | Exception]:
        try:
            return await self._database.write(self._work, items)
        except StoreUnavailableError as error:
            return [error] * len(items)
        except Exception as error:
            if len(items) == 1:
                return [error]
            # One bad item must not fail its neighbours.
            return [(await self._answer([item]))[0] for item in items]
