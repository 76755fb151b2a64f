"""Tasks: by key, by id, and as results by the page. No page costs more for lying deep in a batch.

Each change of status also updates the counts of the batch, its project and its lanes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, Executable, Text, bindparam, func, insert, select, true, update

from controller.errors import NotFoundError
from controller.store import schema
from controller.store.queries import file_users, lanes, used_keys
from controller.store.queries.batches import recount
from controller.store.records import select_for
from controller.store.schema import BatchRow, TaskRow, batches, leases, task_labels, tasks
from controller.store.transaction import Transaction, Values, pages
from deskfleet.schema.result import Reason, Status

_LARGEST_KEY = 2**63 - 1
_BY_KEY = select(tasks).where(tasks.c.key == bindparam("key"))
_BY_KEYS = (
    select(tasks).where(tasks.c.key.in_(bindparam("keys", expanding=True))).order_by(tasks.c.key)
)
_BY_ID = select(tasks).filter_by(batch=bindparam("batch"), id=bindparam("id"))
_CHANGE = update(tasks).where(tasks.c.key == bindparam("this"))


class NewTask(NamedTuple):
    """The order of its fields is stored data, in a change that is under way."""

    id: str
    spec: str
    model: str
    host: str
    priority: int
    max_cost_usd: float | None
    labels: Mapping[str, str]


class NamedTask(schema.TaskSpec):
    status: Status


class ResultRow(TaskRow, schema.TakeoverColumns):
    batch_name: str
    running_steps: int | None
    """A running attempt's steps are on its lease until it ends."""


class ResultFilter(NamedTuple):
    status: Status | None = None
    reason: Reason | None = None
    labels: Sequence[tuple[str, str]] = ()
    outcome: str | None = None


_RESULTS = (
    select_for(ResultRow, tasks, leases, batch_name=batches.c.name, running_steps=leases.c.steps)
    .join_from(tasks, batches, batches.c.key == tasks.c.batch)
    .outerjoin(leases, leases.c.task == tasks.c.key)
)


def get(tx: Transaction, key: int) -> TaskRow:
    return tx.one(TaskRow, _BY_KEY, {"key": key})


def get_if_exists(tx: Transaction, key: int) -> TaskRow | None:
    return tx.first(TaskRow, _BY_KEY, {"key": key}) if 0 < key <= _LARGEST_KEY else None


def find(tx: Transaction, batch: BatchRow, task_id: str) -> TaskRow:
    if task := tx.first(TaskRow, _BY_ID, {"batch": batch.key, "id": task_id}):
        return task
    raise NotFoundError(f"Batch {batch.name!r} has no task {task_id!r}.")


def find_all(tx: Transaction, batch: BatchRow, ids: Sequence[str]) -> Iterator[NamedTask | TaskRow]:
    """Each once, in the order named. Refuses an unknown id."""
    for part in pages(list(dict.fromkeys(ids))):
        found = {task.id: task for task in with_ids(tx, batch, part)}
        yield from (found.get(task_id) or find(tx, batch, task_id) for task_id in part)


def with_ids(tx: Transaction, batch: BatchRow, ids: Sequence[str]) -> list[NamedTask]:
    statement = _with_ids(tx.connection.dialect.name)
    return tx.all(NamedTask, statement, {"batch": batch.key, "ids": list(ids)})


@cache
def _with_ids(dialect: str) -> Executable:
    in_batch = select_for(NamedTask, tasks).where(tasks.c.batch == bindparam("batch"))
    if dialect == "sqlite":
        return in_batch.where(tasks.c.id.in_(bindparam("ids", expanding=True)))
    # Given a list, PostgreSQL reads the whole of a batch that it takes for small. The limit holds
    # it to one lookup for each id.
    wanted = func.unnest(bindparam("ids", type_=ARRAY(Text))).table_valued("id").render_derived()
    found = in_batch.where(tasks.c.id == wanted.c.id).limit(1).lateral()
    return select(found).select_from(wanted.join(found, true()))


