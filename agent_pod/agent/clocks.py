"""The two limits on time: a task's `timeout_s`, and a pod's longest life."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent_pod.concurrency import Changes
from agent_pod.event_loop import awake_time, real_time

_TICK_S = 0.001
_LOOK_EVERY_S = 0.5
_WAITING_SHARE = 0.1
_WRAP_UP_SHARE = 0.2
_WRAP_UP_S = 90
_HELD_UP_SHARE = 0.1


class TaskClock:
    """Counts the time that a task spends working, and stands still while it has to wait."""

    def __init__(self, time: Callable[[], float] = awake_time) -> None:
        self._time = time
        self._born = self._updated = time()
        self._reading = 0.0
        self._waits: list[str | None] = []
        self._lost_s: defaultdict[str, float] = defaultdict(float)
        self._changes = Changes()

    @contextmanager
    def stopped(self, outage: str | None = None) -> Iterator[None]:
        """Waits may overlap. `outage` is a sentence on the hold or fault, if one is the cause."""
        self._update()
        self._waits.append(outage)
        try:
            yield
        finally:
            self._update()
            self._waits.remove(outage)
            self._changes.announce()

    def turn_back(self, reading: float, outage: str) -> None:
        """The time since that reading has turned out to be an outage's."""
        self._update()
        self._lost_s[outage] += self._reading - reading
        self._reading = reading

    @property
    def reading(self) -> float:
        self._update()
        return self._reading

    @property
    def outages_s(self) -> float:
        self._update()
        return sum(self._lost_s.values())

    def held_up_by(self) -> str | None:
        """The longest outage if outages have taken a real part of the time, or the present one."""
        if self.outages_s <= (self._updated - self._born) * _HELD_UP_SHARE:
            return self._outage()
        return max(self._lost_s, key=self._lost_s.__getitem__)

    async def sleep(self, seconds: float) -> None:
        """Return once this much more has been counted."""
        goal = self.reading + seconds
        while (left := goal - self.reading) > _TICK_S:
            await asyncio.sleep(left)
            if goal - self.reading > _TICK_S:
                await self._changes.until(lambda: not self._waits)

    def _update(self) -> None:
        now = self._time()
        passed, self._updated = now - self._updated, now
        if not self._waits:
            self._reading += passed
        elif outage := self._outage():
            self._lost_s[outage] += passed

    def _outage(self) -> str | None:
        return next(filter(None, reversed(self._waits)), None)


class Lifespan:
    """Unlike a task's clock, a life includes every wait, until its task is granted more."""

    def __init__(
        self, life_s: float | None, deadline_s: float | None = None, drain_s: float | None = None
    ) -> None:
        self._life_s = life_s or math.inf
        self._drain_s = min(self._life_s, drain_s or math.inf)
        self._born = awake_time()
        self._last_claim_at = self._born + self._life_s * _WAITING_SHARE
        self._deadline = real_time() + (deadline_s or math.inf)
        self._wrap_up_s = min(self._life_s * _WRAP_UP_SHARE, _WRAP_UP_S)
        self.granted_s: Callable[[], float] = lambda: 0
        """How much longer it may live so far, as far as the platform's deadline allows."""

    def drain(self) -> None:
        """A platform that has asked a pod to stop waits no longer than one life, or `drain_s`."""
        self._deadline = min(self._deadline, real_time() + self._drain_s)

    @property
    def cut_short(self) -> bool:
        """Whether the platform ends it before its life is over."""
        return self._deadline - real_time() < self._born + self._life_s - awake_time()

    @property
    def may_claim(self) -> bool:
        return awake_time() < self._last_claim_at

    async def last_claim(self) -> None:
        """A pod that is still idle then leaves, so that every task gets most of a life."""
        await asyncio.sleep(self._last_claim_at - awake_time())

    async def last_work(self) -> None:
        """A task that is still running then ends, with time to collect, tear down and report."""
        await self._until_left(self._wrap_up_s)

    async def end(self) -> None:
        await self._until_left(0)

    def _left_s(self) -> float:
        of_life = self._born + self._life_s + self.granted_s() - awake_time()
        return min(of_life, self._deadline - real_time())

    async def _until_left(self, seconds: float) -> None:
        # Both limits can move meanwhile.
        while self._left_s() > seconds:
            await asyncio.sleep(_LOOK_EVERY_S)
