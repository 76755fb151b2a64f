"""Does many callers' work of one kind in one transaction."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from controller.store.database import Database, StoreUnavailableError
from controller.store.transaction import Transaction

Item = TypeVar("Item")
Answer = TypeVar("Answer")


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


class Coalescer(Generic[Item, Answer]):
    """`work` answers each item, in order, with a value or an exception for its caller alone."""

    def __init__(
        self,
        database: Database,
        work: Callable[[Transaction, Sequence[Item]], Sequence[Answer | Exception]],
        longest_linger_s: float = 0.1,
    ) -> None:
        self._database = database
        self._work = work
        self._linger = Linger(longest_linger_s)
        self._waiting: list[tuple[Item, asyncio.Future[Answer]]] = []
        self._runner: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._linger.note_arrival()
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return await future

    async def _run(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._linger.seconds)
            group, self._waiting = self._waiting, []
            answers = await self._answer([item for item, _ in group])
            for (_, future), answer in zip(group, answers, strict=True):
                if future.done():
                    continue
                if isinstance(answer, Exception):
                    future.set_exception(answer)
                else:
                    future.set_result(answer)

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
