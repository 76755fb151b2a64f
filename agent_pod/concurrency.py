"""Running things side by side, with none left running afterwards."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")


async def first_of(*rivals: Awaitable[T]) -> T:
    """The outcome of the first to end, once the rest have stopped. A tie goes to the earliest."""
    running = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await _stop(running)
    return next(rival for rival in running if rival in done).result()


@asynccontextmanager
async def alongside(work: Awaitable[T]) -> AsyncIterator[Callable[[], Awaitable[T]]]:
    """Run `work` until the block ends. Yields a way to wait for it that cannot cancel it."""
    running = asyncio.ensure_future(work)
    try:
        yield lambda: asyncio.shield(running)
    finally:
        await _stop([running])


async def _stop(running: Sequence[asyncio.Future[Any]]) -> None:
    for work in running:
        work.cancel()
    await asyncio.gather(*running, return_exceptions=True)


class Changes:
    """Lets any number of tasks wait for conditions on state that its owner announces."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def announce(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def until(self, condition: Callable[[], object]) -> None:
        """Nothing else runs between the condition being found true and the return."""
        while not condition():
            await self._next.wait()
