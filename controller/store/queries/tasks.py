"""Finds the rows of batches, tasks and leases, and keeps a batch's counts true."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from pydantic import ValidationError
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Executable,
    Row,
    Text,
    bindparam,
    func,
    select,
    true,
    update,
)

from controller.errors import InvalidError, NotFoundError
from controller.store.schema import batches, leases, tasks
from controller.store.transaction import Transaction, pages
from deskfleet.schema.result import Status
from deskfleet.schema.task import Task
from deskfleet.schema.validation_messages import explain

_BATCH_BY_NAME = select(batches).where(
    batches.c.project == bindparam("project"), batches.c.name == bindparam("name")
)
_BATCH = select(batches).where(batches.c.key == bindparam("key"))
_TASK_BY_ID = select(tasks).where(
    tasks.c.batch == bindparam("batch"), tasks.c.id == bindparam("id")
)
_TASK = select(tasks).where(tasks.c.key == bindparam("key"))
_CHANGE_TASK = update(tasks).where(tasks.c.key == bindparam("task_key"))
_LEASES = select(leases).where(leases.c.attempt.in_(bindparam("attempts", expanding=True)))
_LEASE_OF_TASK = select(leases).where(leases.c.task == bindparam("task"))


def batch_named(tx: Transaction, project: str, name: str) -> Row[Any] | None:
    return tx.first(_BATCH_BY_NAME, {"project": project, "name": name})


def find_batch(tx: Transaction, project: str, name: str) -> Row[Any]:
    batch = batch_named(tx, project, name)
    if batch is None:
        raise NotFoundError(f"There is no batch {name!r}.")
    return batch


def find_task(tx: Transaction, batch: Row[Any], task_id: str) -> Row[Any]:
    task = tx.first(_TASK_BY_ID, {"batch": batch.key, "id": task_id})
    if task is None:
        raise NotFoundError(f"Batch {batch.name!r} has no task {task_id!r}.")
    return task


def find_tasks(tx: Transaction, batch: Row[Any], ids: Sequence[str]) -> Iterator[Row[Any]]:
    """Each once, in the order named, as `tasks_with_ids` gives it. Refuses an unknown id."""
    for page in pages(list(dict.fromkeys(ids))):
        found = {task.id: task for task in tasks_with_ids(tx, batch, page)}
        yield from (found.get(task_id) or find_task(tx, batch, task_id) for task_id in page)


def count_tasks(tx: Transaction, chosen: ColumnElement[bool]) -> int:
    return int(tx.run(select(func.count()).select_from(tasks).where(chosen)).scalar_one())


def tasks_with_ids(tx: Transaction, batch: Row[Any], ids: Sequence[str]) -> Sequence[Row[Any]]:
    statement = _tasks_with_ids(tx.connection.dialect.name)
    return tx.all(statement, {"batch": batch.key, "ids": list(ids)})


@cache
def _tasks_with_ids(dialect: str) -> Executable:
    columns = (tasks.c[name] for name in ("key", "id", "spec", "model", "status"))
    in_batch = select(*columns).where(tasks.c.batch == bindparam("batch"))
    if dialect == "sqlite":
        return in_batch.where(tasks.c.id.in_(bindparam("ids", expanding=True)))
    # Given a list, PostgreSQL reads the whole of a batch that it takes for small. The limit holds
    # it to one lookup for each id.
    wanted = func.unnest(bindparam("ids", type_=ARRAY(Text))).table_valued("id").render_derived()
    found = in_batch.where(tasks.c.id == wanted.c.id).limit(1).lateral()
    return select(found).select_from(wanted.join(found, true()))


def batch_by_key(tx: Transaction, key: int) -> Row[Any]:
    return tx.run(_BATCH, {"key": key}).one()


def task_by_key(tx: Transaction, key: int) -> Row[Any]:
    return tx.run(_TASK, {"key": key}).one()


def leases_by_attempt(tx: Transaction, attempts: Iterable[int]) -> dict[int, Row[Any]]:
    return {row.attempt: row for row in tx.all(_LEASES, {"attempts": list(set(attempts))})}


def lease_of(tx: Transaction, task: Row[Any]) -> Row[Any] | None:
    return tx.first(_LEASE_OF_TASK, {"task": task.key})


def spec_of(task: Row[Any]) -> Task:
    try:
        # The model is stored apart, so that a later default cannot change a queued task.
        return Task.model_validate(json.loads(task.spec) | {"model": task.model})
    except ValidationError as error:
        cause = explain(error.errors())
        raise InvalidError(f"task {task.id!r} is not valid in this release: {cause}") from None


def field_of(task: Row[Any], name: str) -> Any:
    """A plain field of the spec, unchecked: a running task must be able to end in any release."""
    return json.loads(task.spec).get(name, Task.model_fields[name].default)


def fresh_start(tx: Transaction) -> dict[str, Any]:
    """The columns of an ended task that is queued again."""
    cleared = dict.fromkeys(("reason", "message", "outcome", "finished_at", "finish"))
    return cleared | {"queued_at": tx.now, "losses": 0, "repeats": 0}


def change_task(tx: Transaction, task: Row[Any], status: Status, **columns: Any) -> None:
    tx.run(_CHANGE_TASK, {"task_key": task.key, "status": status.value, **columns})
    recount(tx, task.batch, Status(task.status), status)


def recount(tx: Transaction, batch: int, old: Status | None, new: Status, count: int = 1) -> None:
    """Every change of a task's status goes through here."""
    if count and old != new:
        tx.run(_recount(old, new), {"batch": batch, "count": count})
        tx.topics.add(("batch", batch))


@cache
def _recount(old: Status | None, new: Status) -> Executable:
    count = bindparam("count", type_=batches.c.queued.type)
    changes = {new.value: batches.c[new.value] + count}
    if old is not None:
        changes[old.value] = batches.c[old.value] - count
    if new.is_final:
        changes["finishes"] = batches.c.finishes + count
    return update(batches).where(batches.c.key == bindparam("batch")).values(changes)
