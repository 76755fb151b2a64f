"""Batches, their counts of tasks, and their state: a hold, failures in a row, and costs so far."""

from functools import cache

from sqlalchemy import Executable, bindparam, insert, select, update

from controller.errors import NotFoundError
from controller.store.schema import BatchRow, BatchStateRow, batch_states, batches
from controller.store.transaction import Transaction
from deskfleet.schema.result import Status

_BY_KEY = select(batches).where(batches.c.key == bindparam("key"))
_BY_NAME = select(batches).filter_by(project=bindparam("project"), name=bindparam("name"))
_STATE = select(batch_states).where(batch_states.c.batch == bindparam("batch"))


def get(tx: Transaction, key: int) -> BatchRow:
    return tx.one(BatchRow, _BY_KEY, {"key": key})


def named(tx: Transaction, project: str, name: str) -> BatchRow | None:
    return tx.first(BatchRow, _BY_NAME, {"project": project, "name": name})


def find(tx: Transaction, project: str, name: str) -> BatchRow:
    if batch := named(tx, project, name):
        return batch
    raise NotFoundError(f"There is no batch {name!r}.")


def newest(tx: Transaction, project: str, before: int, limit: int) -> list[BatchRow]:
    query = select(batches).where(batches.c.project == project)
    if before:
        query = query.where(batches.c.key < before)
    return tx.all(BatchRow, query.order_by(batches.c.key.desc()).limit(limit))


def add(tx: Transaction, project: str, name: str) -> BatchRow:
    new = insert(batches).values(project=project, name=name, created_at=tx.now)
    return tx.one(BatchRow, new.returning(batches))


def change(tx: Transaction, key: int, **columns: object) -> None:
    tx.run(update(batches).where(batches.c.key == key), columns)


def recount(tx: Transaction, key: int, old: Status | None, new: Status, count: int = 1) -> None:
    """Every change of a task's status goes through here."""
    if count and old != new:
        tx.run(_recount(old, new), {"batch": key, "count": count})
        tx.topics.add(("batch", key))


@cache
def _recount(old: Status | None, new: Status) -> Executable:
    count = bindparam("count", type_=batches.c.queued.type)
    changes = {new.value: batches.c[new.value] + count}
    if old is not None:
        changes[old.value] = batches.c[old.value] - count
    if new.is_final:
        changes["finishes"] = batches.c.finishes + count
    return update(batches).where(batches.c.key == bindparam("batch")).values(changes)


def state(tx: Transaction, key: int) -> BatchStateRow:
    stored = tx.first(BatchStateRow, _STATE, {"batch": key})
    return stored or BatchStateRow(key, 0, 0, 0, 0, 0, None, None)


def change_state(tx: Transaction, key: int, **columns: object) -> None:
    tx.upsert(batch_states, [{"batch": key} | columns], replace=tuple(columns))


def add_cost_sample(tx: Transaction, key: int, usd: float) -> None:
    sums = {"finished": 1, "sum_usd": usd, "sum_of_squares": usd**2}
    tx.upsert(batch_states, [{"batch": key} | sums], add=tuple(sums))