def by_keys(tx: Transaction, keys: Iterable[int]) -> list[TaskRow]:
    """With no other condition, so that no plan can read the whole of a batch."""
    return tx.all(TaskRow, _BY_KEYS, {"keys": list(keys)})


def add(tx: Transaction, batch: int, new: Sequence[NewTask]) -> None:
    shared = {"batch": batch, "status": Status.QUEUED, "created_at": tx.wall, "queued_at": tx.now}
    # Keys chosen here keep the order of submission, and tie labels on with no second query.
    first = used_keys.highest(tx, tasks) + 1
    rows: list[dict[str, Any]]
    rows = [shared | task._asdict() | {"key": key} for key, task in enumerate(new, first)]
    labels = [
        {"batch": batch, "task": row["key"], "name": name, "value": value}
        for row in rows
        for name, value in row.pop("labels").items()
    ]
    tx.run_many(insert(tasks), rows)
    file_users.note_columns(tx, dict(enumerate(rows, first)))
    tx.run_many(insert(task_labels), labels)
    lanes.enter(tx, batch, map(itemgetter(*lanes.MEMBER), rows))
    recount(tx, batch, None, Status.QUEUED, len(new))


def change_each(tx: Transaction, changes: Mapping[int, Values]) -> None:
    """Takes the same columns for each key. The caller keeps the counts and lanes in step."""
    tx.run_many(_CHANGE, [{"this": key, **columns} for key, columns in changes.items()])
    file_users.note_columns(tx, changes)


def change(tx: Transaction, task: TaskRow, status: Status, **columns: object) -> None:
    tx.run(_CHANGE, {"this": task.key, "status": status, **columns})
    file_users.note_columns(tx, {task.key: columns})
    recount(tx, task.batch, task.status, status)
    if Status.QUEUED in (task.status, status) and task.status != status:
        move = lanes.enter if status == Status.QUEUED else lanes.leave
        move(tx, task.batch, [(task.key, task.priority, task.model, task.host)])


def fresh_start(tx: Transaction) -> dict[str, object]:
    """The columns of an ended task that is queued again."""
    cleared = dict.fromkeys(("reason", "message", "produced", "outcome", "finished_at", "finish"))
    return cleared | {"queued_at": tx.now, "losses": 0, "repeats": 0, "setbacks": 0}


def result(tx: Transaction, task: int) -> ResultRow:
    return tx.one(ResultRow, _RESULTS.where(tasks.c.key == task))


def page(tx: Transaction, batch: int, only: ResultFilter, after: int, most: int) -> list[ResultRow]:
    """In the order of submission."""
    query, order = _RESULTS.where(tasks.c.batch == batch), tasks.c.key
    if only.status is not None:
        query = query.where(tasks.c.status == only.status)
    if only.reason is not None:
        # The status follows from the reason. Naming it keeps the search off the queued tasks.
        ended = Status.CANCELLED if only.reason == Reason.CANCELLED else Status.FAILED
        query = query.where(tasks.c.reason == only.reason, tasks.c.status == ended)
    if only.outcome is not None:
        query = query.where(tasks.c.outcome == only.outcome, tasks.c.status == Status.FAILED)
    for name, value in only.labels:
        label = task_labels.alias()
        query = query.join(label, label.c.task == tasks.c.key).where(
            label.c.batch == batch, label.c.name == name, label.c.value == value
        )
        # The same order, but read from the label's own index, so a rare label is found at once.
        order = label.c.task
    return tx.all(ResultRow, query.where(order > after).order_by(order).limit(most))


def finished_after(tx: Transaction, batch: int, finish: int, limit: int) -> list[ResultRow]:
    """In the order in which they finished."""
    query = _RESULTS.where(tasks.c.batch == batch, tasks.c.finish > finish)
    return tx.all(ResultRow, query.order_by(tasks.c.finish).limit(limit))


def running(tx: Transaction, project: str, limit: int) -> list[ResultRow]:
    leased = select(leases.c.task).where(leases.c.project == project)
    first = leased.order_by(leases.c.attempt).limit(limit).correlate(None)
    return tx.all(ResultRow, _RESULTS.where(tasks.c.key.in_(first)).order_by(leases.c.attempt))
