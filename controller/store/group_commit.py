"""Group commit: does many callers' work of one kind with one call, in one transaction.

The light kinds, which a step waits for, all share a transaction. A heavy kind, such as claims, has
its own, so a flood of it delays the others by a single transaction.
"""

import asyncio
from typing import Generic

from controller.store.commit_queue import Answer, CommitQueue, GroupWork, Item
from controller.store.database import Database


class GroupCommit(Generic[Item, Answer]):
    def __init__(
        self, database: Database, work: GroupWork[Item, Answer], *, at_once: int | None = None
    ) -> None:
        """`at_once` is for a heavy kind: the most items in one of its transactions."""
        self._work = work
        self._queue = CommitQueue(database.write, at_once) if at_once else database.light_writes

    def __call__(self, item: Item) -> asyncio.Future[Answer]:
        """The item is queued at once, so two calls in a row share a transaction."""
        return self._queue.add(self._work, item)

    async def caught_up(self) -> None:
        await self._queue.caught_up()
