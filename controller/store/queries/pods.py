"""The register of pods, and the tasks that are on offer to them.

Claiming and retiring change the same row, so only one of them wins.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import bindparam, delete, insert, select, update

from controller.store.queries import fleet_state
from controller.store.queries.access import token_digest
from controller.store.queries.fleet_state import StateEntry
from controller.store.schema import PodRow, PodState, offers, pod_counts, pods, tasks
from controller.store.transaction import Transaction, Values


@dataclass(frozen=True)
class ScalingStatus:
    wanted: dict[str, int] = field(default_factory=dict)
    """This and the next are by pool."""
    problems: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    """Why no pool is being scaled."""


SCALING_STATUS = StateEntry("scaling", ScalingStatus)
_IS_THIS = pods.c.name == bindparam("this")
_THESE = pods.c.name.in_(bindparam("names", expanding=True))
_NOT_BUSY = pods.c.state != PodState.BUSY
_BY_HAND = pods.c.backend.is_(None)
_ONE, _NAMED = select(pods).where(_IS_THIS), select(pods).where(_THESE)
_BY_TOKEN = select(pods.c.name).where(pods.c.token_digest == bindparam("digest"))
_OF_BACKEND = select(pods).where(pods.c.backend == bindparam("own"))
_BY_STATE = select(pod_counts)
_SPARE_ELSEWHERE = select(pods.c.pool).where(
    pods.c.backend.is_distinct_from(bindparam("own")),
    pods.c.state.in_([PodState.STARTING, PodState.IDLE]),
    pods.c.seen_at > bindparam("since"),
)
_CHANGE = update(pods).where(_IS_THIS)
_RETIRE = update(pods).values(state=PodState.RETIRED).returning(pods.c.name)
_IS_STARTING = pods.c.state == PodState.STARTING
_IS_WARM = (pods.c.state == PodState.IDLE) | (_IS_STARTING & pods.c.attempt.is_not(None))
_SILENT = select(pods.c.name).where(
    (_IS_WARM & (pods.c.seen_at < bindparam("idle")))
    | (_BY_HAND & _IS_STARTING & (pods.c.seen_at < bindparam("starting")))
)
_RETIRED_BY_HAND = select(pods.c.name).where(
    _BY_HAND, pods.c.state == PodState.RETIRED, pods.c.seen_at < bindparam("before")
)
_POOL_OF_OFFER = select(tasks.c.pool).where(tasks.c.key == offers.c.task).scalar_subquery()
_OFFERED = select(offers.c.task, _POOL_OF_OFFER).where(offers.c.at >= bindparam("since"))
_ALL_OFFERS, _ADD_OFFER = select(offers.c.task), insert(offers)
_EXPIRE_OFFERS = delete(offers).where(offers.c.at < bindparam("before"))
_WITHDRAW_OFFER = delete(offers).where(offers.c.task == bindparam("this"))


def scaling_status(tx: Transaction) -> ScalingStatus:
    return SCALING_STATUS.get(tx) or ScalingStatus()


def revisions(tx: Transaction, backend: str) -> dict[str, str]:
    """By pool, the one that the backend's new pods get."""
    return fleet_state.get(tx, f"revisions {backend}") or {}


def put_revisions(tx: Transaction, backend: str, by_pool: Mapping[str, str]) -> None:
    fleet_state.put(tx, f"revisions {backend}", by_pool)


def get(tx: Transaction, name: str) -> PodRow | None:
    return tx.first(PodRow, _ONE, {"this": name})


def by_name(tx: Transaction, names: list[str]) -> dict[str, PodRow]:
    return {pod.name: pod for pod in tx.all(PodRow, _NAMED, {"names": names})}


def name_with_token(tx: Transaction, token: str) -> str | None:
    return tx.run(_BY_TOKEN, {"digest": token_digest(token)}).scalar()


def of_backend(tx: Transaction, backend: str) -> list[PodRow]:
    return tx.all(PodRow, _OF_BACKEND, {"own": backend})


def count_by_pool(tx: Transaction) -> defaultdict[str, dict[str, int]]:
    """And then by state, without the retired."""
    states = [state.value for state in PodState if state != PodState.RETIRED]
    found: defaultdict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(states, 0))
    for pool, state, count in tx.tuples(_BY_STATE):
        if state in states:
            found[pool][state] = count
    return found


def count_spare_outside(tx: Transaction, backend: str, seen_since: float) -> Counter[str]:
    """By pool."""
    return Counter(tx.column(_SPARE_ELSEWHERE, {"own": backend, "since": seen_since}))


def register(
    tx: Transaction, names: Sequence[str], token_suffix: str = "", **columns: object
) -> dict[str, str]:
    """Registers pods that are about to start. Gives each one's token, without the suffix."""
    tokens = {name: f"dfp_{secrets.token_urlsafe(32)}" for name in names}
    row = {"state": PodState.STARTING, "created_at": tx.now, "seen_at": tx.now} | columns
    digests = {name: token_digest(token + token_suffix) for name, token in tokens.items()}
    tx.run_many(insert(pods), [row | {"name": n, "token_digest": d} for n, d in digests.items()])
    return tokens


def change(tx: Transaction, changes: Mapping[str, Values]) -> None:
    """Takes the same columns for each name."""
    tx.run_many(_CHANGE, [{"this": name, **columns} for name, columns in changes.items()])


def retire_unless_busy(tx: Transaction, names: Sequence[str]) -> None:
    retired: list[str] = tx.column(_RETIRE.where(_THESE, _NOT_BUSY), {"names": list(names)})
    tx.topics.update(("pod", name) for name in retired)


def retire_silent(tx: Transaction, idle_before: float, starting_before: float) -> list[str]:
    """Of cold pods, only those started by hand: only a backend knows why its own are slow."""
    silent = tx.column(_SILENT, {"idle": idle_before, "starting": starting_before})
    change(tx, {name: {"state": PodState.RETIRED} for name in silent})
    return silent


def forget(tx: Transaction, names: Sequence[str]) -> None:
    """A busy pod whose row is deleted has lost its attempt."""
    tx.run_many(delete(pods).where(_IS_THIS), [{"this": name} for name in names])


def forget_retired_by_hand(tx: Transaction, before: float) -> None:
    forget(tx, tx.column(_RETIRED_BY_HAND, {"before": before}))


def forget_abandoned(tx: Transaction, own_backend: str, before: float) -> None:
    """Clears up after backends whose controller was killed and never came back."""
    tx.run(delete(pods).where(pods.c.backend != own_backend, _NOT_BUSY, pods.c.seen_at < before))


def offered_since(tx: Transaction, since: float) -> dict[int, str]:
    """The keys of tasks, with their pools."""
    return {task: pool for task, pool in tx.tuples(_OFFERED, {"since": since}) if pool}


def add_offers(tx: Transaction, keys: Sequence[int], expired_at: float) -> set[int]:
    """Gives those that were not on offer yet. Expired offers are deleted."""
    tx.run(_EXPIRE_OFFERS, {"before": expired_at})
    new = set(keys).difference(tx.column(_ALL_OFFERS))
    tx.run_many(_ADD_OFFER, [{"task": task, "at": tx.now} for task in new])
    return new


def withdraw_offer(tx: Transaction, task: int) -> None:
    tx.run(_WITHDRAW_OFFER, {"this": task})
