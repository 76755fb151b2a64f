"""Group commit: does many callers' work of one kind with one call, in one transaction.

The kinds that a step waits for all share a transaction. Those in the background, such as renewals,
share another, which keeps out of their way. A heavy kind, such as claims, has its own, so a flood
of it delays the others by a single transaction.
"""

import asyncio
from typing import Generic

from controller.store.commit_queue import Answer, CommitQueue, GroupWork, Item
from controller.store.database import Database


class GroupCommit(Generic[Item, Answer]):
    def __init__(
        self,
        database: Database,
        work: GroupWork[Item, Answer],
        *,
        at_once: int | None = None,
        in_background: bool = False,
    ) -> None:
        """`at_once` is for a heavy kind: the most items in one of its transactions."""
        self._work = work
        shared = database.background_writes if in_background else database.step_writes
        self._queue = CommitQueue(database.write, at_once) if at_once else shared

    def __call__(self, item: Item) -> asyncio.Future[Answer]:
        """The item is queued at once, so two calls in a row share a transaction."""
        return self._queue.add(self._work, item)

    async def caught_up(self) -> None:
        await self._queue.caught_up()
