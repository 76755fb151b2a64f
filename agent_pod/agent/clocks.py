"""The two limits on time: a task's `timeout_s`, and a pod's longest life."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from agent_pod.concurrency import Changes

_TICK_S = 0.001
_WAITING_SHARE = 0.1
_WRAP_UP_SHARE = 0.2
_WRAP_UP_S = 90


def now() -> float:
    return asyncio.get_running_loop().time()


async def sleep_until(moment: float) -> None:
    await asyncio.sleep(moment - now())


class TaskClock:
    """Counts the time that a task spends working, and stands still while it has to wait."""

    def __init__(self) -> None:
        self._start = now()
        self._waits = 0
        self._stopped_at = 0.0
        self._changes = Changes()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Waits may overlap."""
        if not self._waits:
            self._stopped_at = now()
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self._start += now() - self._stopped_at
                self._changes.announce()

    @property
    def reading(self) -> float:
        return (self._stopped_at if self._waits else now()) - self._start

    async def sleep(self, seconds: float) -> None:
        """Return once this much more has been counted."""
        goal = self.reading + seconds
        while (left := goal - self.reading) > _TICK_S:
            await asyncio.sleep(left)
            if goal - self.reading > _TICK_S:
                await self._changes.until(lambda: not self._waits)


@dataclass(frozen=True)
class Lifespan:
    """Moments on the event loop's clock. Unlike a task's clock, a life includes every wait."""

    last_claim: float = math.inf
    """A pod that is still idle leaves, so that every task gets most of a life."""
    last_work: float = math.inf
    """A task that is still running ends, with time left to collect, tear down and report."""
    end: float = math.inf

    @classmethod
    def starting(cls, born: float, life_s: float | None) -> Self:
        if life_s is None:
            return cls()
        return cls(
            last_claim=born + life_s * _WAITING_SHARE,
            last_work=born + life_s - min(life_s * _WRAP_UP_SHARE, _WRAP_UP_S),
            end=born + life_s,
        )
