"""Work that waits for a transaction. What arrives during one commit goes into the next.

An idle queue commits at once, and groups grow with the load.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from controller.errors import StoreUnavailableError
from controller.store.transaction import Transaction

Item = TypeVar("Item")
Answer = TypeVar("Answer")
GroupWork = Callable[[Transaction, Sequence[Item]], Sequence[Answer | Exception]]
"""Answers each item, in order, with a value or an exception for its caller alone."""
_Write = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]

# Backpressure. A pod that has waited much longer has sent its request again. Serving the old
# copies as well would put a controller that is behind ever further behind.
_PATIENCE_S = 10.0
_BEHIND = "The controller is behind. Send it again."
_GATHER_S = 0.1


@dataclass(eq=False, slots=True)
class _Pending:
    work: GroupWork[Any, Any]
    item: Any
    since: float
    answer: asyncio.Future[Any]


def resolve(future: asyncio.Future[Answer], answer: Answer | Exception) -> None:
    """Does nothing if its caller has an answer, or has gone."""
    if future.done():
        return
    if isinstance(answer, Exception):
        future.set_exception(answer)
    else:
        future.set_result(answer)


class CommitQueue:
    """A transaction takes `at_once` items of each kind, so a flood of one starves no other."""

    def __init__(
        self, write: _Write, at_once: int = 2000, *, yields_to: "CommitQueue | None" = None
    ) -> None:
        """While `yields_to` is busy, this queue gathers work for fewer and larger commits."""
        self._write = write
        self._at_once = at_once
        self._yields_to = yields_to
        self._waiting: list[_Pending] = []
        self._runner: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._runner is not None and not self._runner.done()

    def add(self, work: GroupWork[Item, Answer], item: Item) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Pending(work, item, time.monotonic(), answer))
        if not self.is_busy:
            self._runner = asyncio.create_task(self._run())
        return answer

    async def caught_up(self) -> None:
        if self._runner is not None:
            await asyncio.wait([self._runner])

    async def _run(self) -> None:
        while self._waiting:
            if self._yields_to and self._yields_to.is_busy:
                await asyncio.sleep(_GATHER_S)
            if group := self._next_group():
                await self._commit(group)

    def _next_group(self) -> list[_Pending]:
        fresh, earliest = [], time.monotonic() - _PATIENCE_S
        for caller in self._waiting:
            if caller.since < earliest:
                resolve(caller.answer, StoreUnavailableError(_BEHIND))
            else:
                fresh.append(caller)
        kinds = _by_kind(fresh).values()
        self._waiting = [caller for kind in kinds for caller in kind[self._at_once :]]
        return [caller for kind in kinds for caller in kind[: self._at_once]]

    async def _commit(self, group: list[_Pending]) -> None:
        try:
            answers = await self._write(lambda tx: _answer(tx, group))
        except Exception as error:
            if len(group) > 1 and not isinstance(error, StoreUnavailableError):
                # One bad item must not fail its neighbours.
                await self._commit(group[: len(group) // 2])
                await self._commit(group[len(group) // 2 :])
                return
            answers = dict.fromkeys(group, error)
        for caller, answer in answers.items():
            resolve(caller.answer, answer)


def _by_kind(callers: list[_Pending]) -> dict[GroupWork[Any, Any], list[_Pending]]:
    kinds = defaultdict(list)
    for caller in callers:
        kinds[caller.work].append(caller)
    return kinds


def _answer(tx: Transaction, group: list[_Pending]) -> dict[_Pending, Any]:
    answers: dict[_Pending, Any] = {}
    for work, callers in _by_kind(group).items():
        answers.update(zip(callers, work(tx, [caller.item for caller in callers]), strict=True))
    return answers
