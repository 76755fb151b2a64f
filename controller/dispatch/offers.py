"""Chooses the tasks to offer, and hands them to pods that wait on this controller.

Only about as many are offered as can start now. The backlog stays in the store, which is why an
urgent batch overtakes one that is already queued.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from controller.config.task_resources import Rules
from controller.scheduling import fair_order
from controller.store import queries
from controller.store.database import Database
from controller.store.schema import PodState
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import TaskRef

_UNCLAIMED_S = 3.0
_AT_ONCE = 100


class Queue(Protocol):
    """Carries task ids to pods. It may lose or repeat one: the claim decides."""

    name: str | None
    """What pods consume from, if they do."""
    problem: str | None

    def room(self, idle_pods: int, offered: int) -> int:
        """How many more task ids would be taken at once."""

    async def publish(self, task_refs: Sequence[TaskRef]) -> Sequence[TaskRef]:
        """Returns those that it had no room for after all."""

    async def maintain(self) -> None:
        """Called every few seconds."""

    async def close(self) -> None: ...


class WaitingPod:
    """An idle pod's open request."""

    def __init__(self, wake: asyncio.Event) -> None:
        self.wake = wake
        self.task_ref: TaskRef | None = None


class InProcessQueue:
    """Hands each task id to a pod that is waiting on this controller right now."""

    name: str | None = None
    problem: str | None = None

    def __init__(self) -> None:
        self._waiting: dict[str, WaitingPod] = {}

    @contextmanager
    def waiting(self, pod: str, wake: asyncio.Event) -> Iterator[WaitingPod]:
        waiting_pod = self._waiting[pod] = WaitingPod(wake)
        try:
            yield waiting_pod
        finally:
            if self._waiting.get(pod) is waiting_pod:
                del self._waiting[pod]

    def room(self, idle_pods: int, offered: int) -> int:
        return len(self._waiting)

    async def publish(self, task_refs: Sequence[TaskRef]) -> Sequence[TaskRef]:
        pods = list(self._waiting)
        for task_ref, pod in zip(task_refs, pods, strict=False):
            waiting_pod = self._waiting.pop(pod)
            waiting_pod.task_ref = task_ref
            waiting_pod.wake.set()
        return task_refs[len(pods) :]

    async def maintain(self) -> None:
        pass

    async def close(self) -> None:
        pass


async def offer_tasks(database: Database, rules: Rules, queue: Queue) -> None:
    chosen = await database.write(choose_offers, rules, queue)
    # A pod may stop waiting meanwhile. Left as offered, its task would be overtaken.
    if chosen and (unsent := await queue.publish(chosen)):
        await database.write(_withdraw, unsent)


def choose_offers(tx: Transaction, rules: Rules, queue: Queue) -> list[TaskRef]:
    idle = queries.pods.count_by_state(tx)[PodState.IDLE]
    if not idle:
        return []
    offered = queries.pods.offered_since(tx, tx.now - _UNCLAIMED_S)
    room = min(queue.room(idle, len(offered)), _AT_ONCE)
    if room <= 0:
        return []
    best = fair_order.startable(tx, rules, len(offered) + room)
    chosen = [key for key in best if key not in offered][:room]
    queries.pods.add_offers(tx, chosen)
    return [TaskRef(task=key) for key in chosen]


def _withdraw(tx: Transaction, task_refs: Sequence[TaskRef]) -> None:
    for task_ref in task_refs:
        queries.pods.withdraw_offer(tx, task_ref.task)
