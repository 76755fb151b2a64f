"""Chooses the tasks to publish: the best ones, and only about as many as can start now.

The backlog stays in the store, which is why an urgent batch overtakes one that is already queued.
"""

from sqlalchemy import bindparam, delete, func, insert, select

from controller.config.rules import Rules
from controller.dispatch.queues import Queue
from controller.scheduling import admission
from controller.store.queries.pods import PodState
from controller.store.schema import offers, pods
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import TaskRef

_UNCLAIMED_S = 3.0
_AT_ONCE = 100
_IDLE_PODS = select(func.count()).where(pods.c.state == PodState.IDLE.value)
_FORGET_OLD = delete(offers).where(offers.c.at < bindparam("before"))
_OFFERED = select(offers.c.task)


def choose_offers(tx: Transaction, rules: Rules, queue: Queue) -> list[TaskRef]:
    idle = tx.run(_IDLE_PODS).scalar_one()
    if not idle:
        return []
    tx.run(_FORGET_OLD, {"before": tx.now - _UNCLAIMED_S})
    offered = set(tx.run(_OFFERED).scalars())
    room = min(queue.room(idle, len(offered)), _AT_ONCE)
    if room <= 0:
        return []
    best = admission.startable(tx, rules.models, len(offered) + room, rules.only_batch)
    chosen = [key for key in best if key not in offered][:room]
    tx.run_many(insert(offers), [{"task": key, "at": tx.now} for key in chosen])
    return [TaskRef(task=key) for key in chosen]
