"""Keeps track of pods that hold no task: their heartbeats, their exit and their silence."""

from collections.abc import Sequence

from controller.config.task_resources import Rules
from controller.errors import ConflictError, InvalidError
from controller.lifecycle import endings, pod_reuse
from controller.metrics import catalogue, recording
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.schema import PodRow, PodState
from controller.store.transaction import Transaction, Values
from deskfleet.schema.pod_protocol import Heartbeat
from deskfleet.schema.pools import DEFAULT_POOL

_NEVER_READY_S = 3600
_KEEP_RETIRED_S = 300


def register_by_hand(tx: Transaction, rules: Rules, name: str, pool: str) -> str:
    """Gives the token of a pod that the controller does not start."""
    if problem := rules.resources.pools.why_unknown(pool):
        raise InvalidError(f"pool: {problem}")
    if queries.pods.get(tx, name):
        raise ConflictError(f"There is already a pod named {name!r}.")
    return queries.pods.register(tx, [name], pool=pool)[name]


def note_heartbeats(
    tx: Transaction, heard: Sequence[tuple[str, Heartbeat]]
) -> list[tuple[PodState, str]]:
    """Takes each pod's name and what it said, and gives its state and its pool."""
    known = queries.pods.by_name(tx, [name for name, _ in heard])
    states = [_next_state(known.get(name), said) for name, said in heard]
    changes: dict[str, Values] = {}
    for (name, _), state in zip(heard, states, strict=True):
        if state not in (PodState.STARTING, PodState.IDLE):
            continue
        pod = known[name]
        ready_at = pod.ready_at
        if state == PodState.IDLE and ready_at is None:
            ready_at = tx.now
            if name not in changes and pod.attempt is None:
                recording.observe(tx, catalogue.POD_START, tx.now - pod.created_at)
        if state != pod.state:
            tx.topics.add(DEMAND)
        changes[name] = {"state": state, "ready_at": ready_at, "seen_at": tx.now}
    queries.pods.change(tx, changes)
    pools = (known[name].pool if name in known else DEFAULT_POOL for name, _ in heard)
    return list(zip(states, pools, strict=True))


def note_exit(tx: Transaction, rules: Rules, name: str, failure: str | None) -> None:
    pod = queries.pods.get(tx, name)
    if pod is None:
        return
    failure = failure and failure[:2000].replace("\0", "")
    if lease := queries.leases.get(tx, pod.attempt):
        endings.lose(tx, rules, lease, failure or "Its pod left.")
    elif failure and pod.failure is None:
        recording.error(tx, "pod.start_failed")
    queries.pods.change(tx, {name: {"state": PodState.RETIRED, "failure": failure}})
    tx.topics.update([DEMAND, ("pod", name)])


def retire_silent_pods(tx: Transaction, silent_s: float) -> None:
    if queries.pods.retire_silent(tx, tx.now - silent_s, tx.now - _NEVER_READY_S):
        tx.topics.add(DEMAND)
    queries.pods.forget_retired_by_hand(tx, before=tx.now - _KEEP_RETIRED_S)


def _next_state(pod: PodRow | None, said: Heartbeat) -> PodState:
    """As the sender is to see it. A late heartbeat is answered as a retired pod's."""
    if pod and pod_reuse.is_current(pod, said.after):
        return PodState.IDLE if said.ready else PodState.STARTING
    return PodState.BUSY if pod and pod.state == PodState.BUSY else PodState.RETIRED
