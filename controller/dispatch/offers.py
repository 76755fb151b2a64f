"""Chooses the tasks to offer, and hands them to pods that wait on this controller.

Only about as many are offered as can start now. The backlog stays in the store, which is why an
urgent batch overtakes one that is already queued.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from controller.config.task_resources import Rules
from controller.scheduling import fair_order
from controller.store import queries, scopes
from controller.store.database import Database
from controller.store.notifications import DEMAND
from controller.store.schema import PodState
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import TaskRef

_UNCLAIMED_S = 3.0
_AT_ONCE = 100


class Queue(Protocol):
    """Carries task ids to the pods of each pool. It may lose or repeat one: the claim decides."""

    problem: str | None

    def name(self, pool: str) -> str | None:
        """What the pool's pods consume from, if they do."""

    def room(self, pool: str, idle_pods: int, offered: int) -> int:
        """How many more task ids would be taken at once."""

    async def publish(self, tasks: Mapping[int, str]) -> Sequence[int]:
        """Takes keys with their pools, and returns those that it had no room for after all."""

    async def maintain(self, pools: Collection[str]) -> None:
        """Called every few seconds."""

    async def close(self) -> None: ...


class WaitingPod:
    """An idle pod's open request."""

    def __init__(self, wake: asyncio.Event) -> None:
        self.wake = wake
        self.task_ref: TaskRef | None = None


class InProcessQueue:
    """Hands each task id to a pod that is waiting on this controller right now."""

    problem: str | None = None

    def __init__(self) -> None:
        self._waiting: defaultdict[str, dict[str, WaitingPod]] = defaultdict(dict)

    @contextmanager
    def waiting(self, pool: str, pod: str, wake: asyncio.Event) -> Iterator[WaitingPod]:
        waiting_pod = self._waiting[pool][pod] = WaitingPod(wake)
        try:
            yield waiting_pod
        finally:
            if self._waiting[pool].get(pod) is waiting_pod:
                del self._waiting[pool][pod]

    def name(self, pool: str) -> str | None:
        return None

    def room(self, pool: str, idle_pods: int, offered: int) -> int:
        return len(self._waiting[pool])

    async def publish(self, tasks: Mapping[int, str]) -> Sequence[int]:
        unsent = []
        for task, pool in tasks.items():
            if waiting := self._waiting[pool]:
                waiting_pod = waiting.pop(next(iter(waiting)))
                waiting_pod.task_ref = TaskRef(task=task)
                waiting_pod.wake.set()
            else:
                unsent.append(task)
        return unsent

    async def maintain(self, pools: Collection[str]) -> None:
        pass

    async def close(self) -> None:
        pass


async def offer_tasks(database: Database, rules: Rules, queue: Queue) -> None:
    chosen = await database.read(choose_offers, rules, queue)
    chosen = chosen and await database.write(_note_offers, chosen)
    # A pod may stop waiting meanwhile. Left as offered, its task would be overtaken.
    if chosen and (unsent := await queue.publish(chosen)):
        await database.write(_withdraw, unsent)


def choose_offers(tx: Transaction, rules: Rules, queue: Queue) -> dict[int, str]:
    """The keys of tasks, with their pools."""
    pods = queries.pods.count_by_pool(tx)
    idle = {pool: states[PodState.IDLE] for pool, states in pods.items() if states[PodState.IDLE]}
    if not idle:
        return {}
    offered = queries.pods.offered_since(tx, tx.now - _UNCLAIMED_S)
    unclaimed = Counter(offered.values())
    room = +Counter({p: min(queue.room(p, n, unclaimed[p]), _AT_ONCE) for p, n in idle.items()})
    if not room:
        return {}
    # Warm pods would otherwise take every share of a rate limit before a cold pool had its pod.
    cold = [pool for pool in queries.lanes.pools(tx) if _awaits_a_pod(tx, rules, pool, pods[pool])]
    places = room + unclaimed + Counter(cold)
    chosen = {}
    for key, pool in fair_order.choose(tx, rules, places.total(), places).items():
        if key not in offered and room[pool]:
            room[pool] -= 1
            chosen[key] = pool
    return chosen


def _note_offers(tx: Transaction, chosen: dict[int, str]) -> dict[int, str]:
    """Gives those that no other controller has offered since they were chosen."""
    new = queries.pods.add_offers(tx, list(chosen), expired_at=tx.now - _UNCLAIMED_S)
    if len(new) < len(chosen):
        tx.topics.add(DEMAND)
    return {key: pool for key, pool in chosen.items() if key in new}


def _awaits_a_pod(tx: Transaction, rules: Rules, pool: str, pods: Mapping[str, int]) -> bool:
    if pods[PodState.IDLE] or pods[PodState.BUSY] or not rules.resources.pools[pool].max_pods:
        return False
    return not queries.holds.on(tx, [scopes.pool(pool)])


def _withdraw(tx: Transaction, keys: Sequence[int]) -> None:
    for key in keys:
        queries.pods.withdraw_offer(tx, key)
