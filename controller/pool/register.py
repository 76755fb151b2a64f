"""The pool's reads and writes of the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, delete, func, select, update

from controller import admission
from controller.pods import PodState, enrol, token_digest
from controller.store.tables import pods
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec

_ABANDONED_AFTER_S = 24 * 3600

_OWN = select(pods).where(pods.c.pool == bindparam("pool"))
_SPARE_ELSEWHERE = select(func.count()).where(
    pods.c.pool.is_distinct_from(bindparam("pool")),
    pods.c.state.in_([PodState.STARTING.value, PodState.IDLE.value]),
    pods.c.seen_at > bindparam("since"),
)


@dataclass(frozen=True)
class Census:
    """Pods and tasks on one snapshot, so that a task being claimed counts exactly once."""

    now: float
    rows: Sequence[Row[Any]]
    startable: int
    """Tasks that could start now, less the pods of other pools that are waiting for one."""


def own_names(tx: Transaction, pool: str) -> list[str]:
    return [row.name for row in tx.all(_OWN, {"pool": pool})]


def take_census(
    tx: Transaction,
    pool: str,
    models: Mapping[str, ModelSpec],
    max_pods: int,
    only_batch: str | None,
    lease_s: float,
) -> Census:
    rows = tx.all(_OWN, {"pool": pool})
    room = max_pods - sum(row.state == PodState.BUSY for row in rows)
    if room <= 0:
        return Census(tx.now, rows, 0)
    elsewhere = tx.run(_SPARE_ELSEWHERE, {"pool": pool, "since": tx.now - lease_s}).scalar_one()
    startable = len(admission.startable(tx, models, room + elsewhere, only_batch))
    return Census(tx.now, rows, max(0, startable - elsewhere))


def enrol_with_suffix(
    tx: Transaction, names: Sequence[str], pool: str, revision: str, suffix: str
) -> dict[str, str]:
    """Register pods whose whole token is the part given back, and then `suffix`."""
    tokens = enrol(tx, names, pool, revision)
    if suffix:
        tx.run_many(
            update(pods).where(pods.c.name == bindparam("pod")),
            [{"pod": n, "token_digest": token_digest(t + suffix)} for n, t in tokens.items()],
        )
    return tokens


def forget(tx: Transaction, names: Sequence[str]) -> None:
    """A busy pod whose row goes has lost its attempt."""
    tx.run_many(delete(pods).where(pods.c.name == bindparam("pod")), [{"pod": n} for n in names])


def forget_pool(tx: Transaction, pool: str) -> None:
    tx.run(delete(pods).where(pods.c.pool == pool))


def forget_abandoned(tx: Transaction, pool: str) -> None:
    """Clear up after pools whose controller was killed and never came back."""
    tx.run(
        delete(pods).where(
            pods.c.pool != pool,
            pods.c.state != PodState.BUSY.value,
            pods.c.seen_at < tx.now - _ABANDONED_AFTER_S,
        )
    )
