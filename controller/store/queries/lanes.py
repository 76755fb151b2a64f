"""Keeps the lanes in step with the queued tasks. `tasks` calls it with each change."""

from collections import Counter
from collections.abc import Iterable

from sqlalchemy import and_, bindparam, delete, func, select, update

from controller.store.queries import batches
from controller.store.schema import LaneRow, TaskRow, lanes
from controller.store.transaction import Transaction
from deskfleet.schema.result import Status

Member = tuple[int, int, str, str, str, str]
"""A task's key, priority, model, host, account and pool."""

_KEY = ("batch", "rank", "model", "host", "account", "pool")
_THIS = and_(*(lanes.c[name] == bindparam(f"this_{name}") for name in _KEY))
_SUBTRACT = update(lanes).where(_THIS).values(queued=lanes.c.queued - bindparam("gone"))
_DROP_EMPTY = delete(lanes).where(_THIS, lanes.c.queued <= 0)
_NEXT_POOL = select(func.min(lanes.c.pool)).where(lanes.c.pool > bindparam("after"))
_LAST_POOL = select(func.max(lanes.c.pool))
_NEXT_AND_LAST = select(_NEXT_POOL.scalar_subquery(), _LAST_POOL.scalar_subquery())
_BY_POOL = select(lanes.c.pool, func.sum(lanes.c.queued)).group_by(lanes.c.pool)


def member(task: TaskRow, status: Status) -> Member | None:
    """None if a task with this status is in no lane, as one that waits for another's result."""
    is_in = status == Status.QUEUED and task.duplicate_of is None
    lane = (task.priority, task.model, task.host, task.account, task.pool)
    return (task.key, *lane) if is_in else None


def enter(tx: Transaction, batch: int, members: Iterable[Member]) -> None:
    keys: dict[tuple[int, str, str, str, str], list[int]] = {}
    for key, priority, model, host, account, pool in members:
        keys.setdefault((-priority, model, host, account, pool), []).append(key)
    if keys:
        owner = batches.get(tx, batch)
        rows = [
            LaneRow(batch, *lane, owner.project, min(ks), len(ks), owner.job)
            for lane, ks in keys.items()
        ]
        tx.upsert(lanes, [*map(vars, rows)], add=("queued",))


def leave(tx: Transaction, batch: int, members: Iterable[Member]) -> None:
    counts = Counter((batch, -priority, *rest) for _, priority, *rest in members)
    rows = [
        {f"this_{name}": value for name, value in zip(_KEY, lane, strict=True)} | {"gone": count}
        for lane, count in counts.items()
    ]
    tx.run_many(_SUBTRACT, rows)
    tx.run_many(_DROP_EMPTY, rows)


def pools(tx: Transaction) -> list[str]:
    """Those with a queued task. Each costs one step in an index, however many lanes it has."""
    found: list[str] = []
    while True:
        [(name, last)] = tx.tuples(_NEXT_AND_LAST, {"after": found[-1] if found else ""})
        found += [name] if name else []
        if name in (None, last):
            return found


def queued_by_pool(tx: Transaction, project: str | None = None) -> dict[str, int]:
    query = _BY_POOL.filter_by(project=project) if project else _BY_POOL
    return {pool: int(count) for pool, count in tx.tuples(query)}
