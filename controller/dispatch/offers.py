"""Chooses the tasks to publish: the best ones, and only about as many as can start now.

The backlog stays in the store, which is why an urgent batch overtakes one that is already queued.
"""

from controller.config.rules import Rules
from controller.dispatch.queues import Queue
from controller.scheduling import admission
from controller.store import queries
from controller.store.schema import PodState
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import TaskRef

_UNCLAIMED_S = 3.0
_AT_ONCE = 100


def choose_offers(tx: Transaction, rules: Rules, queue: Queue) -> list[TaskRef]:
    idle = queries.pods.count_by_state(tx)[PodState.IDLE]
    if not idle:
        return []
    offered = queries.pods.offered_since(tx, tx.now - _UNCLAIMED_S)
    room = min(queue.room(idle, len(offered)), _AT_ONCE)
    if room <= 0:
        return []
    best = admission.startable(tx, rules.models, len(offered) + room, rules.only_batch)
    chosen = [key for key in best if key not in offered][:room]
    queries.pods.add_offers(tx, chosen)
    return [TaskRef(task=key) for key in chosen]
