"""Keeps track of pods that hold no task."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, bindparam, select, update

from controller.config.rules import Rules
from controller.lifecycle import endings
from controller.metrics import recording
from controller.store.notifications import DEMAND
from controller.store.queries import tasks as rows
from controller.store.queries.pods import PodState, token_digest
from controller.store.schema import pods
from controller.store.transaction import Transaction

_BY_TOKEN = select(pods.c.name).where(pods.c.token_digest == bindparam("digest"))
_NAMED = select(pods).where(pods.c.name.in_(bindparam("names", expanding=True)))
_CHANGE = update(pods).where(pods.c.name == bindparam("this"))


def pod_with_token(tx: Transaction, token: str) -> str | None:
    return tx.run(_BY_TOKEN, {"digest": token_digest(token)}).scalar()


def note_presence(tx: Transaction, heard: Sequence[tuple[str, bool]]) -> list[PodState]:
    """Takes each pod's name and whether it is ready, and gives its state."""
    known = {pod.name: pod for pod in tx.all(_NAMED, {"names": [name for name, _ in heard]})}
    states = [_next_state(known.get(name), ready) for name, ready in heard]
    changes = {}
    for (name, _), state in zip(heard, states, strict=True):
        if state not in (PodState.STARTING, PodState.IDLE):
            continue
        pod = known[name]
        ready_at = pod.ready_at
        if state == PodState.IDLE and ready_at is None:
            ready_at = tx.now
            if name not in changes:
                recording.pod_ready(tx, tx.now - pod.created_at)
        if state != pod.state:
            tx.topics.add(DEMAND)
        changes[name] = {"state": state.value, "ready_at": ready_at, "seen_at": tx.now}
    tx.run_many(_CHANGE, [{"this": name} | change for name, change in changes.items()])
    return states


def note_exit(tx: Transaction, rules: Rules, name: str, failure: str | None) -> None:
    pod = tx.first(_NAMED, {"names": [name]})
    if pod is None:
        return
    failure = failure and failure[:2000].replace("\0", "")
    if lease := rows.leases_by_attempt(tx, [pod.attempt or 0]).get(pod.attempt):
        endings.lose(tx, rules, lease, failure or "Its pod left.")
    elif failure and pod.failure is None:
        recording.error(tx, "pod.start_failed")
    tx.run(_CHANGE, {"this": name, "state": PodState.RETIRED.value, "failure": failure})
    tx.topics.update([DEMAND, ("pod", name)])


def _next_state(pod: Row[Any] | None, ready: bool) -> PodState:
    if pod is None:
        return PodState.RETIRED
    if pod.state in (PodState.BUSY, PodState.RETIRED):
        return PodState(pod.state)
    return PodState.IDLE if ready else PodState.STARTING
